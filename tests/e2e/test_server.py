"""The server under GitHub's faults, and as a process."""

import json
import signal
import subprocess
import sys
import time

import pytest
import requests
import yaml
from click.testing import CliRunner

from drperf.bot.cli import main
from drperf.bot.clock import Clock
from drperf.bot.demo.fake_github.webhooks import sign
from drperf.bot.runners.kinds import RUNNERS
from drperf.bot.store.repositories import LEASE_SECONDS
from drperf.perf.config import CONFIG_PATH
from tests.bubblewrap import needs_bubblewrap
from tests.e2e.world import BOT, Bot, Project, config, harmless, slow_down
from tests.fake_github import FakeGitHub
from tests.perf.environments.project import write

CASES = """
import torch

def model():
    return lambda x: {body}

def inputs(batch):
    return (torch.ones(batch, 4),)
"""


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_with_no_webhook_secret_it_polls(bot, fleet, clock):
    bot.restart(webhook_secret=None)
    project = Project(bot, config())
    pull = project.open_pull(slow_down("encoder", by=0.10))
    bot.settle()
    assert pull.check == "failure"

    pull.command("@bot waive encoder --reason accepted")
    assert pull.check == "success"
    assert requests.post(bot.server.webhook_url, b"{}").status_code == 404


def test_a_sweep_that_finds_nothing_new_writes_nothing_and_reads_no_single_pr(project, bot, github):
    for _ in range(3):
        project.open_pull(harmless(), draft=True)
    bot.settle()
    before = len(github.requests)
    bot.sweep()

    assert {request.method for request in github.requests[before:]} == {"GET"}
    assert not [request for request in github.requests[before:] if "/pulls/" in request.path]


def test_errors_after_a_write_and_expired_tokens_double_nothing(project, bot, github):
    bot.settle()
    faults = [github.faults.fail(m, path) for m in ("POST", "PATCH") for path in ("/comments", "/check-runs")]
    github.expire_tokens()
    pull = project.open_pull(slow_down("encoder", by=0.10))
    bot.settle()

    assert [fault.struck for fault in faults] == [1, 1, 1, 1]
    assert [check.conclusion for check in pull.checks] == ["failure"] and "New Failure" in pull.comment


def test_it_waits_out_a_rate_limit(project, bot, github):
    github.limits.writes_per_minute = 2
    pull = project.open_pull(harmless())
    bot.settle()

    assert pull.check == "success" and "Pending" not in pull.comment
    assert 1 <= sum(request.status in (403, 429) for request in github.requests) <= 2


def test_short_of_writes_it_gives_verdicts_before_comments(project, bot):
    bot.restart(writes_per_hour=5)
    pulls = [project.open_pull(harmless()) for _ in range(2)]
    bot.run_for(60)
    assert len(bot.writes) == 4

    bot.server.settle(4 * 3600, bot.github.flush)
    assert all(pull.check == "success" and "Pending" not in pull.comment for pull in pulls)


def test_a_pasted_marker_is_left_alone_and_a_deleted_comment_comes_back(project, bot):
    pull = project.open_pull(harmless())
    pasted = pull.say("<!-- drperf-comment -->\nMine.")
    bot.settle()
    project.repo.delete_comment(pull.comments[0].id)
    bot.settle()
    assert pasted.body.endswith("Mine.") and "No Failures" in pull.comment


def test_one_server_keeps_repositories_and_installations_apart(project, bot, fleet):
    other = Project(bot, config(), "other/models")
    change = harmless()
    pulls = [one.open_pull(change) for one in (project, other)]
    bot.settle()
    assert pulls[0].tree == pulls[1].tree and [started.job.rounds for started in fleet.started] == [(), ()]

    bot.github.uninstall(other.repo)
    pulls = [one.open_pull(harmless()) for one in (project, other)]
    bot.sweep()
    assert [len(pull.checks) for pull in pulls] == [1, 0]


def test_a_second_server_waits_for_the_lease_and_then_follows_the_same_job(project, bot, fleet, github, clock):
    fleet.shows = 0
    pull = project.open_pull(harmless())
    bot.run_for(15)
    fleet.shows = None
    second = Bot(github, fleet, clock, bot.folder)
    second.start()
    try:
        second.run_for(LEASE_SECONDS / 2)
        assert pull.check == "pending"
        second.settle()
    finally:
        second.stop()
    assert (pull.check, len(fleet.started), len(pull.comments)) == ("success", 1, 1)


def test_a_start_that_was_cut_short_is_looked_for_and_not_repeated(project, bot, fleet):
    calls = []

    def unreliable(site):
        runner = fleet(site)

        def start(ticket, again, start=runner.start):
            calls.append((ticket.key, again))
            handle = start(ticket, again)
            if len(calls) == 1:
                raise ConnectionResetError
            return handle

        runner.start = start
        return runner

    bot.restart(runners={"local": unreliable})
    pull = project.open_pull(harmless())
    bot.settle()
    assert (pull.check, calls) == ("success", [(calls[0][0], False), (calls[0][0], True)])


def test_a_wrong_signature_or_body_changes_nothing(project, bot, github):
    bot.settle()
    github.faults.drop_webhooks()
    pull = project.open_pull(harmless())
    opened = json.dumps(github.events[-1].payload).encode()

    def post(body, secret):
        headers = {"X-GitHub-Event": "pull_request", "X-Hub-Signature-256": sign(secret, body)}
        status = requests.post(bot.server.webhook_url, body, headers=headers).status_code
        bot.settle()
        return status, len(pull.checks)

    assert post(opened, "guess") == (401, 0)
    assert post(b"payload=%7B", github.webhook_secret) == (400, 0)
    assert post(opened, github.webhook_secret) == (202, 1)


