"""A pass needs evidence for every cell, about the change that merging would bring."""

from dataclasses import replace

import pytest

from drperf.bot.model.jobs import given_up, next_retry
from drperf.bot.model.waivers import waiver_of
from drperf.perf.model.comparison import Waiver
from tests.bot.plan.stacks import PR, REAL, Repo, attempt, settle
from tests.e2e.world import config, edit_docs, effect, harmless, slow_down

BROKEN = effect("encoder", "broken", error="trunk is broken")
HALF_BROKEN = effect("encoder", "broken", mode="unbacked", error="trunk is broken")
NEVER_UNBACKED = effect("encoder", "broken", mode="unbacked", cause="data_dependent", error="u0 > 1")
FIXED = {"effects/broken.json": None}


@pytest.mark.parametrize(
    ("broken", "on_trunk", "change", "outcome", "jobs"),
    [
        (BROKEN, harmless(), slow_down("encoder", by=0.3), "pass", 2),
        (BROKEN, FIXED, slow_down("encoder", by=0.3), "blocked", 3),
        (BROKEN, FIXED, harmless(), "pass", 3),
        (BROKEN, FIXED, effect("encoder", error="another fault"), "blocked", 3),
        (BROKEN, FIXED, FIXED | slow_down("encoder", by=0.3), "blocked", 2),
        (BROKEN, FIXED, effect("encoder", "broken", error="reworded"), "no_result", 2),
        (HALF_BROKEN, FIXED, slow_down("encoder", by=0.3, mode="unbacked"), "blocked", 3),
        ({}, harmless(), harmless(), "pass", 1),
    ],
    ids=["still broken", "slow", "harmless", "own fault", "same fix", "conflict", "one mode", "never broken"],
)
def test_a_broken_merge_base_excuses_only_while_the_tip_is_broken(broken, on_trunk, change, outcome, jobs):
    repo, pr = Repo(config() | broken), PR(change)
    repo.settle(pr)
    repo.move_trunk(on_trunk)
    planned = repo.settle(pr)

    assert (planned.outcomes, len(repo.started)) == ([outcome], jobs)
    assert ("To clear this, rebase." in planned[0].comment) == (outcome == "no_result")


@pytest.mark.parametrize(
    ("broken", "outcome"), [(BROKEN, "pending"), (HALF_BROKEN, "pending"), (NEVER_UNBACKED, "pass")]
)
def test_a_broken_case_waits_for_the_tip_unless_its_mode_just_cannot_hold(broken, outcome):
    repo, pr = Repo(config() | broken), PR(harmless())
    passed = repo.settle(pr)
    repo.move_trunk(harmless())
    planned = repo.plan(pr)

    assert (passed.outcomes, planned.outcomes) == (["pass"], [outcome])
    assert [case.name for job in planned.wanted for case in job.job.comparison.cases] == ["encoder"]


def test_a_command_that_a_conflict_keeps_from_running_is_answered():
    landed = harmless()
    repo, pr = Repo(config() | {"shared.py": "0"}), PR(landed | {"shared.py": "1"}, asked=("",))
    repo.move_trunk(landed | {"shared.py": "2"})
    planned = repo.plan(pr)

    assert (planned.outcomes, planned.wanted) == (["no_result"], [])
    assert ["conflict" in run.ended for run in planned.plan.abandoned] == [True]


def test_stacks_share_the_run_of_the_tip_and_a_merged_verdict_outlasts_later_pushes():
    repo, one, other = Repo(config() | BROKEN), PR(harmless()), PR(harmless())
    repo.settle(one), repo.settle(other, first=2)
    repo.move_trunk(FIXED)

    assert repo.plan(one).wanted[0].key == repo.plan(other, first=2).wanted[0].key
    repo.settle(one)
    repo.move_trunk(harmless())
    assert (repo.plan(one).outcomes, repo.plan(one).wanted) == (["pass"], [])


@pytest.mark.parametrize(
    ("trunk", "change", "title"),
    [
        (config(), harmless(), "No Failures · 4 cells measured, 0 excused"),
        (config() | BROKEN, harmless(), "You can merge normally! (2 Unrelated Failures) · 2 cells measured, 2 excused"),
        (config(skip=[{"case": "encoder", "reason": "slow"}]), harmless(), "No Failures · 2 cells measured, 2 excused"),
        (config(auto={"paths": ["cases.py"]}), edit_docs(), "Nothing to Measure · 0 cells measured, 4 excused"),
        (config(), slow_down("encoder", by=0.3), "2 New Failures · 4 cells measured, 0 excused"),
    ],
)
def test_a_headline_counts_what_was_measured_and_excused(trunk, change, title):
    shown = settle(PR(change), trunk=trunk)[0]

    assert shown.check.title == title and title in shown.comment


def test_a_pending_headline_with_nothing_measured_claims_nothing():
    assert Repo().plan(PR(harmless()))[0].check.title == "4 Pending · 0 cells measured, 0 excused"


@pytest.mark.parametrize(
    ("prs", "dying", "step"),
    [
        ([PR(slow_down("encoder", by=0.3))], False, "push a fix, or a maintainer can comment `@drperf waive CASE"),
        ([PR(slow_down("encoder", by=0.3)), PR(harmless())], False, "This clears when #1 passes."),
        ([PR(harmless())], True, "This is tried again by itself."),
        ([PR(harmless(), has_merge_base=False)], False, "To clear this, rebase."),
        ([PR(config(colour="red"))], False, "push a valid config"),
        ([PR(harmless(), draft=True)], False, "Mark it ready for review"),
    ],
)
def test_a_check_that_does_not_pass_says_what_would_clear_it(prs, dying, step):
    assert step in settle(*prs, dying=dying)[-1].check.summary


def waiving_all(pr, shown, **seen):
    return replace(pr, waivers=(Waiver(by="m", reason="why", head_tree=shown.report.head.tree, **seen),))


def test_a_waiver_of_missing_results_does_not_cover_the_failure_that_then_arrives():
    repo, pr = Repo(), PR(slow_down("encoder", by=0.3))
    pr = waiving_all(pr, repo.plan(pr)[0], seen=(), missing=("encoder", "decoder"))

    assert repo.plan(pr).outcomes == ["pass"]
    assert repo.settle(pr)[0].findings == REAL


def test_a_waiver_of_all_does_not_cover_a_case_that_trunk_adds():
    repo, pr = Repo(config(["decoder"])), PR(slow_down("encoder", by=0.3) | slow_down("decoder", by=0.3))
    shown = repo.settle(pr)[0]
    pr = waiving_all(pr, shown, seen=tuple(waiver_of(f, "m", "why") for f in shown.report.findings if f.blocks))
    assert repo.plan(pr).outcomes == ["pass"]

    repo.move_trunk(config())
    assert repo.plan(pr).outcomes == ["pending"]
    assert repo.settle(pr)[0].findings == REAL | {("decoder", "latency", "waived")}


@pytest.mark.parametrize(
    ("deaths", "received", "wait"), [(3, 0, 1800), (4, 0, 3600), (40, 0, 86_400), (3, 9, 1800), (6, 9, None)]
)
def test_a_failed_job_is_retried_with_backoff_unless_it_has_had_its_share_of_the_machines(deaths, received, wait):
    attempts = [replace(attempt(Repo().plan(PR(harmless())).wanted[0], "failed"), received=received)] * deaths

    assert next_retry(attempts) == wait
    assert given_up(attempts, 1799) and bool(given_up(attempts, 86_400)) == (wait is None)
