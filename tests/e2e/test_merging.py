"""The gate's command line, merge queues and `@bot merge`."""

import json

import pytest
from click.testing import CliRunner

from drperf.bot.cli import main
from drperf.bot.demo.fake_github.access import ACTIONS_APP
from drperf.bot.github.repository import Repository
from drperf.bot.model.check import CheckOutput
from drperf.bot.model.writes import WritePriority
from drperf.bot.publish.check import check_id, publish_check
from tests.e2e.world import Project, config, harmless, slow_down

LAND = {
    ".github/workflows/drperf-land.yml": """
run-name: Land ${{ inputs.id }}
on:
  workflow_dispatch:
    inputs: {pr: {required: true}, commits: {required: true}, id: {required: true}}
jobs: {}
"""
}


@pytest.fixture
def drperf_gate(github):
    def run(*args, token=None):
        environment = {"GITHUB_API_URL": github.api_url, "GITHUB_REPOSITORY": "acme/models", "GH_TOKEN": None}
        environment["GITHUB_TOKEN"] = github.token_for("author") if token is None else token
        return CliRunner().invoke(main, ["gate", *map(str, args)], env=environment)

    return run


def test_the_gate_names_the_pr_in_the_way(project, bot, drperf_gate, tmp_path):
    clean = project.open_pull(harmless())
    slow = project.open_pull(slow_down("encoder", by=0.10), base=clean.live.head)
    top = project.open_pull(harmless(), base=slow.live.head)
    assert drperf_gate(clean.number).exit_code == 3
    bot.settle()

    refused = drperf_gate(f"{project.repo.html_url}/pull/{top.number}/files", "--json", tmp_path / "gate.json")
    answer = json.loads((tmp_path / "gate.json").read_text())
    assert (refused.exit_code, answer["may_land"], answer["in_the_way"]["pr"]) == (1, False, slow.number)
    assert f"#{top.number} may not land: #{slow.number} is in the way." in refused.output
    assert drperf_gate(f"#{clean.number}").exit_code == 0


def test_the_gate_refuses_a_pass_that_was_for_another_base(project, bot, drperf_gate):
    lower = project.open_pull(slow_down("encoder", by=0.10), draft=True)
    upper = project.open_pull(harmless(), base=lower.live.head)
    project.repo.close(lower.number)
    bot.settle()
    project.repo.retarget(upper.number, "main")

    stale = drperf_gate(upper.number)
    assert (upper.check, stale.exit_code) == ("success", 3) and "its base has changed" in stale.output
    bot.settle()
    assert [check.conclusion for check in upper.checks] == ["success", "failure"]


def test_the_gate_explains_bad_usage_and_fails_closed(project, drperf_gate, github):
    closed = project.open_pull(harmless())
    project.repo.close(closed.number)
    for result, message in (
        (drperf_gate("twelve"), "is not a PR"),
        (drperf_gate(99), "has no PR #99"),
        (drperf_gate(closed.number), "is closed"),
        (drperf_gate(1, token=""), "Set GITHUB_TOKEN"),
        (drperf_gate(1, token="wrong"), "Bad credentials"),
        (drperf_gate(1, "--repo", "acme/other"), "Check --repo"),
    ):
        assert (result.exit_code, message in result.output) == (2, True), result.output

    github.faults.fail("GET", "/pulls/", after=False)
    assert drperf_gate(closed.number).exit_code == 3


def test_the_gate_believes_the_app_that_trunk_names(bot):
    project = Project(bot, config(app="github-actions"))
    pull = project.open_pull(harmless())
    bot.settle()
    assert "there is one from `drperf`" in bot.gate(pull).in_the_way.reason

    output = {"title": "No Failures", "summary": "", "text": pull.checks[-1].text}
    project.repo.create_check(
        ACTIONS_APP, pull.live.head_sha, {"name": "Dr. Perf", "conclusion": "success", "output": output}
    )
    assert bot.gate(pull).may_land


def test_publishing_the_same_check_again_writes_nothing(project, bot, github):
    pull = project.open_pull(harmless())
    bot.settle()
    check, writes = pull.checks[-1], len(bot.writes)
    repository = Repository.connect(
        github.api_url, bot.desk(project.repo).repository.api.credential.token(), "acme/models"
    )
    output = CheckOutput(title=check.title, summary=check.summary, text=check.text)
    publish_check(
        repository, "drperf", check.head_sha, check_id(pull.number), "pass", output, "", WritePriority.VERDICT
    )
    assert len(bot.writes) == writes


def test_a_merge_group_reports_the_results_of_all_its_prs(project, bot, fleet):
    slow, clean = project.open_pull(slow_down("encoder", by=0.10)), project.open_pull(harmless())
    bot.settle()
    group = project.repo.enqueue([slow.number, clean.number])
    bot.settle()
    (check,) = project.repo.checks_on(group)
    title = f"#{slow.number} is in the way · 0 cells measured together"
    assert (check.name, check.conclusion, check.title) == ("Dr. Perf", "failure", title)

    slow.command("@bot waive encoder --reason accepted")
    assert (project.repo.checks_on(group)[-1].conclusion, len(fleet.started)) == ("success", 2)


