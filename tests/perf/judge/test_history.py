import pytest

from drperf.perf.judge.history import history_of
from tests.perf.judge.lab import CRASH, case, fails, healthy, one_cell

CASE = case(modes=["backed"])
CELL = CASE.cell("backed", "lab")


def pushes(count, old=healthy, new=healthy, noise=0.003):
    """The rounds of that many pushes to trunk, each between two trees of its own."""
    rounds = []
    for push in range(count):
        for taken in one_cell(old, new, noise=noise, seed=push).measure(at_least=4, at_most=4).rounds:
            samples = [s.model_copy(update={"tree": f"{noise}-{push}-{s.tree}"}) for s in taken.samples]
            rounds.append(type(taken)(id=taken.id, case=taken.case, runner="lab", samples=samples))
    return rounds


def test_noise_is_learnt_apart_from_trunks_real_changes():
    history = history_of([CASE], "lab", pushes(5, new={"ms": 13}, noise=0.01))[CELL]

    assert history.noise["latency"].sd == pytest.approx(0.01, rel=0.4)
    assert (history.noise["latency"].df, history.runs, history.unstable) == (15, 40, {})
    assert history_of([CASE], "h100", pushes(1)) == {}


def test_a_quiet_history_clears_a_cell_in_one_round_and_still_catches_a_slowdown():
    history = history_of([CASE], "lab", pushes(5))

    assert len(one_cell(healthy, healthy, history=history).measure().rounds) == 1
    assert one_cell(healthy, {"ms": 10.5}, history=history).measure().outcome == "blocked"


def test_a_noisier_history_asks_for_more_rounds():
    history = history_of([CASE], "lab", pushes(5, noise=0.035))

    assert len(one_cell(healthy, healthy, history=history).measure().rounds) > 2


def test_history_quarantines_a_noisy_cell_and_clears_it_when_it_calms():
    wild = pushes(5, noise=0.08)

    assert set(history_of([CASE], "lab", wild)[CELL].unstable) == {"latency"}
    assert history_of([CASE], "lab", wild + pushes(5))[CELL].unstable == {}


def test_flakes_quarantine_a_cell_and_a_breakage_does_not():
    flaky = history_of([CASE], "lab", pushes(3, new=lambda run: CRASH if run.number == 1 else {}))[CELL]
    broken_then_fixed = history_of([CASE], "lab", pushes(1, old=fails()))[CELL]

    assert (flaky.failures, set(flaky.unstable)) == ({"crash: killed by SIGSEGV": 3}, {"status"})
    assert (broken_then_fixed.failures, broken_then_fixed.unstable) == ({}, {})
