"""Drives one worker through the protocol's steps, and gathers its replies into a sample."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from drperf.perf.measure.device import free_memory_mb
from drperf.perf.measure.process import WorkerLost, WorkerProcess
from drperf.perf.measure.requests import with_dynamic_traffic
from drperf.perf.measure.turns import LoopPlan, TurnPlan
from drperf.perf.model.case import Case, Device
from drperf.perf.model.evidence import Fault, Loop, Sample, ShapeTiming, Trial, WorkerSpec
from drperf.perf.model.traffic import Request
from drperf.perf.value import Value

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")]

_START_S = 900
_HEADROOM = 1.5
_COORDINATOR_FIELDS = {
    "tree",
    "mode",
    "is_timed",
    "turns_ms",
    "ready_s",
    "sweep",
    "trials",
    "lines_absent",
    "loop_planned",
    "benchmarks_ms",
    "warm_start_s",
}


class Footprint(Value):
    host_mb: Positive
    gpu_mb: Positive | None = None
    gpu_free_mb: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0

    def capacity(self) -> int:
        """How many such workers fit at once, this one included."""
        others = free_memory_mb() / (_HEADROOM * self.host_mb)
        if self.gpu_mb:
            others = min(others, self.gpu_free_mb / (_HEADROOM * self.gpu_mb))
        return 1 + int(others)


class WorkerReply(Value):
    sample: dict[str, Any]
    environment: dict[str, Annotated[str, Field(max_length=200)]] = Field(default_factory=dict, max_length=20)
    footprint: Footprint | None = None
    call_s: Positive | None = None
    turn_ms: tuple[Positive, ...] = ()
    shape: ShapeTiming | None = None
    trial: Trial | None = None
    found: dict[str, Any] = Field(default_factory=dict)
    rejected: dict[str, int] | None = None
    variables: dict[Variable, Annotated[str, Field(pattern=r"^[^\x00]*$")]] = Field(
        default_factory=dict, max_length=100
    )
    work_s: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0


class WorkerStep(NamedTuple):
    """The start and end of one request, and the seconds of it that were spent in the case's own code."""

    started: float
    ended: float
    work_s: float


