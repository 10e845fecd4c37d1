import math

import pytest

from drperf.perf.judge import judge
from drperf.perf.judge.compact import compact
from drperf.perf.model.comparison import Quarantine, Waiver
from drperf.perf.model.evidence import Program
from tests.perf.judge.lab import Lab, case, healthy, one_cell, only

LATENCY = "encoder backed latency"


def by_mode(backed, unbacked):
    return lambda run: {"ms": backed if run.mode == "backed" else unbacked}


def noisy(sd, ms=10):
    return lambda run: {"ms": ms * math.exp(run.rng.gauss(0, sd))}


def test_an_unchanged_case_is_cleared_in_two_rounds_with_a_finding_for_every_metric():
    lab = Lab(healthy, healthy).measure()

    assert (lab.outcome, lab.notable(), len(lab.rounds)) == ("pass", {}, 2)
    metrics = {finding.metric for finding in lab.judgement.findings}
    assert metrics == {"status", "shapes", "accuracy", "graph_breaks", "latency", "gap", "compile_time", "memory"}
    low, high = lab.finding("latency").interval
    assert low < 0 < high


def test_rounds_after_screening_go_to_the_suspect_alone():
    lab = Lab(healthy, only({"ms": 11}, "encoder", "backed"), cases=[case(), case("decoder")]).measure()

    finding = lab.finding("latency")
    assert {key for key, verdict in lab.notable().items() if verdict == "real"} == {LATENCY}
    assert finding.new / finding.old - 1 == pytest.approx(finding.change) == pytest.approx(0.1, abs=0.01)
    assert lab.runs["t1", "encoder", "backed"] == 6
    assert lab.runs["t1", "encoder", "unbacked"] == lab.runs["t1", "decoder", "backed"] == 2
    assert [all(seat.thorough for seat in order.workers) for order in lab.orders[:4]] == [True, True, False, False]


def test_a_gap_that_both_sides_have_is_shown_and_unchanged():
    lab = Lab(by_mode(10, 10.7), by_mode(10, 10.7)).measure()

    assert lab.notable() == {}
    assert [gap.change for gap in lab.judgement.gaps] == pytest.approx([0.07, 0.07], abs=0.01)


def test_two_small_moves_in_opposite_directions_are_real_on_the_gap():
    assert Lab(healthy, by_mode(9.8, 10.2)).measure().notable() == {"encoder unbacked gap": "real"}


def test_a_gap_that_widens_because_backed_got_faster_does_not_block():
    lab = Lab(healthy, by_mode(9, 10)).measure()

    assert (lab.notable(), lab.outcome) == ({LATENCY: "improved"}, "pass")
    assert lab.finding("gap", "unbacked").change == pytest.approx(0.11, abs=0.01)


def test_max_gap_blocks_the_pr_that_crosses_it_and_no_other():
    def verdict(old, new):
        lab = Lab(by_mode(10, old), by_mode(10, new), cases=[case(max_gap="5%")]).measure()
        return lab.finding("gap", "unbacked").verdict

    assert [verdict(10.4, 10.62), verdict(10.1, 10.32), verdict(10.7, 10.7)] == ["real", "unchanged", "unchanged"]


@pytest.mark.parametrize("seed", range(20))
def test_two_close_levels_are_unchanged(seed):
    def tree(run):
        return {"ms": run.rng.choice([101, 103])}

    assert Lab(tree, tree, seed=seed).measure().notable() == {}


def test_two_distant_levels_never_block():
    def tree(run):
        return {"ms": run.rng.choice([3.0, 3.4])}

    assert {one_cell(tree, tree, seed=seed).measure().outcome for seed in range(40)} == {"pass"}


def test_a_different_outlier_in_each_round_blocks_nothing():
    def head(run):
        return {"ms": 14} if run.case == f"model{run.number}" else {}

    lab = Lab(healthy, head, cases=[case(f"model{index}") for index in range(3)]).measure(at_least=3)

    assert (lab.outcome, lab.notable()) == ("pass", {})


@pytest.mark.parametrize(("ms", "verdict"), [(20, "real"), (10.7, "unstable")])
def test_quarantine_excuses_a_change_only_within_the_noise(ms, verdict):
    quarantine = [Quarantine(case="encoder", mode="backed", metric="latency", reason="5% noise")]

    lab = one_cell(noisy(0.005), noisy(0.005, ms), quarantine=quarantine).measure()

    assert lab.notable() == {LATENCY: verdict}


def test_twice_as_slow_is_real_in_noise_of_five_percent():
    quarantine = [Quarantine(case="encoder", reason="5% noise")]

    assert one_cell(noisy(0.05), noisy(0.05, 20), quarantine=quarantine).measure().notable() == {LATENCY: "real"}


