"""Which PRs start a run: drafts, labels, strangers and cancelled runs."""

import pytest

from drperf.bot.model.jobs import JobPriority
from tests.bot.plan.stacks import PR, REAL, Repo, asking, cancelling, settle
from tests.e2e.world import config, edit_docs, effect, harmless, slow_down

ASKED = ("",)
LABELLED = {"labels": ["perf"]}


def code(**state):
    return PR(harmless(), **state)


@pytest.mark.parametrize(
    ("auto", "state", "hold"),
    [
        ({}, {}, None),
        ({}, {"draft": True}, "draft"),
        ({"drafts": True}, {"draft": True}, None),
        ({}, {"draft": True, "asked": ASKED}, None),
        (LABELLED, {}, "missing_label"),
        (LABELLED, {"labels": ["docs"]}, "missing_label"),
        (LABELLED, {"labels": ["docs", "Perf"]}, None),
        (LABELLED, {"asked": ASKED}, None),
        (LABELLED, {"labels": ["perf"], "draft": True}, "draft"),
        ({}, {"trusted": False}, "awaiting_approval"),
        ({}, {"trusted": False, "draft": True}, "awaiting_approval"),
        (LABELLED, {"trusted": False, "labels": ["perf"]}, "awaiting_approval"),
        ({}, {"trusted": False, "asked": ASKED}, None),
        ({}, {"cancelled": True}, "cancelled"),
    ],
    ids=str,
)
def test_a_held_pr_stays_pending_and_says_why(auto, state, hold):
    repo = Repo(config(auto=auto))
    (pull,) = repo.settle(code(**state))
    assert (pull.outcome, pull.notices, len(repo.started)) == (("pending", {hold}, 0) if hold else ("pass", set(), 1))


@pytest.mark.parametrize(
    ("lower", "upper", "outcomes"),
    [
        ({"draft": True}, {}, ["pass", "pass"]),
        ({}, {"draft": True}, ["pass", "pending"]),
        ({"draft": True}, {"draft": True}, ["pending", "pending"]),
        ({"draft": True, "asked": ASKED}, {"draft": True}, ["pass", "pending"]),
        ({"trusted": False}, {}, ["pending", "pending"]),
        ({"trusted": False}, {"asked": ASKED}, ["pass", "pass"]),
        ({"trusted": False, "asked": ASKED}, {}, ["pass", "pass"]),
        ({"asked": ASKED}, {"trusted": False}, ["pass", "pending"]),
    ],
    ids=str,
)
def test_holds_in_a_stack(lower, upper, outcomes):
    repo = Repo()
    planned = repo.settle(code(**lower), code(**upper))

    assert planned.outcomes == outcomes
    measured = {tree for started in repo.started for tree in started.trees}
    assert [pull.report.head.tree in measured for pull in planned] == [outcome == "pass" for outcome in outcomes]
    assert bool(repo.started) == ("pass" in outcomes)


def test_a_command_approves_no_newer_version_of_a_strangers_pr_under_it():
    repo = Repo()
    lower, upper = repo.settle(code(trusted=False), code(asked=ASKED, base_files=harmless()))

    assert (lower.outcome, lower.notices, upper.notices) == ("pending", {"awaiting_approval"}, {"out_of_sync"})
    assert all(lower.report.head.tree not in started.trees for started in repo.started)


def test_a_draft_is_measured_when_a_ready_pr_sits_on_it():
    draft, upper = settle(PR(slow_down("encoder", by=0.10), draft=True), code())
    assert (draft.findings, upper.record.blocking_prs) == (REAL, (1,))


def test_a_docs_only_pr_starts_no_run_for_a_draft_under_it():
    planned = Repo(config(auto={"paths": ["src/"]})).plan(code(draft=True), PR(edit_docs()))
    assert (planned.outcomes, planned.wanted) == (["pending", "pending"], [])


@pytest.mark.parametrize(("by", "outcome"), [(0, "pass"), (0.10, "blocked")])
def test_a_cancel_leaves_a_settled_verdict(by, outcome):
    repo, pr = Repo(), PR(slow_down("encoder", by=by))
    repo.settle(pr)
    assert repo.plan(cancelling(pr)).outcomes == [outcome]


def test_a_cancel_does_not_pass_a_pr_that_only_one_class_has_measured():
    pr, runners = code(), [{"name": "cpu"}, {"name": "gpu", "kind": "actions"}]
    repo = Repo(config(runners=runners[:1]))
    repo.settle(pr)
    repo.move_trunk(config(runners=runners))
    assert repo.plan(cancelling(pr)).outcomes == ["pending"]


def test_a_cancel_does_not_pass_a_pr_whose_merge_is_still_to_be_measured():
    repo, pr = Repo(config() | effect("encoder", "bug", error="no kernel")), PR(slow_down("encoder", by=0.5))
    repo.settle(pr)
    repo.move_trunk({"effects/bug.json": None})
    repo.settle(code(), first=2)  # its job shows that the tip is mended
    assert repo.plan(cancelling(pr)).outcomes == ["pending"]


def test_the_quiet_period_counts_from_the_stacks_last_change_and_a_command_skips_it():
    repo, lower, upper = Repo(config(auto={"quiet_period": "2m"})), code(changed_at=500), code(changed_at=100)
    (automatic,) = repo.plan(lower, upper).wanted
    (asked,) = repo.plan(lower, asking(upper, "")).wanted

    assert (automatic.not_before, automatic.priority) == (620, JobPriority.AUTOMATIC)
    assert (asked.not_before, asked.priority) == (0, JobPriority.COMMAND)