def test_the_token_never_lands_on_disk_and_the_mirror_holds_only_the_blobs_it_needs(project, bot):
    project.open_pull({"weights.bin": "large"}, draft=True)
    bot.settle()
    mirror = bot.desk(project.repo).mirror
    token = bot.desk(project.repo).repository.api.credential.token().encode()
    files = [path.read_bytes() for path in bot.server.settings.data.rglob("*") if path.is_file()]

    assert not any(token in content or b"Authorization" in content for content in files)
    assert "?" in mirror.git.run("rev-list", "--objects", "--missing=print", "--all")


def test_the_local_runner_measures_real_code_and_hands_it_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("DRPERF_WEBHOOK_SECRET", "hush")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with FakeGitHub(tmp_path / "github") as github:
        bot = Bot(github, None, Clock(), tmp_path)
        bot.start(RUNNERS)
        try:
            files = config(["tiny"], {"quiet_period": 0}, backend="eager", modes=["backed"])
            project = Project(bot, files | {"cases.py": CASES.format(body="x + 1")})
            fails = "raise RuntimeError(f\"secret: {__import__('os').environ.get('DRPERF_WEBHOOK_SECRET')}\")"
            pull = project.open_pull({"cases.py": CASES.format(body="x + 1") + fails})
            bot.settle()
            assert pull.findings == {("tiny", "status", "real")}
            assert pull.check == "failure" and "secret: None" in pull.comment
            assert not list(tmp_path.glob("server/repositories/*/local/*"))
        finally:
            bot.stop()


@needs_bubblewrap
def test_a_pr_cannot_read_the_servers_files_even_inside_a_folder_that_jobs_need(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "deployment"
    write(folder, {"app-file": "made-up-key", "server/note": "made-up-data", "weights": "shown-weights"})
    with FakeGitHub(tmp_path / "github") as github:
        bot = Bot(github, None, Clock(), folder)
        database = f"sqlite:///{folder}/store"
        bot.start(RUNNERS, private_key_file=folder / "app-file", database_url=database, expose=(folder,))
        try:
            policy = config(auto={"quiet_period": 0})
            policy[CONFIG_PATH] = yaml.safe_dump(
                yaml.safe_load(policy[CONFIG_PATH]) | {"cases": [{"name": "suite", "command": "sh bench.sh"}]}
            )
            works = """printf 'name,abs_latency\\nstep,1\\n' > "$DRPERF_OUTPUT"\n"""
            project = Project(bot, policy | {"bench.sh": works})
            pull = project.open_pull(
                {"bench.sh": f"cd {folder}; echo saw $(ls) $(cat * server/note 2>&-) only; exit 1"}
            )
            bot.settle()
            assert "saw weights shown-weights only" in pull.comment
        finally:
            bot.stop()


def test_serve_works_in_the_background_and_stops_on_a_signal(tmp_path):
    with FakeGitHub(tmp_path / "github") as github:
        (tmp_path / "key.pem").write_text(github.private_key)
        repo = github.create_repository("acme/models", config(auto={"paths": ["src/"]}) | harmless())
        repo.push("docs", "Words", {"README.md": "Words."})
        pull = repo.pull(repo.open_pull("docs", "Words"))
        options = [
            "--app-id",
            str(github.app_id),
            "--private-key",
            "key.pem",
            "--api-url",
            github.api_url,
            "--port",
            "0",
        ]
        command = [sys.executable, "-X", "importtime", "-m", "drperf.bot.cli", "serve", *options]
        log = tmp_path / "log"
        with log.open("w") as output, subprocess.Popen(command, cwd=tmp_path, stderr=output) as server:
            try:
                wait_for(lambda: pull.checks or server.poll() is not None)
                (started, *_) = (json.loads(line) for line in log.read_text().splitlines() if line.startswith("{"))
                assert requests.get(started["url"] + "/healthz").json() == {"status": "ok"}
                assert 'drperf_github_requests_total{method="GET"' in requests.get(started["url"] + "/metrics").text
            finally:
                server.send_signal(signal.SIGTERM)
        assert (server.returncode, pull.checks[0].app.login, pull.checks[0].conclusion) == (0, BOT, "success")
        assert " torch\n" not in log.read_text()


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--private-key", "missing.pem", "cannot be read"),
        ("--private-key", CONFIG_PATH, "not an App's private key"),
        ("--app-id", "1", "Check --api-url, --app-id"),
        ("--database-url", "mysql://localhost/drperf", "must be sqlite or postgresql"),
        ("--sweep-interval", "often", "not a duration"),
    ],
)
def test_serve_explains_bad_settings(github, tmp_path, monkeypatch, option, value, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("drperf.bot.cli.serve.log_as_json", lambda level: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / ".github").mkdir()
    (tmp_path / CONFIG_PATH).write_text("cases: []")
    (tmp_path / "key.pem").write_text(github.private_key)
    options = {"--app-id": str(github.app_id), "--private-key": "key.pem", "--api-url": github.api_url, option: value}
    result = CliRunner().invoke(main, ["serve", *(word for pair in options.items() for word in pair)])
    assert (result.exit_code, message in result.output) == (2, True), result.output
