"""A suspect gets the rounds that it needs, and noise excuses it only where the base has that noise too."""

import math
from statistics import NormalDist

import pytest

from drperf.perf.judge import judge
from drperf.perf.judge.compact import compact
from drperf.perf.judge.sequential import MAX_ROUNDS
from drperf.perf.model.comparison import History, Noise
from tests.perf.judge.lab import Lab, case, healthy, one_cell

LATENCY = "encoder backed latency"
CELL = case().cell("backed", "lab")
# Sixteen even quantiles of a normal distribution, in an order where any stretch has a mean near zero.
SPREAD = [NormalDist().inv_cdf((k + 0.5) / 16) for k in (14, 1, 9, 6, 3, 12, 15, 0, 5, 10, 13, 2, 7, 8, 4, 11)]


def varying(sd, ms=10, step=1):
    """A tree whose processes vary by `sd`, with no luck in it."""
    return lambda run: {"ms": ms * math.exp(sd * SPREAD[step * run.number % len(SPREAD)])}


def twins(lab):
    return [len(order.workers) - len({(seat.tree, seat.mode) for seat in order.workers}) for order in lab.orders]


def test_five_percent_is_confirmed_where_a_process_varies_by_three():
    lab = one_cell(varying(0.03, step=3), varying(0.03, 10.5), cells=40).measure()

    assert lab.notable() == {LATENCY: "real"}
    assert 20 < len(lab.rounds) < MAX_ROUNDS
    assert not any(twins(lab))


def test_an_interval_wholly_past_the_threshold_never_passes():
    lab = one_cell(healthy, varying(0.11, 10.62), cells=40).measure()

    finding = lab.finding("latency")
    assert (finding.verdict, finding.rounds) == ("no_result", MAX_ROUNDS)
    assert finding.interval[0] > 0.03


@pytest.mark.parametrize("modes", [["backed"], ["backed", "unbacked"]])
def test_noise_that_the_base_has_too_is_unstable_once_no_round_could_confirm_anything(modes):
    lab = Lab(varying(0.2, step=3), varying(0.2), cases=[case(modes=modes)]).measure()

    assert (lab.outcome, lab.finding("latency").verdict) == ("pass", "unstable")
    assert len(lab.rounds) < MAX_ROUNDS / 2
    assert not any(twins(lab)[:9]) and any(twins(lab))


def test_an_erratic_head_with_one_mode_is_not_excused_by_the_machines_drift():
    lab = one_cell(healthy, varying(0.2)).measure()

    assert lab.notable() == {LATENCY: "no_result"}
    assert "the base is steady" in lab.finding("latency").reason


def test_a_twin_survives_compacting_and_is_no_round_of_the_base():
    lab = one_cell(varying(0.2, step=3), varying(0.2)).measure()

    again = judge(lab.comparison, [compact(taken) for taken in lab.rounds])

    assert [(f.verdict, f.reason) for f in again.findings] == [(f.verdict, f.reason) for f in lab.judgement.findings]
    assert [cell.rounds for cell in lab.judgement.cells] == [len(lab.rounds)] * 2


def test_trunks_history_spares_no_suspect_its_rounds():
    history = {CELL: History(noise={"latency": Noise(sd=0.05, df=15)}, unstable={"latency": "it varies"})}

    slower = one_cell(varying(0.05, step=3), varying(0.05, 10.8), history=history).measure()
    wild = one_cell(varying(0.2, step=7), varying(0.25), history=history).measure().finding("latency")

    assert slower.notable() == {LATENCY: "real"}
    assert (wild.verdict, wild.reason.rpartition("; ")[2]) == ("unstable", "quarantined: it varies")


def test_the_end_of_the_budget_lowers_no_bar():
    history = {CELL: History(noise={"latency": Noise(sd=0.03, df=15)})}

    assert one_cell(healthy, healthy, history=history).measure(rounds=3).notable() == {LATENCY: "no_result"}
    assert one_cell(healthy, healthy, history=history).measure().outcome == "pass"


def test_six_unlucky_rounds_of_a_cell_with_two_close_levels_do_not_block():
    def head(run):
        return {"ms": 10.5} if run.number < 6 else {}

    def base(run):
        return {"ms": 10.5} if run.number >= 6 and run.number % 2 else {}

    assert one_cell(base, head).measure().outcome == "pass"


def test_a_stack_that_looks_faster_in_two_noisy_rounds_is_still_added_up():
    def merge_base(run):
        return {"ms": (11.5, 9.8)[run.number]} if run.number < 2 else {}

    lab = one_cell(merge_base, {"ms": 10.24}, {"ms": 10.5}).measure()

    assert lab.finding("latency", pr=2, scope="stack").verdict == "real"


def test_a_noisy_slowdown_that_is_divided_out_leaves_a_result_above_it():
    lab = one_cell(varying(0.03, step=3), varying(0.03, 12), varying(0.03, 12, step=5), cells=40).measure()

    assert {f.verdict for f in lab.judgement.of_pair(1) if f.metric == "latency"} == {"unchanged", "inherited"}
