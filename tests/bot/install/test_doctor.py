import json
import os
import shutil
import socket

import pytest

from drperf.bot.install.check_machine import check_compiler, check_database, check_device, check_git
from drperf.bot.install.checkup import ok
from drperf.bot.install.manifest import PERMISSIONS
from tests.e2e.deployment import drperf, workflows
from tests.e2e.world import config
from tests.fake_github import FakeGitHub

FLEET = {"name": "h100", "kind": "actions", "labels": ["self-hosted", "h100"]}


@pytest.fixture
def github(tmp_path):
    with FakeGitHub(tmp_path / "github", permissions={s: level for s, (level, _) in PERMISSIONS.items()}) as fake:
        (tmp_path / "key.pem").write_text(fake.private_key)
        yield fake


@pytest.fixture
def repo(github):
    files = config(runners=[FLEET], merge={"enabled": True}) | workflows("drperf-benchmark.yml", "drperf-land.yml")
    repo = github.create_repository("acme/models", files, private=True)
    repo.set_permission("maintainer", "admin")
    return repo


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def doctor(github, repo, tmp_path):
    """Gives what is neither fine nor skipped, by topic."""

    def run(*args, app=True):
        credentials = ["--app-id", github.app_id, "--private-key", "key.pem"] if app else []
        options = ["--repo", repo.full_name, *credentials, "--json", "checkup.json", *args]
        done = drperf(github, "doctor", *options, folder=tmp_path, GITHUB_TOKEN=github.token_for("maintainer"))
        checks = json.loads((tmp_path / "checkup.json").read_text())["checks"]
        faults = [check for check in checks if check["status"] in ("failed", "warning")]
        assert len({check["topic"] for check in checks}) == 11
        assert done.exit_code == any(check["status"] == "failed" for check in checks)
        assert all(f"Fix: {check['fix']}" in done.output for check in faults)
        return {check["topic"]: f"{check['detail']} {check['fix']}" for check in faults}

    return run


def test_a_sound_set_up_passes_and_nothing_is_changed(doctor, github, repo, tmp_path):
    repo.add_runner(["self-hosted", "H100", "linux"])
    assert doctor() == {}
    assert [r.path for r in github.requests if r.method != "GET" and "access_tokens" not in r.path] == []
    assert not (tmp_path / "drperf-data").exists()


def test_each_fault_comes_with_its_fix(doctor, github, repo, closed_port):
    repo.installation.permissions["checks"] = "read"
    repo.add_runner(FLEET["labels"], online=False)
    repo.push_to_trunk("Break it", config(runners=[FLEET | {"workflow": "absent.yml"}], app="other"))
    github.deliver_to(f"http://127.0.0.1:{closed_port}/webhook")
    github.ping()
    github.flush()

    found = doctor("--webhook-secret", "x", "--database-url", f"postgresql://me:hidden@127.0.0.1:{closed_port}/db")
    expected = {
        "permissions": "`checks: write` is missing",
        "config": "Write `app: drperf`",
        "webhook": "Start the server",
        "workflow": "absent.yml is not on main",
        "runners": "offline",
        "database": "DRPERF_DATABASE_URL",
    }
    assert {topic: text in found.get(topic, "") for topic, text in expected.items()} == dict.fromkeys(found, True)
    assert "hidden" not in found["database"]


def test_a_path_filter_that_matches_nothing_on_trunk_is_a_warning(doctor, repo):
    repo.add_runner(FLEET["labels"])
    repo.push_to_trunk("Filter", config(runners=[FLEET], auto={"paths": ["src/"]}))
    assert "`auto.paths` matches no file on main" in doctor()["config"]

    repo.push_to_trunk("Add code", {"src/model.py": "# code\n"})
    assert doctor() == {}


def test_a_local_class_needs_isolation_unless_it_is_turned_off(doctor, repo, monkeypatch):
    monkeypatch.setattr("drperf.bot.install.check_machine.why_not_isolated", lambda: "bubblewrap is not installed")
    monkeypatch.setattr("drperf.bot.install.doctor.check_compiler", lambda _: ok("compiler", ""))
    assert "isolation" not in doctor()
    repo.push_to_trunk("Measure here", config())
    assert "apt install bubblewrap" in doctor()["isolation"]
    assert "it is off" in doctor("--no-isolation")["isolation"]


def test_a_source_that_githubs_runners_cannot_read_fails(doctor, github, repo):
    repo.add_runner(FLEET["labels"])
    own = github.create_repository("acme/drperf", {"README.md": "drperf"}, private=True)
    repo.push_to_trunk("Use our copy", workflows("drperf-land.yml", source=f"git+{own.clone_url}@main"))
    assert "--bundle" in doctor()["workflow"]
    own.private = False
    assert doctor() == {}

    repo.push_to_trunk("Forget the wheel", workflows("drperf-land.yml", source=".github/drperf-1-py3-none-any.whl"))
    assert "git add --force" in doctor()["workflow"]


def test_wrong_credentials_and_a_missing_installation_are_told_apart(doctor, github, repo):
    assert "the App's id and key" in doctor("--app-id", "1")["credentials"]
    assert "cannot be read" in doctor("--private-key", "absent.pem")["credentials"]
    github.uninstall(repo)
    assert "not installed" in doctor()["credentials"]


def test_with_no_server_a_token_is_enough(doctor, repo):
    old = {".github/workflows/drperf-report.yml": "on: push\n"}
    repo.push_to_trunk("Do without", config(app="github-actions") | workflows("drperf-compare.yml") | old)
    found = doctor(app=False)
    assert found.keys() == {"workflow", "runners"}
    assert "drperf init --no-server --force-workflows" in found["workflow"]


@pytest.mark.skipif(shutil.which("g++") is None, reason="g++ is not installed")
@pytest.mark.slow
def test_the_compiler_and_the_device_are_really_tried(monkeypatch):
    assert (check_compiler(None).status, check_device("cpu", None).status) == ("ok", "ok")
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "Install g++" in check_compiler(None).fix
    assert "no torch" in check_device("cpu", shutil.which("true")).detail


def test_a_git_that_is_too_old_or_missing_fails(tmp_path, monkeypatch):
    assert check_git().status == "ok"
    old_git = tmp_path / "git"
    old_git.write_text(f'#!/bin/sh\ncase "$*" in *--write-tree*) exit 129;; esac\nexec {shutil.which("git")} "$@"\n')
    old_git.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (check_git().status, check_git().fix) == ("failed", "Install git 2.38 or newer.")
    old_git.unlink()
    assert "not installed" in check_git().detail


def test_a_file_that_is_no_database_is_found(tmp_path):
    (tmp_path / "drperf.db").write_text("words " * 100)
    assert check_database(None, tmp_path).status == "failed"


@pytest.mark.skipif("DRPERF_TEST_DATABASE_URL" not in os.environ, reason="no PostgreSQL; run under .ci/postgres")
def test_postgresql_answers(tmp_path):
    assert check_database(os.environ["DRPERF_TEST_DATABASE_URL"], tmp_path).status == "ok"
