"""Calibrates a machine: the trials of the small model and of the user's cases, then what they add up to."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from drperf.perf.calibrate.answers import answers_of
from drperf.perf.calibrate.calibration import Calibration, GpuCheck, GradedVerdict, Overall, Plant
from drperf.perf.calibrate.figures import noise_of, push_cost
from drperf.perf.calibrate.gpu_checks import gpu_checks, graphs_round
from drperf.perf.calibrate.steadying import Host, gpu_advice
from drperf.perf.calibrate.trials import PLANTS, Trials
from drperf.perf.measure.device_kind import DeviceKind, DeviceSlot, GpuKind
from drperf.perf.model.evidence import Round, RoundSpec

# Of the budget, where the user's own cases follow.
_SMALL_MODELS_SHARE = 1 / 3


class RoundTaker(Protocol):
    concurrency: int

    def take(self, round_spec: RoundSpec) -> Round: ...


@dataclass(frozen=True)
class Workbench:
    """Some cases of one tree. `runner` gives a runner to which every tree's name means that tree."""

    trials: Trials
    runner: Callable[[], AbstractContextManager[RoundTaker]]


class Calibrator:
    """`result` may be asked for after `run` was interrupted. It then covers the rounds that had ended."""

    def __init__(
        self, small: Workbench, own: Workbench | None, device: DeviceKind, slots: Sequence[DeviceSlot], host: Host
    ) -> None:
        self._small, self._own, self._device, self._slots, self._host = small, own, device, slots, host
        self._graphs: Round | None = None

    def run(self, folder: Path, budget: float, on_round: Callable[[Plant | None, RoundSpec], None]) -> None:
        """Takes all rounds, with the planted files in `folder`. `on_round` gets no plant for the round of graphs."""
        small, own, deadline = self._small, self._own, time.monotonic() + budget
        with small.runner() as runner:
            if isinstance(self._device, GpuKind):
                on_round(None, spec := graphs_round(small.trials.cases[0]))
                self._graphs = runner.take(spec)
            share = (deadline - time.monotonic()) * (_SMALL_MODELS_SHARE if own else 1)
            small.trials.run(runner.take, folder, share, runner.concurrency, on_round)
        if own:
            with own.runner() as runner:
                own.trials.run(runner.take, folder, deadline - time.monotonic(), runner.concurrency, on_round)

    def result(self, stopped: str | None = None) -> Calibration:
        every = [bench.trials for bench in (self._small, self._own) if bench]
        rounds = [taken for trials in every for taken in trials.rounds]
        answers = [answer for trials in every for plant in PLANTS for answer in answers_of(trials.trial(plant))]
        checks, advice = list[GpuCheck](), list(self._host.advice(self._slots))
        if isinstance(device := self._device, GpuKind):
            checks = gpu_checks(device, self._small.trials.rounds, self._graphs)
            advice = [*gpu_advice(self._slots, rounds, device.vendor or ""), *advice]
        return Calibration(
            outcome=_overall(answers, checks),
            stopped=stopped,
            answers=tuple(answers),
            cells=tuple(cell for trials in every for cell in noise_of(trials)),
            push=push_cost(every[-1]),
            gpu=tuple(checks),
            advice=tuple(advice),
            environment=next((taken.environment for taken in reversed(rounds) if taken.latency_ms), device.record),
            rounds=len(rounds) + bool(self._graphs),
        )


def _overall(answers: Sequence[GradedVerdict], checks: Sequence[GpuCheck]) -> Overall:
    found = {*(answer.grade for answer in answers), *(check.result for check in checks)}
    if found & {"wrong", "failed"}:
        return "wrong"
    return "undecided" if found & {"undecided", "not_run"} or "right" not in found else "right"
