import http.client
import json
from urllib.parse import urlsplit

from sqlalchemy import MetaData

from drperf.bot.demo.fake_github.webhooks import sign
from drperf.bot.github.events import MAX_BODY_BYTES
from drperf.perf.config import CONFIG_PATH
from drperf.perf.git import Git
from tests.e2e.world import Project, config, harmless, slow_down


def rows(bot):
    database, schema = bot.server.database, MetaData()
    schema.reflect(database.engine)
    return {name: database.read(table.select()) for name, table in schema.tables.items()}


def post(bot, body, headers):
    address = urlsplit(bot.server.webhook_url)
    connection = http.client.HTTPConnection(address.netloc, timeout=60)
    try:
        connection.request("POST", address.path, body, {"X-GitHub-Event": "pull_request", **headers})
        return connection.getresponse().status
    finally:
        connection.close()


def test_a_webhook_that_is_not_signed_or_too_large_changes_no_row(project, bot, github):
    bot.settle()
    github.faults.drop_webhooks()
    project.open_pull(harmless())
    body = json.dumps(github.events[-1].payload).encode()
    right, before = sign(github.webhook_secret, body), rows(bot)

    for wrong in ("", "sha256=", right[:-1], right[7:], sign("", body), b"sha256=\xff\xfe", "sha256=模型".encode()):
        assert post(bot, body, {"X-Hub-Signature-256": wrong}) == 401
    assert post(bot, body, {}) == post(bot, body + b" ", {"X-Hub-Signature-256": right}) == 401
    assert post(bot, None, {"X-Hub-Signature-256": right, "Content-Length": str(MAX_BODY_BYTES + 1)}) == 413
    assert post(bot, b"[" * 10**5, {"X-Hub-Signature-256": sign(github.webhook_secret, b"[" * 10**5)}) == 400
    assert rows(bot) == before

    assert post(bot, body, {"X-Hub-Signature-256": right, "X-GitHub-Delivery": b"\xff"}) == 202
    assert rows(bot) != before


def test_once_a_pr_repairs_a_config_that_was_never_valid_the_others_are_judged(bot):
    project = Project(bot, config(Thresholds={"latency": "3%"}))
    slow, repair = project.open_pull(slow_down("encoder", by=0.10)), project.open_pull(config())
    still_broken = project.open_pull({CONFIG_PATH: "cases: !!bool x"})
    bot.settle()
    assert "Did you mean \\`thresholds\\`?" in slow.comment
    assert (slow.record.outcome, repair.check) == ("no_result", "success")
    assert [bot.gate(pull).may_land for pull in (slow, still_broken, repair)] == [False, False, True]

    project.repo.push_to_trunk("Repair the config", config())
    bot.settle()
    assert slow.findings == {("encoder", "latency", "real")}


def test_a_command_for_too_many_cells_or_with_a_slow_pattern_is_refused(bot, fleet):
    entry = {"name": "a" * 60, "model": "cases.py:model", "inputs": "cases.py:inputs"}
    cases = [entry | {"sizes": {"batch": list(range(2, 1253))}}]
    project = Project(bot, {CONFIG_PATH: json.dumps({"cases": cases, "modes": "eager", "auto": {"trunk": False}})})
    pull = project.open_pull(harmless(), draft=True)
    pull.say("@bot benchmark --modes backed,unbacked,static,eager")
    pull.command("@bot benchmark -k (a|aa)+$")

    assert "5,004 cells, over the limit of 5,000" in pull.replies[0]
    assert "takes too long" in pull.replies[1]
    assert fleet.started == []


def test_a_nul_in_a_comment_is_not_stored(project, bot):
    pull = project.open_pull(slow_down("encoder", by=0.10))
    bot.settle()
    pull.command("@bot waive encoder --reason worth\0it")

    assert pull.check == "success"
    assert not any(
        "\0" in value for table in rows(bot).values() for row in table for value in row if type(value) is str
    )


def test_an_oversized_config_fails_its_pr_without_being_read(project, bot, monkeypatch):
    raw, sizes = Git.raw, []

    def watched(*args, **options):
        sizes.append(len(output := raw(*args, **options)))
        return output

    pull = project.open_pull({CONFIG_PATH: "#" * 2**21})
    monkeypatch.setattr(Git, "raw", watched)
    bot.settle()
    assert pull.check == "failure" and "larger than 1 MB" in pull.comment
    assert 0 < max(sizes) < 2**20
