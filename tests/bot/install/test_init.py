import json
import re
import subprocess
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from click.testing import CliRunner

from drperf.bot.cli import main
from drperf.bot.install import files, source
from drperf.bot.model.config import Config
from drperf.perf.config import CONFIG_PATH, parse_config

SOURCE = "git+https://github.example.com/acme/drperf@v1"


@pytest.fixture
def root(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    subprocess.run(["git", "-C", tmp_path, "remote", "add", "origin", "git@github.example.com:Acme/m.git"], check=True)
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "deep")
    return tmp_path


def init(*args):
    return CliRunner().invoke(main, ["init", "--source", SOURCE, *args], catch_exceptions=False)


def config_in(root):
    return parse_config((root / CONFIG_PATH).read_bytes(), CONFIG_PATH, Config)


def test_it_writes_a_valid_config_the_workflows_and_a_manifest_that_cannot_write_code(root):
    output = init("--labels", "self-hosted, h100", "--webhook-url", "https://bot.example.com/").output
    config, manifest = config_in(root), json.loads((root / files.MANIFEST_PATH).read_text())

    assert (config.app, config.merge.enabled) == ("drperf-acme", False)
    assert [(runner.kind, runner.labels) for runner in config.runners] == [("actions", ("self-hosted", "h100"))]
    assert sorted(path.name for path in (root / files.WORKFLOWS).iterdir()) == sorted(files.WITH_SERVER)
    writes = {scope for scope, level in manifest["default_permissions"].items() if level == "write"}
    assert writes == {"actions", "checks", "pull_requests"}
    link = urlsplit(re.search(r"https://\S+/apps/new\S+", output)[0])
    assert (link.netloc, link.path) == ("github.example.com", "/organizations/Acme/settings/apps/new")
    assert parse_qs(link.query)["webhook_url"] == ["https://bot.example.com/webhook"]
    assert parse_qs(link.query)["events[]"] == manifest["default_events"]
    assert "--api-url https://github.example.com/api/v3" in output


def test_nothing_is_overwritten_unless_forced(root):
    init()
    mine = [root / CONFIG_PATH, root / files.WORKFLOWS / "drperf-land.yml"]
    for path in mine:
        path.write_text("# mine\n")

    assert init().output.count("kept") == 2
    assert [path.read_text() == "# mine\n" for path in mine] == [True, True]
    init("--force-workflows")
    assert [path.read_text() == "# mine\n" for path in mine] == [True, False]
    init("--force")
    assert config_in(root).cases


@pytest.mark.parametrize(
    ("args", "device"),
    [("--labels h100", "cuda"), ("--no-server", "cuda"), ("--no-server --device cpu", "cpu"), ("--device cpu", "cpu")],
)
def test_the_class_names_its_device(root, args, device):
    init(*args.split())
    assert [runner.device for runner in config_in(root).runners] == [device]


def test_no_server_needs_no_app(root):
    init("--no-server", "--labels", "gpu")
    compare = yaml.safe_load((root / files.WORKFLOWS / "drperf-compare.yml").read_text())
    assert (config_in(root).app, compare["jobs"]["compare"]["runs-on"]) == ("github-actions", ["gpu"])
    assert not (root / files.MANIFEST_PATH).exists()


@pytest.mark.parametrize(
    "args",
    [
        ("--source", "drperf"),
        ("--source", "https://user:secret@github.example.com/acme/drperf"),
        ("--source", "/opt/${{ secrets.KEY }}"),
        ("--labels", "${{ github.token }}"),
        ("--app", "two words"),
        ("--webhook-url", "bot.example.com"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(root, args):
    refused = init(*args)
    assert (refused.exit_code, args[0] in refused.output) == (2, True)
    assert not (root / ".github").exists()


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (
            {"url": "https://me:secret@git.example.com/d", "vcs_info": {"commit_id": "1a"}},
            "git+https://git.example.com/d@1a",
        ),
        (
            {"url": "https://files.example.com/drperf-1.whl", "archive_info": {}},
            "https://files.example.com/drperf-1.whl",
        ),
        ({"url": "file:///srv/dr%20perf", "dir_info": {}}, "/srv/dr perf"),
    ],
)
def test_the_source_is_where_this_copy_came_from(monkeypatch, origin, expected):
    installed = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(source.metadata, "distribution", lambda name: installed)
    assert source.detect_source() == expected


@pytest.mark.parametrize("name", sorted({*files.WITH_SERVER, *files.WITH_NO_SERVER}))
def test_every_workflow_keeps_the_rules(name):
    text = files.workflow(name, SOURCE, ())
    document = yaml.safe_load(text)
    (job,) = document["jobs"].values()
    scripts = "\n".join(step.get("run", "") for step in job["steps"])

    assert (document["permissions"], document["env"]) == ({}, {"DRPERF_SOURCE": SOURCE})
    assert "${{" not in scripts
    assert all(line.endswith('"$DRPERF_SOURCE"') for line in scripts.splitlines() if re.search(r'pip"? install', line))
    assert all(re.fullmatch(r"actions/[\w-]+@[0-9a-f]{40}", step["uses"]) for step in job["steps"] if "uses" in step)
    if name in ("drperf-benchmark.yml", "drperf-compare.yml"):
        (measuring,) = (step for step in job["steps"] if step.get("name") in ("Measure", "Compare"))
        assert set(job["permissions"].values()) == {"read"}
        assert "secrets." not in text and "token" not in json.dumps(measuring).lower()
        assert [step["uses"].partition("@")[0] for step in job["steps"] if "uses" in step] == [
            "actions/upload-artifact"
        ]
