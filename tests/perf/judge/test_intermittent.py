"""Failures that come and go, on one side or both."""

import pytest

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.draft import nothing_compared
from drperf.perf.judge.faults import fault_findings
from drperf.perf.judge.repeats import LOOK_P, fisher, weigh
from drperf.perf.judge.signature import GRAPH_BREAK
from drperf.perf.model.comparison import History, Quarantine
from tests.perf.judge.lab import CRASH, WRONG, Lab, case, fails, healthy, one_cell

STATUS = "encoder backed status"
LATENCY = "encoder backed latency"
BREAKS = "encoder backed graph_breaks"
QUARANTINE = [Quarantine(case="encoder", metric="status", reason="driver bug")]
OOM = fails("out of memory", "oom", "process")


def at(numbers, fault, otherwise=None):
    return lambda run: fault if run.number in numbers else otherwise or {}


def half(fault):
    return lambda run: fault if run.rng.random() < 0.5 else {}


def test_quarantine_does_not_excuse_a_head_that_always_crashes_where_the_base_did_once():
    assert one_cell(at({0}, CRASH), CRASH, quarantine=QUARANTINE).measure().notable() == {STATUS: "real"}


def test_a_quarantined_crash_does_not_hide_a_slowdown():
    lab = one_cell(at({0}, CRASH), at({0}, CRASH, {"ms": 30}), quarantine=QUARANTINE).measure()

    assert lab.notable() == {STATUS: "unstable", LATENCY: "real"}


def test_rounds_go_on_until_both_sides_have_run_together():
    base, head = at(range(0, 12, 2), CRASH), at(range(1, 12, 2), CRASH, {"ms": 30})

    assert one_cell(base, head).measure().notable() == {STATUS: "flaky", LATENCY: "real"}
    assert one_cell(base, head).measure(rounds=11).outcome == "no_result"


def test_a_quarantined_failure_on_both_sides_is_no_pass_when_nothing_else_ran():
    assert one_cell(fails(), fails(), quarantine=QUARANTINE).measure().outcome == "no_result"


def test_crashing_always_with_one_of_two_signals_is_no_pass():
    def tree(run):
        return fails(f"killed by {run.rng.choice(['SIGSEGV', 'SIGABRT'])}", "crash", "process")

    assert one_cell(tree, tree).measure().notable() == {STATUS: "broken_trunk", " None status": "no_result"}


@pytest.mark.parametrize(("base", "nothing"), [(CRASH, True), (at({0}, CRASH), False)])
def test_a_flaky_cell_counts_as_compared_only_if_it_ran_on_both_sides(base, nothing):
    lab = one_cell(base, at({0}, CRASH)).measure()
    question = CaseComparison(lab.comparison, lab.comparison.cases[0], lab.rounds, "t0", "t1", {}, 1, False, {})

    drafts = list(fault_findings(question, "backed"))

    assert drafts[0].verdict == "flaky"
    assert nothing_compared(drafts) == nothing


@pytest.mark.parametrize("fault", [CRASH, OOM], ids=["crash", "oom"])
def test_two_modes_that_crash_in_half_their_runs_on_both_sides_pass(fault):
    labs = [Lab(half(fault), half(fault), seed=seed, noise=0.014, cells=40).measure() for seed in range(25)]

    assert {lab.outcome for lab in labs} == {"pass"}


def test_a_gap_that_the_bases_crashes_starve_is_unstable_and_leaves_room_for_cold_compiles():
    def tree(unbacked_ms):
        def behave(run):
            if run.mode == "unbacked":
                return CRASH if run.number == 0 else {"ms": unbacked_ms}
            return {} if run.number in (1, 2) else CRASH

        return behave

    lab = Lab(tree(10), lambda run: tree(10.25)(run) | ({"ms": 9.9} if run.mode == "backed" else {})).measure()

    assert lab.finding("gap", "unbacked").verdict == "unstable"
    assert lab.finding("compile_time", "unbacked").verdict == "unchanged"


def test_later_runs_are_no_second_roll_for_either_side():
    def verdict(base, head):
        return weigh(*([None if run == "." else "crash" for run in side] for side in (base, head)), None).verdict

    assert verdict("." * 10, "x" + "." * 9) == "flaky"
    assert verdict("." * 20, "x" + "." * 9 + "x" * 10) == "flaky"
    assert verdict("." * 30, "x" + "." * 9 + "x" * 20) == "real"
    assert verdict("." * 30, "x" * 7 + "." * 23) == "real"


