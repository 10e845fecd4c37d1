"""The files that `drperf init` writes."""

import json
from collections.abc import Sequence
from importlib import resources

from drperf.bot.report.templates import render
from drperf.perf.model.case import Device

WORKFLOWS = ".github/workflows"
MANIFEST_PATH = ".github/drperf-app.json"
EXAMPLE_PATH = "benchmarks/drperf_example.py"
WITH_SERVER = ("drperf-benchmark.yml", "drperf-land.yml")
WITH_NO_SERVER = ("drperf-compare.yml", "drperf-report.yml", "drperf-land.yml")


def shipped_workflow(name: str) -> str:
    return (resources.files("drperf") / "workflows" / name).read_text(encoding="utf-8")


def workflow(name: str, source: str, labels: Sequence[str]) -> str:
    text = shipped_workflow(name).replace('["@LABELS@"]', json.dumps(list(labels or ["self-hosted"])))
    return text.replace('"@SOURCE@"', json.dumps(source))


def config(app: str, server: bool, labels: Sequence[str], device: Device | None) -> str:
    """Return the starter config. With `labels`, jobs run on GitHub Actions."""
    listed = json.dumps(list(labels)) if labels else None
    return render("init/drperf.yml", app=app, server=server, labels=listed, device=device) + "\n"


def example() -> str:
    return render("init/example.py.txt") + "\n"