def test_merge_waits_for_every_pr_then_dispatches_the_gated_commits_once(bot, github):
    project = Project(bot, config(merge={"enabled": True, "checks": ["lint"]}) | LAND)
    repo = project.repo
    lower, upper = project.submit_stack(slow_down("encoder", by=0.10), harmless())
    repo.approve(upper.number, "maintainer")
    repo.set_permission("reader", "read")
    repo.approve(lower.number, "reader")
    repo.add_check(upper.live.head_sha, "lint", "failure")
    bot.settle()

    upper.command("@bot merge")
    for obstacle in ("Dr. Perf", "it has 0 of the 1 approvals", "the check lint has not run"):
        assert f"#{lower.number}: {obstacle}" in upper.replies[0]
    assert f"#{upper.number}: the check lint ended in failure" in upper.replies[0] and repo.runs == []

    repo.approve(lower.number, "maintainer")
    for pull in (lower, upper):
        repo.add_check(pull.live.head_sha, "lint", "success")
    github.faults.fail("POST", "/dispatches$")
    lower.say("@bot waive encoder --reason accepted")
    accepted, second = upper.say("@bot merge"), lower.say("@bot merge")
    bot.run_for(200)

    (run,) = repo.runs
    commits = project.clone.git("rev-list", "--reverse", "origin/main..HEAD").split()
    assert (run.inputs["pr"], run.inputs["commits"].split()) == (str(upper.number), commits)
    assert (accepted.reactions, second.reactions) == (["rocket"], ["confused"])
    assert lower.replies == [
        f"Starting merge as part of PR stack under #{upper.number}",
        f"This stack is already being merged, under #{upper.number}.",
    ]

    run.finish("failure")
    bot.settle()
    assert "Merge failed" in upper.replies[-1] and f"/runs/{run.id}" in upper.replies[-1]


def test_a_failed_job_is_replaced_by_its_own_workflows_next_run_and_by_no_other(bot):
    workflow = "on: {pull_request: {types: [opened, labeled]}}\njobs: {}\n"
    files = {f".github/workflows/{name}.yml": workflow for name in ("gpu", "lint")}
    project = Project(bot, config(merge={"enabled": True, "approvals": 0}) | LAND | files)
    (pull,) = project.submit_stack(harmless())

    def finish(file, conclusion):
        run = [run for run in project.repo.runs if run.workflow == file][-1]
        run.add_job("test", conclusion)
        run.finish(conclusion)

    finish("gpu.yml", "failure")
    finish("lint.yml", "success")
    bot.settle()
    assert pull.command("@bot merge").reactions == ["confused"]
    assert "the check test ended in failure" in pull.replies[0]

    project.repo.label(pull.number, "again")
    finish("gpu.yml", "success")
    finish("lint.yml", "success")
    assert pull.command("@bot merge").reactions == ["rocket"]


def test_merge_says_so_when_it_has_no_workflow_or_the_pr_is_an_ordinary_one(bot):
    project = Project(bot, config(merge={"enabled": True, "approvals": 0}))
    (stacked,), ordinary = project.submit_stack(harmless()), project.open_pull(harmless())
    bot.settle()
    stacked.say("@bot merge")
    ordinary.command("@bot merge")

    assert "`drperf-land.yml` could not be run" in stacked.replies[-1]
    assert "merge button" in ordinary.replies[0]


def test_a_merge_that_is_dispatched_at_the_last_moment_is_not_called_failed(bot, github, monkeypatch):
    monkeypatch.setattr("drperf.bot.tasks.commands.merge._GIVE_UP_AFTER", 10)
    project = Project(bot, config(merge={"enabled": True, "approvals": 0}) | LAND)
    (pull,) = project.submit_stack(harmless())
    bot.settle()
    github.faults.list_runs_late(200)
    pull.say("@bot merge")
    bot.run_for(300)
    assert len(project.repo.runs) == 1 and not any("Merge failed" in reply for reply in pull.replies)


def test_a_merge_follows_the_run_that_its_dispatch_names(bot, github):
    project = Project(bot, config(merge={"enabled": True, "approvals": 0}) | LAND)
    (pull,) = project.submit_stack(harmless())
    bot.settle()
    github.faults.list_runs_late(10**6)
    pull.say("@bot merge")
    bot.run_for(10)
    (run,) = project.repo.runs
    run.finish("failure")
    bot.run_for(30)
    assert f"/runs/{run.id}" in pull.replies[-1]


def test_the_gate_says_when_it_cannot_read_trunks_config(project, bot, drperf_gate, caplog):
    pull = project.open_pull(harmless())
    bot.settle()
    project.repo.push("main", "Use a newer key", config(novelty=True))
    assert drperf_gate(pull.number).exit_code == 0
    assert "last valid version is used" in caplog.text and "novelty" in caplog.text


def test_a_pr_above_the_deepest_stack_is_not_measured_and_cannot_land(project, bot, fleet, drperf_gate, monkeypatch):
    monkeypatch.setattr("drperf.bot.model.stack.MAX_DEPTH", 2)
    _, middle, top = project.submit_stack(harmless(), harmless(), harmless())
    bot.settle()
    assert (middle.check, top.check) == ("success", "failure") and "more than 2 PRs deep" in top.comment
    assert top.tree not in {tree.tree for job in fleet.started for tree in job.ticket.job.comparison.trees}
    assert [drperf_gate(pull.number).exit_code for pull in (middle, top)] == [0, 3]