def test_a_lead_in_crashes_that_both_sides_have_counts_only_at_a_planned_look():
    base, head = ["crash", None] * 2 + [None] * 16, ["crash"] * 3 + [None, "crash", "crash"] * 5 + ["crash"] * 2

    assert fisher(13, 2, 18) < LOOK_P
    assert [weigh(base[:runs], head[:runs], None).verdict for runs in (18, 20)] == ["pending", "real"]


@pytest.mark.parametrize(
    ("fault", "metric"),
    [
        (fails(), "status"),
        (WRONG, "accuracy"),
        ({"graph_breaks": 1}, "graph_breaks"),
        ({"shapes": "partial"}, "shapes"),
    ],
)
@pytest.mark.parametrize("streak", [2, 5])
def test_a_failure_of_trunks_that_hit_only_the_head_at_first_is_flaky(fault, metric, streak):
    base, head = at(range(streak, 99, 2), fault), at({*range(streak), *range(streak, 99, 4)}, fault)

    assert one_cell(base, head).measure().notable() == {f"encoder backed {metric}": "flaky"}


def test_a_head_that_alone_crashes_in_a_fifth_of_its_runs_is_rerun_until_it_is_real():
    assert one_cell(healthy, at(range(0, 99, 5), CRASH)).measure().notable() == {STATUS: "real"}


@pytest.mark.parametrize(("fault", "metric"), [(CRASH, "status"), ({"graph_breaks": 1}, "graph_breaks")])
def test_quarantine_by_history_excuses_only_a_head_that_is_no_worse(fault, metric):
    known = History(runs=40, failures={"crash: killed by SIGSEGV": 2, GRAPH_BREAK: 2}, unstable={metric: "it flakes"})
    history = {case().cell("backed", "lab"): known}

    worse = one_cell(at({3}, fault), at(range(0, 99, 2), fault), history=history).measure()
    alike = one_cell(at({3}, fault), at({0}, fault), history=history).measure()

    assert worse.notable() == {f"encoder backed {metric}": "real"}
    assert alike.notable() == {f"encoder backed {metric}": "unstable"}


def test_running_out_of_memory_twice_is_not_yet_real():
    assert one_cell(healthy, at({0, 1}, OOM)).measure().notable() == {STATUS: "flaky"}
    assert one_cell(healthy, OOM).measure().notable() == {STATUS: "real"}


def test_a_case_that_always_fails_with_one_of_two_messages_is_trunks():
    query, value = fails("KeyError: 'query'"), fails("KeyError: 'value'")

    lab = one_cell(at({0, 1, 4, 6, 8}, query, value), at({0, 1, 4, 6, 8}, value, query)).measure()

    assert lab.finding("status").verdict == "broken_trunk"


@pytest.mark.parametrize(("fault", "metric"), [(WRONG, "accuracy"), ({"graph_breaks": 1}, "graph_breaks")])
def test_history_withholds_the_two_round_verdict(fault, metric):
    known = History(runs=40, failures={"logits is off by N": 1, GRAPH_BREAK: 1})

    lab = one_cell(healthy, at({0, 1}, fault), history={case().cell("backed", "lab"): known}).measure()

    assert lab.notable() == {f"encoder backed {metric}": "flaky"}


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        ((), range(0, 60, 2), "real"),
        ({0}, range(60), "real"),
        ((), {0}, "flaky"),
        (range(1, 60, 2), range(0, 60, 2), "flaky"),
    ],
)
def test_graph_breaks_that_come_and_go_are_rerun_and_weighed(base, head, verdict):
    lab = one_cell(at(base, {"graph_breaks": 3}), at(head, {"graph_breaks": 3})).measure()

    assert lab.notable() == {BREAKS: verdict}
    assert len(lab.rounds) > 7


@pytest.mark.parametrize(("count", "verdict"), [(4, "unstable"), (5, "real")])
def test_quarantine_excuses_graph_breaks_up_to_twice_as_many_and_two(count, verdict):
    quarantine = [Quarantine(case="encoder", reason="it varies")]

    lab = one_cell({"graph_breaks": 1}, {"graph_breaks": count}, quarantine=quarantine).measure()

    assert lab.notable() == {BREAKS: verdict}


def test_a_base_that_timed_out_twice_does_not_hide_a_slowdown():
    lab = one_cell(at({0, 1}, fails("no answer", "timeout", "process")), {"ms": 30}).measure()

    assert lab.notable() == {LATENCY: "real"}
