"""Calibrations of simulated machines, through the real loop and judge."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from rich.console import Console

from drperf.bot.report.calibration import print_calibration
from drperf.perf.calibrate.calibration import Calibration
from drperf.perf.calibrate.calibrator import Calibrator, Workbench
from drperf.perf.calibrate.steadying import Host, Load
from drperf.perf.calibrate.trials import Trials
from drperf.perf.measure.device_kind import CPU, DeviceSlot
from drperf.perf.measure.nvidia import NVIDIA
from drperf.perf.measure.round_runner import _TIMED_ONE_BY_ONE
from drperf.perf.model.evidence import Fault, Program
from tests.perf.judge.lab import WRONG, Lab, case, fails
from tests.perf.measure.cards import card

PINNED = {"shapes": "specialized", "shapes_fault": Fault(cause="specialized", message="batch is pinned to 8")}
HONEST = {"base": {}, "nothing": {}, "wrong_output": WRONG, "pinned_size": PINNED, "slowdown": {"ms": 10.5}}
ROUND_S = 10


def dynamic(name, **fields):
    return case(name, **{"dynamic": {"batch": {}}, **fields})


@pytest.fixture
def calibrate(tmp_path):
    """Calibrates a machine on which each tree gives the samples of `HONEST`, but for `everywhere` and `trees`."""

    def run(own=(), noise=0.003, everywhere=lambda _: {}, device=CPU, slots=(), seen=None, rounds=None, **trees):
        lab = Lab(noise=noise)
        lab.trees = {name: lambda run, own=own: own | everywhere(run) for name, own in (HONEST | trees).items()}

        def take(spec):
            if len(lab.orders) == rounds:
                raise KeyboardInterrupt
            return lab._take(spec).model_copy(update={"seconds": ROUND_S, "environment": seen or {}})

        def bench(cases):
            return Workbench(Trials(cases, "lab"), lambda: nullcontext(SimpleNamespace(take=take, concurrency=1)))

        host = Host([0], Load(0), tmp_path)
        calibrator = Calibrator(bench([dynamic("small")]), bench(own) if own else None, device, slots, host)
        try:
            calibrator.run(tmp_path, 1e9, lambda *_: None)
        except KeyboardInterrupt:
            return calibrator.result("it was interrupted")
        return calibrator.result()

    return run


def not_right(found):
    return {
        (each.case, each.mode, each.plant): each.skipped_for or each.grade
        for each in found.answers
        if each.grade != "right"
    }


def printed(found):
    console = Console(width=500)
    with console.capture() as capture:
        print_calibration(console, found, has_own_cases=True)
    return capture.get()


def test_a_quiet_machine_gets_every_verdict_right_and_a_push_costs_the_screening_rounds(calibrate):
    found = calibrate([dynamic("encoder"), dynamic("decoder")])

    assert (found.outcome, len(found.answers), not_right(found)) == ("right", 3 * 2 * 4, {})
    assert (found.push.cases, found.push.unchanged_s, found.push.slowdown_s) == (2, 2 * 2 * ROUND_S, 9 * ROUND_S)
    assert [cell.noise for cell in found.cells] == pytest.approx([0.003] * 6, rel=0.6)
    assert all(0.03 < cell.detectable <= cell.detectable_soon < 0.035 for cell in found.cells)
    assert Calibration.model_validate_json(found.model_dump_json()) == found
    assert "gave the right verdicts · 24 of 24 right\n" in printed(found)
    assert "About 40 s for your 2 cases, if nothing got slower. A case with the slowdown took 2 min." in printed(found)


@pytest.mark.parametrize(
    ("plant", "samples", "said"),
    [
        ("nothing", {"ms": 11}, "Wrong: the trial with no change got `real` for latency"),
        ("nothing", {"ms": 9}, "Wrong: the trial with no change got `improved` for latency"),
        ("slowdown", {}, "Wrong: a 5.0% slowdown got `unchanged` for latency"),
        ("wrong_output", {}, "Wrong: a wrong output got `unchanged` for accuracy"),
        ("pinned_size", {}, "Wrong: a pinned size got `unchanged` for dynamic shapes"),
    ],
)
def test_a_false_alarm_or_a_miss_is_wrong(calibrate, plant, samples, said):
    found = calibrate(**{plant: samples})

    assert found.outcome == "wrong"
    assert not_right(found) == {("small", "backed", plant): "wrong", ("small", "unbacked", plant): "wrong"}
    assert said in printed(found)


@pytest.mark.parametrize(("cause", "outcome"), [("data_dependent", "right"), ("load", "undecided")])
def test_an_error_counts_for_a_pinned_size_only_if_it_is_about_the_size(calibrate, cause, outcome):
    assert calibrate(pinned_size=fails(cause=cause)).outcome == outcome


def test_a_machine_too_noisy_to_tell_is_undecided_and_says_what_it_could_detect(calibrate):
    found = calibrate(noise=0.2)

    assert found.outcome == "undecided"
    assert {plant for _, _, plant in not_right(found)} == {"nothing", "slowdown"}
    assert all(0.1 < cell.detectable < cell.detectable_soon for cell in found.cells)


def test_a_change_is_planted_only_where_it_can_show(calibrate):
    own = [
        dynamic("modes", modes=["static", "eager"]),
        dynamic("unproved", modes=["backed"]),
        dynamic("unchecked", modes=["backed"], metrics=[]),
        dynamic("broken", modes=["backed"]),
    ]
    states = {"unproved": PINNED, "unchecked": {"accurate": None}, "broken": fails()}
    found = calibrate(own, everywhere=lambda run: states.get(run.case, {}))

    assert not_right(found) == {
        ("modes", "static", "pinned_size"): "not_dynamic",
        ("modes", "eager", "pinned_size"): "not_compiled",
        ("modes", "eager", "wrong_output"): "not_compiled",
        ("unproved", "backed", "pinned_size"): "not_proved",
        ("unchecked", "backed", "wrong_output"): "not_checked",
        ("unchecked", "backed", "slowdown"): "not_timed",
        ("broken", "backed", "nothing"): "undecided",
        **{("broken", "backed", plant): "does_not_run" for plant in ("wrong_output", "pinned_size", "slowdown")},
    }
    assert "No pinned size was planted, as its mode is not proved unchanged (unproved backed)." in printed(found)


def test_a_wide_threshold_gets_a_slowdown_that_the_judge_promises_to_block(calibrate):
    found = calibrate([dynamic("loose", thresholds={"latency": 0.06})], slowdown={"ms": 11})

    assert {each.case: each.planted for each in found.answers if each.planted} == {"small": 0.05, "loose": 0.1}


@pytest.mark.parametrize("rounds", [0, 1, 5])
def test_an_interrupted_calibration_is_undecided_about_all_that_it_did_not_reach(calibrate, rounds):
    found = calibrate([dynamic("encoder")], rounds=rounds)

    assert (found.outcome, found.rounds, found.push, len(found.answers)) == ("undecided", rounds, None, 2 * 2 * 4)
    assert {each.grade for each in found.answers if each.case == "encoder"} == {"undecided"}
    assert "· it was interrupted" in printed(found)


def test_a_noisy_change_of_nothing_leaves_half_the_budget_to_the_rest(tmp_path):
    lab = Lab(noise=0.04)
    lab.trees = HONEST
    trials = Trials([dynamic("encoder")], "lab", clock=lambda: len(lab.orders))
    trials.run(lab._take, tmp_path, budget=12)

    assert [len(trials.trial(plant).rounds) for plant in list(HONEST)[1:]] == [6, 2, 2, 2]


WORKS = {"device_ms": 9.8, "program": Program(cudagraph_skips=0)}
CLOCK = {"clock": "1980 to 1980 MHz"}


@pytest.mark.parametrize(
    ("samples", "seen", "outcome", "said"),
    [
        ({}, CLOCK, "right", "Several workers, works: 4 took turns while all were on the card."),
        ({}, CLOCK, "right", "Monitor, works: NVML read a clock of 1980 to 1980 MHz."),
        ({}, {}, "right", "Monitor, unavailable: NVML gave no reading"),
        ({"device_ms": None}, CLOCK, "wrong", "Events, failed: a worker gave no device time."),
        ({"device_ms": 0.01}, CLOCK, "wrong", "one of the two clocks is wrong"),
        ({"program": Program(cudagraph_skips=1)}, CLOCK, "right", "CUDA graphs, unavailable: torch skipped them"),
        ({"program": None}, CLOCK, "right", "does not say whether a graph was replayed"),
        (WRONG, CLOCK, "wrong", "CUDA graphs, failed: in backed mode, logits is off by 0.31"),
        ({"notes": [_TIMED_ONE_BY_ONE]}, CLOCK, "right", "Several workers, unavailable: they did not fit"),
    ],
)
def test_on_a_gpu_each_part_of_the_path_says_how_it_went(calibrate, samples, seen, outcome, said):
    slots = [DeviceSlot("GPU-0", monitor=card)]
    found = calibrate(device=NVIDIA, slots=slots, seen=seen, everywhere=lambda _: WORKS | samples)

    assert (found.outcome, len(found.gpu), found.advice) == (outcome, 4, ())
    assert said in printed(found)


def test_a_gpus_advice_comes_from_its_set_up_and_its_rounds(calibrate):
    slots = [DeviceSlot("GPU-0", monitor=lambda: card(persistence=0, mode=3))]
    seen = {"clock": "1400 to 1980 MHz", "disturbed": "another process was using the GPU"}
    found = calibrate(
        device=NVIDIA, slots=slots, seen=seen, everywhere=lambda _: WORKS | {"notes": [_TIMED_ONE_BY_ONE]}
    )

    assert [each.code for each in found.advice] == ["gpu_disturbed", "gpu_clock", "exclusive", "persistence"]
    assert "from 1400 to 1980 MHz. Lock it at one that it can hold under load.\n    sudo nvidia-smi" in printed(found)
