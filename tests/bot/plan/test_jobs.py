"""The jobs of a plan: their keys, their retries, and the runs that commands ask for."""

import pytest

from drperf.bot.model.jobs import MAX_ATTEMPTS, MAX_FAILURES
from drperf.bot.report.templates import render
from tests.bot.plan.stacks import PR, REAL, Repo, asking, attempt
from tests.e2e.world import config, harmless, slow_down

CLEAN, SLOW = PR(harmless()), PR(slow_down("encoder", by=0.06))
RUNNERS = [{"name": "h100", "kind": "actions"}, {"name": "cpu"}, {"name": "a100", "required": False}]


def test_a_jobs_key_depends_on_the_trees_and_not_on_the_pr():
    repo = Repo()
    one, same, other = (repo.plan(pr, first=n).wanted[0].key for n, pr in enumerate([CLEAN, CLEAN, SLOW], 1))
    assert one == same != other


@pytest.mark.parametrize(
    ("states", "outcome"),
    [
        ([], "pending"),
        (["failed"] * (MAX_FAILURES - 1), "pending"),
        (["failed"] * MAX_FAILURES, "no_result"),
        (["failed"] * MAX_FAILURES + ["running"], "pending"),
        (["done"] * (MAX_ATTEMPTS - 1), "pending"),
        (["done"] * MAX_ATTEMPTS, "no_result"),
    ],
    ids=str,
)
def test_a_job_is_wanted_until_it_runs_out_of_retries(states, outcome):
    repo = Repo()
    (job,) = repo.plan(CLEAN).wanted
    repo.attempts[job.key] = [attempt(job, state) for state in states]
    planned = repo.plan(CLEAN)
    assert (planned.outcomes, bool(planned.wanted)) == ([outcome], outcome == "pending")


@pytest.mark.parametrize(
    ("options", "runners", "outcome"),
    [
        ("", ["h100", "cpu"], "pending"),
        ("--only encoder", ["h100", "cpu"], "pending"),
        ("--runner cpu", ["cpu"], "pending"),
        ("--runner a100", ["a100"], "pass"),
        ("--training", ["h100", "cpu"], "pass"),
        ("--backend eager", ["h100", "cpu"], "pass"),
        ("--only dropped", [], "pass"),
        ("--runner dropped", [], "pass"),
    ],
)
def test_a_passed_check_waits_only_for_a_requested_run_that_counts(options, runners, outcome):
    repo = Repo(config(runners=RUNNERS))
    repo.settle(CLEAN)
    planned = repo.plan(asking(CLEAN, options))
    assert ([job.runner.name for job in planned.wanted], planned.outcomes) == (runners, [outcome])


def test_equal_commands_make_one_job_and_no_automatic_one_starts_beside_it():
    assert len(Repo().plan(asking(CLEAN, "", "")).wanted) == 1


def test_a_narrower_run_that_passes_leaves_the_other_findings():
    repo = Repo()
    repo.settle(SLOW)
    (pull,) = repo.settle(asking(SLOW, "-k ^dec --modes backed"))

    assert [(case.name, case.modes) for case in repo.started[1].job.comparison.cases] == [("decoder", ("backed",))]
    assert (pull.outcome, pull.findings) == ("blocked", REAL)


@pytest.mark.parametrize("options", ["", "--only encoder", "--training"])
def test_a_requested_run_that_keeps_dying_is_abandoned_and_leaves_the_verdict(options):
    repo = Repo()
    repo.settle(CLEAN)
    planned = repo.settle(asking(CLEAN, options), dying=True)

    (run,) = planned.plan.abandoned
    reply = render("replies/abandoned.md", bot="@drperf", run=run).strip()
    assert reply.startswith("@maintainer") and "the runner died" in reply
    assert f"`{f'benchmark {options}'.strip()}`" in reply
    assert planned.outcomes == ["pass"]
