"""The files that `drperf init` writes."""

import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from importlib import resources

import yaml

from drperf.bot.report.templates import render
from drperf.perf.model.case import Device

WORKFLOWS = ".github/workflows"
COMPARE_PATH = f"{WORKFLOWS}/drperf-compare.yml"
MANIFEST_PATH = ".github/drperf-app.json"
BUNDLES = ".github/drperf-*.whl"
EXAMPLE_PATH = "benchmarks/drperf_example.py"
WITH_SERVER = ("drperf-benchmark.yml", "drperf-land.yml")
WITH_NO_SERVER = ("drperf-compare.yml", "drperf-report.yml", "drperf-land.yml")


def shipped_workflow(name: str) -> str:
    return _shipped(f"workflows/{name}")


def is_bundle(source: str) -> bool:
    """Return whether a source is a wheel that is committed in the measured repository."""
    return fnmatchcase(source, BUNDLES)


def workflow(
    name: str, source: str, labels: Sequence[str], host: str = "github.com", waits_for_wheels: bool = False
) -> str:
    """Return a workflow as it is written for one repository."""
    text = shipped_workflow(name).replace('["@LABELS@"]', json.dumps(list(labels or ["self-hosted"])))
    if host != "github.com":
        # Only github.com is known to have this key, and an unknown key makes a workflow invalid.
        text = re.sub(r"(?m)^cache-mode:.*\n", "", text)
    if waits_for_wheels and name == "drperf-compare.yml":
        (condition,) = re.findall(r"(?m)^    if: >-\n(?:      .*\n)+", text)
        job = _shipped("templates/init/wheels_job.yml").replace("@CONDITION@", condition)
        text = text.replace("  compare:\n", f"{job}  compare:\n    needs: wheels\n")
    if is_bundle(source):
        install = "      - name: Install drperf"
        text = text.replace(install, _shipped("templates/init/bundle_step.yml") + install)
    return text.replace('"@SOURCE@"', json.dumps(source))


def labels_in(compare_workflow: bytes) -> list[str]:
    """Return the labels of the runners that a repository's no-server workflow measures on, if it can be read."""
    try:
        # This loader leaves every value as text, so that the label 22.10 keeps its zero.
        labels = yaml.load(compare_workflow, yaml.BaseLoader)["jobs"]["compare"]["runs-on"]
    except (yaml.YAMLError, KeyError, TypeError):
        return []
    return [label for label in (labels if isinstance(labels, list) else [labels]) if isinstance(label, str)]


def config(app: str, server: bool, labels: Sequence[str], device: Device | None) -> str:
    """Return the starter config. With `labels`, jobs run on GitHub Actions."""
    listed = json.dumps(list(labels)) if labels else None
    return render("init/drperf.yml", app=app, server=server, labels=listed, device=device) + "\n"


def example() -> str:
    return render("init/example.py.txt") + "\n"


def _shipped(path: str) -> str:
    return resources.files("drperf").joinpath(path).read_text(encoding="utf-8")