class WorkerClient:
    """The coordinator's side of one worker. After a failure the sample holds the fault, and later steps do nothing."""

    def __init__(
        self,
        spec: WorkerSpec,
        case: Case,
        device: Device,
        launch: Callable[[Mapping[str, str]], WorkerProcess],
        toolchains: Path,
        rejected: Sequence[Mapping[str, int]] = (),
        requests: Sequence[Request] = (),
    ) -> None:
        """`launch` takes the case's variables for torch. `rejected` are sizes that broke an earlier CUDA context."""
        self.spec, self._toolchains = spec, toolchains
        self.steps: list[WorkerStep] = []
        self.poisoned_by: dict[str, int] | None = None
        self._rejected = list(rejected)
        self.environment: dict[str, str] = {}
        self.footprint: Footprint | None = None
        self.call_s = 0.0
        self.case, self.recorded = case, dict[str, Any]()
        self.requests = requests
        self._case, self._device, self._launch = (
            spec.variant.applied_to(with_dynamic_traffic(case, requests)),
            device,
            launch,
        )
        self._sample = Sample(tree=spec.tree, mode=spec.mode, is_timed=spec.timed)
        self._turns: list[tuple[float, ...]] = []
        self._limit = min(case.timeout, spec.timeout or case.timeout)
        self.ready_s = 0.0
        self._process: WorkerProcess | None = None
        self._launching = threading.Lock()
        self._is_stopped = False
        self._done: set[str] = set()
        self._variables: dict[str, str] = {}

    @property
    def is_ok(self) -> bool:
        return self._sample.status == "ok"

    def sample(self, notes: tuple[str, ...]) -> Sample:
        turns = tuple(self._turns) if self.is_ok else ()
        notes = (*self._sample.notes, *notes)
        return self._sample.model_copy(update={"turns_ms": turns, "ready_s": self.ready_s, "notes": notes})

    def limit_timeout_by(self, peer: Sample) -> None:
        """Shortens the timeout, given how long an equally cold worker took to get ready. Thread-safe."""
        if peer.mode == self.spec.mode and peer.patience_s:
            self._limit = min(self._limit, peer.patience_s)

    def start(self) -> None:
        with self._launching:
            if self._is_stopped or self._process or not self.is_ok:
                return
            try:
                self._process = self._launch(self._variables)
            except WorkerLost as lost:
                self._fail(lost)
        reply = self._ask(
            "start",
            lambda: _START_S,
            f"The worker did not start within {_START_S} s",
            case=self._case.model_dump(mode="json"),
            mode=self.spec.mode,
            device=self._device,
            thorough=self.spec.thorough,
            compiler="none" if self.spec.mode == "eager" else compiler_of(self._case),
            toolchains=str(self._toolchains),
            rejected=self._rejected,
            variables=self._variables,
            edits=self.spec.variant.edits,
            records=self.spec.records,
            requests=self.requests,
            flipped=self.spec.variant.flipped,
            diagnosis={"folder": self.spec.files_to} if self.spec.diagnoses else None,
        )
        if reply:
            self.environment = reply.environment

    def build(self) -> None:
        self.start()
        reply = self._ask_once("build", "Building the case and running it in eager")
        if reply and reply.variables and not self._variables:
            self._restart(reply.variables)
        elif reply:
            self.footprint = reply.footprint
            self.environment |= reply.environment

    def prepare(self) -> None:
        self.build()
        if reply := self._ask_once("prepare", "Compiling and checking the case"):
            self.call_s = reply.call_s or 0.0

    def record(self) -> None:
        """Asks a worker that `records` for its record. The caller validates that."""
        reply = self._ask("record", lambda: self._limit + 20 * self.call_s, "Recording the case did not end")
        self.recorded = reply.found if reply else {}

    def turn(self, plan: TurnPlan, cores: list[int]) -> None:
        expected = self.call_s * (plan.discard + plan.values * plan.repeat)
        seconds = min(self._limit, 60) + 20 * expected
        counts = {"discard": plan.discard, "values": plan.values, "repeat": plan.repeat}
        reply = self._ask("turn", lambda: seconds, "A timed call did not return", cores=cores, **counts)
        if reply and len(reply.turn_ms) == plan.values:
            self._turns.append(reply.turn_ms)
        elif reply and self._process:
            self._fail(self._process.lost("crash", "The worker's reply was not valid"))

    def finish(self) -> None:
        self._ask("finish", lambda: self._limit + 20 * self.call_s, "Timing the case against eager did not end")

    def profile(self) -> None:
        if fault := self._ask_optional("profile", "Profiling the case did not end")[1]:
            self._update(notes=(*self._sample.notes, f"The operators could not be profiled: {fault.message}"))

    def loop(self, plan: LoopPlan, cores: list[int], is_last: bool) -> None:
        turn = {"calls": plan.calls, "budget_s": plan.seconds, "cores": cores, "is_last": is_last}
        self._update(loop_planned=plan.turns * plan.calls)
        if fault := self._ask_optional("loop", "A call did not return", min(self._limit, 60) + plan.seconds, **turn)[1]:
            loop = self._sample.loop or Loop()
            self._update(loop=loop.model_copy(update={"error": loop.error or fault}))

    def count_recompiles(self) -> None:
        self._ask_optional("count_recompiles", "Compiling again did not end")

    def try_sizes(self, sizes: dict[str, int]) -> None:
        """Tries the compiled program at other sizes. If that kills the worker, they are recorded as rejected."""
        if self._is_stopped:
            return
        reply, _ = self._ask_optional("trial", "A call at another size did not end", self._case.timeout, sizes=sizes)
        tried = reply.trial if reply and reply.trial else Trial(sizes=sizes, result="rejected")
        self._update(trials=(*self._sample.trials, tried))

    def time_shape(self, sizes: Mapping[str, int]) -> None:
        reply = self._ask("shape", lambda: self._case.timeout, "A shape of the sweep did not end", sizes=sizes)
        if reply and reply.shape:
            self._update(sweep=(*self._sample.sweep, reply.shape))

    def diagnose(self, step: str, **arguments: object) -> dict[str, Any]:
        """Runs a step of a worker that `diagnoses`, and returns what it found. The caller validates that."""
        reply = self._ask(step, lambda: self._case.timeout, "Looking into the case did not end", **arguments)
        return reply.found if reply else {}

    def stop(self) -> None:
        """Kills the worker, or keeps it from starting. Thread-safe."""
        with self._launching:
            self._is_stopped = True
        if self._process:
            self._process.stop()

    def close(self) -> None:
        self.stop()
        if self._process:
            self._process.close()

    def _restart(self, variables: dict[str, str]) -> None:
        """Restarts the worker with the case's variables, since torch reads some only when it is imported."""
        with self._launching:
            if self._process:
                self._process.stop()
                self._process.close()
            self._process, self._variables = None, variables
        self._done.clear()
        self.build()

    def _update(self, **fields: object) -> None:
        self._sample = self._sample.model_copy(update=fields)

    def _ask_optional(
        self, step: str, if_late: str, limit: float | None = None, **arguments: object
    ) -> tuple[WorkerReply | None, Fault | None]:
        """Runs a step after the timing. If it fails, the sample stays valid and the fault is returned."""
        was_ok = self.is_ok
        reply = self._ask(step, lambda: (limit or self._limit) + 20 * self.call_s, if_late, **arguments)
        if not was_ok or self.is_ok:
            return reply, None
        fault = self._sample.fault
        self._update(status="ok", fault=None)
        return None, fault

    def _ask_once(self, step: str, work: str) -> WorkerReply | None:
        """Runs `build` or `prepare` at most once. The two share the case's timeout."""
        if step in self._done:
            return None
        self._done.add(step)
        started = time.monotonic()
        reply = self._ask(step, lambda: self._limit - self.ready_s, f"{work} did not end within its timeout")
        self.ready_s += time.monotonic() - started
        return reply

    def _ask(self, step: str, seconds: Callable[[], float], if_late: str, **arguments: object) -> WorkerReply | None:
        if self._process is None or self._is_stopped:
            return None
        started = time.monotonic()
        try:
            line = self._process.ask({"step": step, **arguments}, seconds, if_late)
            try:
                reply = WorkerReply.model_validate(json.loads(line))
                if reply.sample:
                    fields = {name: value for name, value in reply.sample.items() if name not in _COORDINATOR_FIELDS}
                    self._sample = Sample.model_validate({**dict(self._sample), **fields})
            except (ValueError, RecursionError) as error:
                raise self._process.lost("crash", "The worker's reply was not valid") from error
        except WorkerLost as lost:
            self._fail(lost)
            return None
        self.steps.append(WorkerStep(started, time.monotonic(), reply.work_s))
        self.poisoned_by = reply.rejected
        if not self.is_ok:
            self.stop()
            return None
        return reply

    def _fail(self, lost: WorkerLost) -> None:
        self._update(status=lost.status, fault=lost.fault)
        self._is_stopped = True


def compiler_of(case: Case) -> str:
    """How much of torch's compiler to import for the case. A custom backend may need all of it."""
    return "inductor" if case.backend in ("inductor", "aot_inductor") or ":" in case.backend else "dynamo"


def working_seconds(steps: Sequence[WorkerStep]) -> float:
    """The wall time spent in the case's own code. Overlapping steps share their time equally."""
    changes = sorted(
        (moment, sign, min(1.0, step.work_s / (step.ended - step.started)))
        for step in steps
        if step.ended > step.started
        for moment, sign in ((step.started, 1), (step.ended, -1))
    )
    total = shares = last = 0.0
    busy = 0
    for moment, sign, share in changes:
        total += (moment - last) * shares / busy if busy else 0
        last, busy, shares = moment, busy + sign, shares + sign * share
    return total
