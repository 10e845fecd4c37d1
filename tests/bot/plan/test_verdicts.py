"""Baselines, inherited findings and waivers."""

from dataclasses import replace

import pytest

from drperf.perf.model.comparison import Waiver
from tests.bot.plan.stacks import INHERITED, PR, REAL, Repo, pushing, settle
from tests.e2e.world import harmless, slow_down

SLOW = PR(slow_down("encoder", by=0.10, name="speed"))


def waived(pr, **what):
    return replace(pr, waivers=(Waiver(by="maintainer", reason="known", **what),))


def test_small_steps_that_add_up_block_the_stack():
    planned = settle(*(PR(slow_down("encoder", by=0.02)) for _ in range(3)))
    assert planned.outcomes == ["pass", "blocked", "blocked"]
    assert {finding.scope for finding in planned[1].report.findings if finding.blocks} == {"stack"}


def test_a_pr_that_restores_the_speed_still_waits_for_the_one_under_it():
    repo, restoring = Repo(), PR(slow_down("encoder", by=0, name="speed"))
    lower, upper = repo.settle(SLOW, restoring)
    assert (lower.findings, upper.findings) == (REAL, {("encoder", "latency", "improved"), *INHERITED})
    assert upper.outcome == "blocked"

    assert repo.settle(waived(SLOW, case="encoder", size=0.10), restoring).gate.may_land


def test_a_second_push_that_is_as_slow_is_still_blocked():
    repo, pr = Repo(), PR(slow_down("encoder", by=0.5))
    repo.settle(pr)
    (pull,) = repo.settle(pushing(pr, harmless()))

    assert (pull.outcome, pull.findings) == ("blocked", REAL)
    assert pull.report.head.commit[:7] in pull.comment


def test_a_pr_with_no_merge_base_has_no_result_and_no_job():
    planned = Repo().plan(PR(harmless(), has_merge_base=False))
    assert (planned.outcomes, planned.plan.jobs) == (["no_result"], ())


def test_a_pr_that_is_out_of_sync_is_judged_against_its_own_base_alone():
    _, upper = settle(PR(harmless()), PR(harmless(), base_files=SLOW.files))
    assert (upper.findings, upper.notices) == (set(), {"out_of_sync"})


@pytest.mark.parametrize(
    ("waiver", "verdicts"),
    [
        ({"case": "encoder"}, {"waived"}),
        ({"case": "decoder"}, {"real"}),
        ({"case": "encoder", "mode": "backed"}, {"waived", "real"}),
        ({"case": "encoder", "metric": "latency"}, {"waived"}),
        ({"case": "encoder", "metric": "memory"}, {"real"}),
        ({"case": "encoder", "size": 0.10}, {"waived"}),
        ({"case": "encoder", "size": 0.04}, {"real"}),
    ],
)
def test_a_waiver_covers_only_what_it_names(waiver, verdicts):
    (pull,) = settle(waived(SLOW, **waiver))
    assert {verdict for _, _, verdict in pull.findings} == verdicts
    assert pull.outcome == ("blocked" if "real" in verdicts else "pass")


def test_a_waiver_on_the_upper_pr_does_not_cover_what_it_inherits():
    assert settle(SLOW, waived(PR(harmless()), case="encoder")).outcomes == ["blocked", "blocked"]


def test_waiving_everything_holds_for_one_tree():
    repo = Repo()
    pr = waived(SLOW, head_tree=repo.settle(SLOW)[0].report.head.tree)
    assert repo.settle(pr).gate.may_land
    assert repo.settle(pushing(pr, harmless())).outcomes == ["blocked"]
