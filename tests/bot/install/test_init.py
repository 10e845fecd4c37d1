import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from click.testing import CliRunner

from drperf.bot.cli import main
from drperf.bot.install import files, source
from drperf.bot.model.config import Config
from drperf.perf.config import CONFIG_PATH, parse_config
from tests.fake_github import FakeGitHub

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
    assert writes == {"actions", "checks", "issues", "pull_requests"}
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


def test_new_workflows_keep_their_labels_unless_others_are_given(root):
    init("--no-server", "--labels", "self-hosted,22.10")
    for given, expected in (((), ["self-hosted", "22.10"]), (("--labels", "gpu"), ["gpu"])):
        init("--no-server", "--force-workflows", *given)
        assert yaml.safe_load((root / files.COMPARE_PATH).read_text())["jobs"]["compare"]["runs-on"] == expected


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


@pytest.mark.parametrize("private", [False, True])
def test_a_source_that_needs_a_credential_is_bundled(root, tmp_path_factory, monkeypatch, private):
    with FakeGitHub(tmp_path_factory.mktemp("github")) as github:
        own = github.create_repository("acme/drperf", {"README.md": "drperf"}, private=private)
        monkeypatch.setattr("drperf.bot.cli.init.detect_source", lambda: f"git+{own.clone_url}@v1")
        CliRunner().invoke(main, ["init", "--no-server"], catch_exceptions=False)
    written = yaml.safe_load((root / files.WORKFLOWS / "drperf-report.yml").read_text())["env"]["DRPERF_SOURCE"]
    assert [root / written] == list(root.glob(files.BUNDLES)) if private else written == f"git+{own.clone_url}@v1"


def test_pip_installs_the_bundle_and_the_copy_bundles_the_same_bytes(root):
    CliRunner().invoke(main, ["init", "--bundle"], catch_exceptions=False)
    (wheel,) = root.glob(files.BUNDLES)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", root / "site", wheel], check=True)
    environment = {"PYTHONPATH": str(root / "site"), "PATH": os.environ["PATH"]}
    again = subprocess.run(
        [root / "site/bin/drperf", "init", "--bundle"], env=environment, capture_output=True, text=True
    )
    assert f"same   {wheel.relative_to(root)}" in again.stdout, again.stderr


@pytest.mark.parametrize(("host", "mode"), [("github.com", "none"), ("github.example.com", None)])
def test_pr_code_gets_no_actions_cache_where_github_has_that_key(root, host, mode):
    subprocess.run(["git", "remote", "set-url", "origin", f"git@{host}:acme/m.git"], check=True)
    init()
    init("--no-server")
    written = (root / files.WORKFLOWS / name for name in ("drperf-benchmark.yml", "drperf-compare.yml"))
    assert [yaml.safe_load(path.read_text()).get("cache-mode") for path in written] == [mode, mode]


def test_with_wheels_and_no_server_a_hosted_job_waits_first(root):
    init("--no-server")
    with (root / CONFIG_PATH).open("a") as config:
        config.write("environment: {strategy: wheel, artifact: wheel}\n")
    init("--no-server", "--force-workflows")
    wheels, compare = yaml.safe_load((root / files.WORKFLOWS / "drperf-compare.yml").read_text())["jobs"].values()
    assert (compare["needs"], wheels["runs-on"], wheels["if"]) == ("wheels", "ubuntu-latest", compare["if"])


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
        assert {step["uses"].partition("@")[0] for step in job["steps"] if "uses" in step} == {
            "actions/upload-artifact"
        }
