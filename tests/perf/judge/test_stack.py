import pytest

from drperf.perf.judge import judge
from drperf.perf.model.comparison import Waiver
from drperf.perf.model.findings import outcome_of
from tests.perf.judge.lab import Lab, fails, healthy, one_cell

LATENCY = "encoder backed latency"
STATUS = "encoder backed status"


def verdicts(lab, pr):
    findings = lab.judgement.of_pair(pr - 1)
    return {(f.metric, f.scope, f.verdict, f.from_pr) for f in findings if f.verdict != "unchanged"}


def test_a_slowdown_is_real_on_its_pr_and_inherited_above():
    lab = one_cell(healthy, healthy, {"ms": 11}, {"ms": 11}).measure()

    assert verdicts(lab, 1) == set()
    assert verdicts(lab, 2) == {("latency", "own", "real", None)}
    assert verdicts(lab, 3) == {("latency", "stack", "inherited", 2)}
    assert [len(order.workers) for order in lab.orders] == [4, 4, 2, 2, 2, 2]


def test_restoring_the_speed_is_a_win_that_still_waits_for_the_pr_under_it():
    lab = one_cell(healthy, {"ms": 11}, healthy).measure()

    assert verdicts(lab, 2) == {("latency", "own", "improved", None), ("latency", "stack", "inherited", 1)}


@pytest.mark.parametrize("seed", range(5))
def test_small_steps_add_up(seed):
    lab = one_cell(*({"ms": 10 * 1.015**step} for step in range(6)), seed=seed).measure()

    real = [f for f in lab.judgement.findings if f.verdict == "real"]
    assert {f.scope for f in real} == {"stack"}
    first = real[0].pair + 1
    assert first in (2, 3)
    assert all(("latency", "stack", "inherited", first) in verdicts(lab, pr) for pr in range(first + 1, 6))


def test_a_waived_slowdown_is_divided_out_of_the_stack():
    waivers = [Waiver(by="maintainer", reason="expected", case="encoder", metric="latency", size=0.1)]

    lab = one_cell(healthy, healthy, {"ms": 11}, {"ms": 11}, pairs={2: {"waivers": waivers}}).measure()

    assert (verdicts(lab, 2), verdicts(lab, 3)) == ({("latency", "own", "waived", None)}, set())
    assert lab.finding("latency", pr=3, scope="stack").change == pytest.approx(0, abs=0.01)


def test_a_failure_from_a_lower_pr_is_inherited_and_not_called_trunks():
    lab = one_cell(healthy, fails(), fails()).measure()

    assert verdicts(lab, 2) == {("status", "stack", "inherited", 1)}


def test_a_slowdown_behind_a_break_and_its_fix_is_still_found():
    lab = one_cell(healthy, fails(), {"ms": 12}).measure()

    assert ("latency", "stack", "real", None) in verdicts(lab, 2)


def test_a_fault_from_a_commit_in_no_open_pr_is_not_called_trunks():
    lab = one_cell(healthy, fails(), fails())
    top = lab.comparison.pairs[1].model_copy(update={"below": ()})
    lab.comparison = lab.comparison.model_copy(update={"pairs": (top,)})

    assert verdicts(lab.measure(), 1) == {("status", "stack", "real", None)}


def test_a_pr_that_touches_nothing_measured_only_inherits():
    blocked = one_cell(healthy, {"ms": 11}, {"ms": 11}, pairs={2: {"filtered": True}}).measure()
    clean = one_cell(healthy, healthy, healthy, pairs={2: {"filtered": True}})

    assert outcome_of(blocked.judgement.of_pair(1)) == "blocked"
    assert outcome_of(judge(clean.comparison, []).of_pair(1)) == "pending"
    assert outcome_of(clean.measure().judgement.of_pair(1)) == "pass"
    assert not clean.runs["t2", "encoder", "backed"]


def test_editing_the_top_pr_measures_three_trees():
    lab = Lab(healthy, healthy, healthy, healthy).measure()
    *lower, top = lab.comparison.pairs
    lab.trees["edited"], lab.orders = healthy, []
    lab.comparison = lab.comparison.model_copy(update={"pairs": (*lower, top.model_copy(update={"head": "edited"}))})

    assert lab.measure().outcome == "pass"
    assert {seat.tree for order in lab.orders for seat in order.workers} == {"t0", "t2", "edited"}


def test_a_prs_findings_do_not_depend_on_the_prs_above_it():
    lab = Lab(healthy, {"ms": 11}, {"ms": 12}).measure()

    alone = judge(lab.comparison.model_copy(update={"pairs": lab.comparison.pairs[:1]}), lab.rounds)

    assert alone.findings == lab.judgement.of_pair(0)


@pytest.mark.parametrize("broken", [fails(), {"shapes": "partial"}], ids=["failing", "unproved"])
def test_small_steps_add_up_above_a_pr_that_fixes_the_cell(broken):
    lab = one_cell(broken, healthy, {"ms": 10.22}, {"ms": 10.44}, {"ms": 10.66}).measure()

    assert verdicts(lab, 2) == set()
    assert verdicts(lab, 3) == {("latency", "stack", "real", None)}
    assert verdicts(lab, 4) == {("latency", "stack", "inherited", 3)}
    assert lab.finding("latency", pr=3, scope="stack").base_tree == "t1"
