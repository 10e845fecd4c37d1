"""Runs the workers that look into one case on one tree."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import log

from pydantic import ValidationError

from drperf.perf.diagnose.replies import Found
from drperf.perf.judge.estimate import Estimate, estimate
from drperf.perf.judge.noise import DEFAULT_DF
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.measure.worker_client import WorkerClient
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Noise
from drperf.perf.model.evidence import Fault, RoundSpec, Sample, Variant, WorkerSpec
from drperf.perf.model.metrics import COSTS
from drperf.perf.model.turns import latencies

UNCHANGED = Variant()
_TIMED_ROUNDS = 2


class WorkerFailed(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class OutOfTime(Exception):
    """The budget has ended, so no further worker starts."""


class Inspector:
    def __init__(self, runner: RoundRunner, case: Case, tree: str, deadline: float, say: Callable[[str], None]) -> None:
        """`deadline` is on the clock of `time.monotonic`."""
        self.case, self.tree, self.runner = case, tree, runner
        self._deadline, self._say = deadline, say

    def say(self, text: str) -> None:
        self._say(f"{self.case.name}: {text}")

    @contextmanager
    def worker(
        self, mode: Mode, variant: Variant = UNCHANGED, is_cold: bool = False, files_to: str | None = None
    ) -> Iterator[WorkerClient]:
        """Yield a started worker. Ask it through `ask`."""
        self._require_time()
        spec = WorkerSpec(tree=self.tree, mode=mode, variant=variant, diagnoses=True, files_to=files_to)
        with self.runner.worker(RoundSpec(case=self.case, workers=(spec,), cold=is_cold)) as worker:
            yield worker

    def samples(self, specs: Sequence[tuple[Mode, Variant]]) -> tuple[Sample, ...]:
        """Take one round of these modes and variants, which are not proved at other sizes."""
        self._require_time()
        workers = tuple(
            WorkerSpec(tree=self.tree, mode=mode, variant=variant, thorough=False) for mode, variant in specs
        )
        return self.runner.take(RoundSpec(case=self.case, workers=workers)).samples

    def ratios(self, specs: Sequence[tuple[Mode, Variant]]) -> list[Estimate | None]:
        """The latency of each of the other programs over the first's, from paired rounds. None where one fails."""
        rounds = [latencies({at: s.turns_ms for at, s in enumerate(self.samples(specs))}) for _ in range(_TIMED_ROUNDS)]
        prior = Noise(sd=COSTS["latency"].noise, df=DEFAULT_DF)
        values = ([log(ms[at] / ms[0]) for ms in rounds if {0, at} <= ms.keys()] for at in range(1, len(specs)))
        return [estimate(each, prior) if each else None for each in values]

    def _require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime


def ask(worker: WorkerClient, step: str, **arguments: object) -> Found:
    """Build the case if that is still to do, and run a step. Raises `WorkerFailed` if either fails."""
    worker.build()
    found = worker.diagnose(step, **arguments)
    if fault := worker.sample(()).fault:
        raise WorkerFailed(fault)
    try:
        return Found.model_validate(found)
    except ValidationError:
        raise WorkerFailed(Fault(cause="process", message="The worker's reply was not valid")) from None