def test_a_pr_that_makes_a_cell_erratic_is_not_excused_by_that_noise():
    def head(run):
        return {"ms": 13 if run.number % 2 else 9} if run.mode == "backed" else {}

    lab = Lab(healthy, head).measure()

    assert lab.finding("latency").verdict == "no_result"


@pytest.mark.parametrize("ms", [0, -1, math.nan, math.inf])
def test_an_impossible_timing_is_no_result_for_that_cell(ms):
    lab = Lab(healthy, only({"ms": ms}, mode="backed")).measure()

    assert (lab.notable(), lab.outcome) == ({LATENCY: "no_result"}, "no_result")


def test_when_the_budget_ends_a_gross_slowdown_is_real_and_the_unmeasured_has_no_result():
    assert one_cell(healthy, {"ms": 19.9}).measure(rounds=2).notable() == {LATENCY: "real"}
    assert one_cell(healthy, {"ms": 11}).measure(rounds=3).notable() == {LATENCY: "no_result"}

    lab = Lab(healthy, healthy, cases=[case(modes=["backed"]), case("decoder", modes=["backed"])]).measure(rounds=1)
    assert lab.notable() == {LATENCY: "no_result", "decoder backed status": "no_result"}
    assert "the budget ended" in lab.finding("status", case="decoder").reason


def test_a_head_over_twice_as_slow_is_settled_in_two_rounds():
    lab = Lab(healthy, by_mode(10, 25)).measure()

    assert lab.notable() == {"encoder unbacked latency": "real", "encoder unbacked gap": "real"}
    assert len(lab.rounds) == 2


def test_compile_time_is_confirmed_with_cold_compiles():
    lab = one_cell(healthy, {"compile_s": 30}).measure()

    assert lab.notable() == {"encoder backed compile_time": "real"}
    assert lab.finding("compile_time").rounds == sum(taken.cold for taken in lab.rounds) >= 3


def test_memory_blocks_only_when_the_megabytes_matter():
    assert one_cell(healthy, {"memory_mb": 600}).measure().notable() == {"encoder backed memory": "real"}
    assert one_cell({"memory_mb": 2}, {"memory_mb": 4}).measure().notable() == {}


def test_a_real_finding_says_what_changed_in_the_program():
    old = Program(kernels=2, extern_calls={"mm": 1}, index_bits=32, code="a\nb\n", operators_us={"mm": 90, "add": 10})
    new = Program(kernels=3, extern_calls={"mm": 2}, index_bits=32, code="a\nc\n", operators_us={"mm": 110, "add": 10})

    why = one_cell({"program": old}, {"program": new, "ms": 12}).measure().finding("latency").explanation
    same = one_cell({"program": old}, {"program": old, "ms": 12}).measure().finding("latency").explanation

    assert why.changes == ("kernels: 2 → 3", "calls of mm: 1 → 2")
    (moved,) = why.moved
    assert (moved.kernels, moved.old_us, moved.new_us) == (
        ("mm",),
        pytest.approx(9000, rel=0.05),
        pytest.approx(11000, rel=0.05),
    )
    assert why.diff.splitlines() == ["@@", " a", "-b", "+c"]
    assert (why.identical, same.identical, same.diff) == (False, True, None)


@pytest.mark.parametrize(("ms", "verdict"), [(10.7, "waived"), (12, "real")])
def test_a_waiver_lapses_when_the_slowdown_outgrows_it(ms, verdict):
    waiver = Waiver(by="maintainer", reason="expected", case="encoder", mode="backed", metric="latency", size=0.06)

    assert one_cell(healthy, {"ms": ms}, pairs={1: {"waivers": [waiver]}}).measure().notable() == {LATENCY: verdict}


@pytest.mark.parametrize(("tree", "outcome"), [("t1", "pass"), ("an earlier push", "no_result")])
def test_waiving_everything_covers_no_result_on_one_tree(tree, outcome):
    waivers = [Waiver(by="maintainer", reason="runners are down", head_tree=tree)]

    assert Lab(healthy, healthy, pairs={1: {"waivers": waivers}}).measure(rounds=0).outcome == outcome


def test_compact_rounds_and_doubled_rounds_give_the_same_findings():
    lab = Lab(healthy, by_mode(10, 11)).measure()

    for rounds in ([compact(taken) for taken in lab.rounds], lab.rounds * 2):
        again = judge(lab.comparison, rounds).findings
        assert [(f.verdict, f.reason) for f in again] == [(f.verdict, f.reason) for f in lab.judgement.findings]


def test_rounds_of_another_runner_class_are_not_evidence():
    lab = Lab(healthy, healthy).measure()

    assert judge(lab.comparison.model_copy(update={"runner": "h100"}), lab.rounds).outcome == "pending"


def test_one_impossible_timing_is_outweighed_by_later_rounds():
    lab = one_cell(healthy, lambda run: {"ms": 0} if run.number == 0 else {})

    assert lab.measure().outcome == "no_result"
    assert lab.measure(at_least=3).outcome == "pass"
