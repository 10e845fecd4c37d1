"""`@bot explain`, and the diagnoses that come with a failing run."""

import io
import zipfile

import requests

from drperf.bot.clock import DAY, Clock
from drperf.bot.runners.local import LocalRunner
from drperf.perf.config import CONFIG_PATH
from tests.bot.cli import project as real
from tests.e2e.world import Project, config, effect, harmless, slow_down

TOKEN = "a-token-of-this-test"
BRANCH = {"error": "a branch", "cause": "data_dependent", "mode": "unbacked", "at": {"file": "net.py", "line": 7}}


def page(bot, path):
    address = f"{bot.server.url}/repos/acme/models/pulls/{path}"
    return requests.get(address, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)


def explained(fleet):
    return [[case.name for case in each.job.comparison.cases] for each in fleet.started if each.job.explains]


def test_a_failure_comes_with_its_fix_and_its_files_until_they_are_pruned(bot, project):
    bot.restart(dashboard_token=TOKEN)
    pull = project.open_pull(effect("encoder", **BRANCH))
    bot.settle()
    assert "a verified one is below" in pull.comment and "+if guard_or_false(batch > 4):" in pull.comment
    assert "guard_or_false" in page(bot, pull.number).text
    (job,) = bot.desk(project.repo).store.job_files.holding(pull.tree)
    assert f"/files/{job}.zip" in page(bot, pull.number).text
    assert page(bot, f"{pull.number}/files/{job}.zip").content == b"files"

    project.repo.close(pull.number)
    bot.settle()
    bot.clock.sleep(31 * DAY)
    bot.sweep()
    assert page(bot, f"{pull.number}/files/{job}.zip").status_code == 404


def test_with_no_name_it_explains_the_failing_cases_and_replies_once(bot, project, fleet):
    pull = project.open_pull(effect("encoder", **BRANCH))
    bot.settle()
    pull.command("@bot explain")
    pull.reconcile()
    assert explained(fleet) == [["encoder"]]
    (reply,) = pull.replies
    assert "@maintainer" in reply and "`encoder`: 1 obstacle, 1 with a verified fix" in reply
    assert "<b>Explained</b>" in pull.comment


def test_what_it_meets_never_reaches_the_check(bot, project, fleet):
    pull = project.open_pull(harmless())
    bot.settle()
    checks = [(check.conclusion, check.text) for check in pull.checks]
    crash = {"status": "crash", "turns_ms": ()}
    fleet.tamper = lambda r: r.model_copy(update={"samples": tuple(s.model_copy(update=crash) for s in r.samples)})
    fleet.shows = 1
    pull.say("@bot explain Decoder")
    bot.run_for(120)
    assert "It is queued or running" in pull.comment
    fleet.shows = None
    bot.settle()
    assert explained(fleet) == [["decoder"]]
    assert [(check.conclusion, check.text) for check in pull.checks] == checks


def test_it_approves_no_other_run_of_a_fork(bot, project, fleet):
    pull = project.open_fork(slow_down("encoder", 0.2))
    bot.settle()
    pull.command("@bot explain", user="stranger")
    assert not fleet.started
    pull.command("@bot explain")
    assert len(fleet.started) == 1 and pull.check == "pending"


def test_it_takes_a_case_that_the_pr_adds(bot, project, fleet):
    pull = project.open_pull({CONFIG_PATH: config(("encoder", "decoder", "router"))[CONFIG_PATH]})
    bot.settle()
    pull.command("@bot explain")
    pull.command("@bot explain router encoder")
    assert explained(fleet) == [["router"], ["router", "encoder"]]


def test_it_asks_for_a_name_rather_than_explain_a_large_suite(bot, fleet):
    pull = Project(bot, config([f"case{number}" for number in range(11)])).open_pull(harmless(), draft=True)
    pull.command("@bot explain")
    pull.command("@bot explain cas3")
    assert "Name one" in pull.replies[0] and "Did you mean" in pull.replies[1]
    assert not fleet.started


def test_its_author_hears_if_the_runner_keeps_dying(bot, project, fleet):
    pull = project.open_pull(harmless())
    bot.settle()
    fleet.deaths = 3
    pull.command("@bot explain encoder")
    assert "`explain --only encoder` could not be finished" in pull.replies[0] and pull.check == "success"


def test_the_local_runner_explains_a_real_model_and_keeps_the_patch(bot):
    bot.clock.now, bot.clock.sleep = Clock().now, Clock().sleep
    bot.restart(runners={"local": LocalRunner}, dashboard_token=TOKEN)
    project = Project(bot, real.config("net") | {"net.py": real.model()})
    pull = project.open_pull({"net.py": real.model("if x.shape[0] > 64:", "    x = x.clone()")}, draft=True)
    pull.command("@bot explain net")

    assert "+    if guard_or_false(x.shape[0] > 64):" in pull.comment
    (job,) = bot.desk(project.repo).store.job_files.holding(pull.tree)
    files = zipfile.ZipFile(io.BytesIO(page(bot, f"{pull.number}/files/{job}.zip").content))
    assert {"fix.patch", "net/unbacked/head/repro.py"} <= set(files.namelist())
