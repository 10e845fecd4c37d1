"""Call overhead, counted compile work, and cases that do not judge latency."""

import math

import pytest

from drperf.perf.model.evidence import CompileCost, Program
from tests.perf.judge.lab import Lab, case, healthy, one_cell

OVERHEAD = {"metrics": ["call_overhead"]}


def overhead(us):
    return lambda run: {"call_overhead_us": us * math.exp(run.rng.gauss(0, 0.02)), "turns_ms": ()}


def work(dynamo, unit="G instructions", **fields):
    return {"compile_cost": CompileCost(unit=unit, phases={"Dynamo": dynamo, "AOTAutograd": 2, "Inductor": 4})} | fields


@pytest.mark.parametrize(("us", "verdict", "rounds"), [(172, "real", 2), (95, "real", 6), (72, "unchanged", 2)])
def test_call_overhead_is_judged_without_any_latency(us, verdict, rounds):
    lab = one_cell(overhead(72), overhead(us), case=OVERHEAD).measure()

    finding = lab.finding("call_overhead")
    assert (finding.verdict, finding.unit, len(lab.rounds)) == (verdict, "µs", rounds)
    assert not {"latency", "gap"} & {f.metric for f in lab.judgement.findings}


@pytest.mark.parametrize("us", [math.nan, None])
def test_a_call_overhead_that_the_head_loses_is_no_result(us):
    lab = one_cell(overhead(72), {"call_overhead_us": us}, case=OVERHEAD).measure()

    assert lab.notable() == {"encoder backed call_overhead": "no_result"}


def test_counted_work_is_judged_in_place_of_the_wall_clock():
    counted = {"metrics": ["compile_time"], "compile_clock": "work", "thresholds": {"compile_time": "2%"}}

    loaded = one_cell(work(4), work(4, compile_s=60), case=counted).measure()
    more = one_cell(work(4), work(4.3), case=counted).measure().finding("compile_time")

    assert (loaded.outcome, loaded.notable(), len(loaded.rounds)) == ("pass", {}, 1)
    assert (more.verdict, more.unit, more.change) == ("real", "G instructions", pytest.approx(0.03))
    assert more.rounds <= 5


def test_a_slower_compile_is_explained_by_phase_from_cold_rounds():
    def head(run):
        return work(14 if run.number != 1 else 0, "s", compile_s=30, program=Program(kernels=3))

    finding = one_cell(work(4, "s", program=Program(kernels=2)), head).measure().finding("compile_time")

    assert finding.explanation.changes == (
        "Dynamo: 4.00 → 14.00 s",
        "AOTAutograd: 2.00 → 2.00 s",
        "Inductor: 4.00 → 4.00 s",
        "kernels: 2 → 3",
    )


def test_one_tree_needs_no_timing_where_latency_is_not_judged():
    lab = Lab(overhead(72), cases=[case(**OVERHEAD)]).measure()

    assert (lab.outcome, len(lab.rounds)) == ("pass", 1)


def test_inputs_that_differ_are_reported_on_a_metric_that_the_case_has():
    lab = one_cell(healthy, {"inputs": "float32[4]"}, case={"metrics": ["memory"]}).measure()

    assert lab.notable() == {"encoder backed memory": "no_result"}


@pytest.mark.parametrize(
    ("metric", "field"), [("call_overhead", "call_overhead_us"), ("compile_time", "compile_s"), ("memory", "memory_mb")]
)
def test_an_edited_top_pr_is_added_up_with_its_stack_without_latency(metric, field):
    settings = {"metrics": [metric], "thresholds": {metric: "15%"}}
    lab = one_cell({field: 100}, {field: 110}, {field: 110}, case=settings).measure()
    assert lab.outcome == "pass"
    lower, top = lab.comparison.pairs
    lab.trees["edited"] = {field: 121}
    lab.comparison = lab.comparison.model_copy(update={"pairs": (lower, top.model_copy(update={"head": "edited"}))})

    assert lab.measure().notable(2) == {f"encoder backed {metric}": "real"}
    assert lab.finding(metric, pr=2, scope="stack").change == pytest.approx(0.21)


@pytest.mark.parametrize(
    ("head", "fresh"),
    [
        (healthy, [False] * 2),
        ({"ms": 11}, [False] * 2 + [True] * 4),
        ({"ms": 30}, [False, True]),
        ({"graph_breaks": 1}, [False] + [True] * 5),
        ({"shapes": "partial"}, [False] + [True] * 5),
    ],
)
def test_only_rounds_that_confirm_a_finding_are_fresh(head, fresh):
    assert [order.fresh for order in one_cell(healthy, head).measure().orders] == fresh


def test_a_cell_that_is_only_unclear_gets_fresh_rounds_from_the_fifth():
    def head(run):
        return {"ms": (9.7, 10.7, 10.35, 10.2)[run.number % 4]}

    assert [order.fresh for order in one_cell(healthy, head).measure().orders][:5] == [False] * 4 + [True]
