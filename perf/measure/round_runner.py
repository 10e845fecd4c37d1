"""Takes rounds on the machine's devices, and takes them again where the machine spoiled one."""

import platform
import queue
import random
import sys
import tempfile
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from drperf.perf.environments.cache import Cache, cache_root, user_cache
from drperf.perf.environments.site import Site, Sites, Unusable
from drperf.perf.errors import InputError
from drperf.perf.measure.annotate import annotated
from drperf.perf.measure.caches import Caches
from drperf.perf.measure.command import command_samples
from drperf.perf.measure.device import DeviceSlot, cpu_model, usable_cores
from drperf.perf.measure.environment import space_of, thread_variables, worker_environment
from drperf.perf.measure.fork_servers import ForkServer, ForkServers, Imports
from drperf.perf.measure.gpu import GpuWatch
from drperf.perf.measure.launch import interpreter_for
from drperf.perf.measure.lock import DeviceLock
from drperf.perf.measure.process import Spawn, WorkerProcess
from drperf.perf.measure.round_attempt import RoundAttempt
from drperf.perf.measure.worker_client import WorkerClient, compiler_of, working_seconds
from drperf.perf.model.case import Device
from drperf.perf.model.evidence import Round, RoundSpec, Sample, WorkerSpec
from drperf.perf.processes.scratch import scratch_folder
from drperf.perf.suites.catalog import modules_of

RETAKES = 2
_MAX_THREADS = 8
# As in torch's own default. It forks them all at once.
_MAX_COMPILE_PROCESSES = 32
_ALTERNATED = (
    "The workers did not fit in memory, on disk or on the GPU together, so each was timed alone, one after another."
)
# The last is a GPU in exclusive mode, which admits one process.
_NO_ROOM = ("No space left on device", "Disk quota exceeded", "busy or unavailable")


class _Placed(NamedTuple):
    seat: WorkerSpec
    site: Site
    environment: Mapping[str, str]


class _Attempt(NamedTuple):
    """`spoiled` says why another attempt should go better."""

    samples: Sequence[Sample]
    environment: Mapping[str, str]
    working_s: float = 0
    spoiled: str | None = None


class RoundRunner:
    """Any number of threads may call `take`; each gets a slot to itself. Nothing is written in a site's folder."""

    def __init__(
        self,
        sites: Sites,
        runner: str,
        device: Device,
        slots: Sequence[DeviceSlot],
        seed: int = 0,
        on_progress: Callable[[str], None] = lambda _: None,
        keep_caches_for: Path | None = None,
    ) -> None:
        self.concurrency = len(slots)
        self._sites, self._runner, self._device, self._kept_for = sites, runner, device, keep_caches_for
        self._random, self._on_progress = random.Random(seed), on_progress
        self._free: queue.SimpleQueue[DeviceSlot] = queue.SimpleQueue()
        for slot in slots:
            self._free.put(slot)
        cores = usable_cores()
        self._cores = cores[: max(1, len(cores) // len(slots))]
        self._preparing = threading.Lock()
        self._capacities: dict[tuple[str, str], int] = {}
        self._rejected: dict[tuple[str, str], list[dict[str, int]]] = defaultdict(list)
        self._seated: set[WorkerClient] = set()
        self._is_closed = False

    def __enter__(self) -> Self:
        try:
            user_cache().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{user_cache()} cannot be made: {error}. Set XDG_CACHE_HOME to a folder.") from error
        with ExitStack() as held:
            self._scratch = held.enter_context(scratch_folder())
            self._caches = Caches(self._scratch, held.enter_context(Cache(cache_root())), self._device, self._kept_for)
            self._parents = ForkServers(self._scratch)
            held.callback(self._parents.close)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        for worker in list(self._seated):
            worker.dismiss()
        self._held.close()

    def take(self, order: RoundSpec) -> Round:
        """One sample for each seat, in the order's order, whatever the case does."""
        slot = self._free.get()
        try:
            return self._take(order, slot)
        finally:
            self._free.put(slot)

    def _take(self, order: RoundSpec, slot: DeviceSlot) -> Round:
        started = time.monotonic()
        lock = DeviceLock(slot.name, lambda: self._on_progress(f"waiting for another run to leave the {self._device}"))
        sites = self._prepare(order, lock)
        for retakes_left in reversed(range(RETAKES + 1)):
            caches, cold = self._caches.for_round(order)
            with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as scratch:
                placed = [
                    _Placed(seat, site, self._environment(order, site, slot, cache, Path(scratch, str(at))))
                    for at, (seat, cache) in enumerate(zip(order.seats, caches, strict=True))
                    if isinstance(site := sites[seat.tree], Site)
                ]
                attempt = self._attempt(order, placed, cold, slot, lock) if placed else _Attempt((), {})
            if not (attempt.spoiled and retakes_left) or self._is_closed:
                break
            self._on_progress(f"{order.case.name}: taking the round again, as {attempt.spoiled}")
            order = order.model_copy(update={"cold": cold})
        measured = iter(attempt.samples)
        samples = (
            _noted(next(measured), site.notes)
            if isinstance(site := sites[seat.tree], Site)
            else Sample(tree=seat.tree, mode=seat.mode, status="error", fault=site.fault)
            for seat in order.seats
        )
        return Round(
            id=uuid.uuid4().hex[:16],
            case=order.case.key,
            runner=self._runner,
            cold=cold,
            samples=annotated(list(samples), sites),
            seconds=time.monotonic() - started,
            working_s=attempt.working_s,
            environment={**attempt.environment, "device": self._device, "cpu": cpu_model(), "host": platform.node()},
        )

    def _prepare(self, order: RoundSpec, lock: DeviceLock) -> dict[str, Site | Unusable]:
        sites: dict[str, Site | Unusable] = {}
        with self._preparing, lock.hold(alone=False):
            for tree in dict.fromkeys(seat.tree for seat in order.seats):
                try:
                    sites[tree] = self._sites(tree, order.case.environment)
                except Unusable as unusable:
                    sites[tree] = unusable
        return sites

    def _environment(
        self, order: RoundSpec, site: Site, slot: DeviceSlot, cache: Path, scratch: Path
    ) -> dict[str, str]:
        scratch.mkdir()
        cores = len(self._cores)
        concurrency = 1 if self._device == "cuda" else min(len(order.seats), cores)
        own = {**site.variables, **order.case.env, **slot.variables}
        threads, compilers = max(1, min(_MAX_THREADS, cores // 2)), min(_MAX_COMPILE_PROCESSES, cores // concurrency)
        return worker_environment(own, cache, scratch, threads, compilers)

    def _attempt(
        self, order: RoundSpec, placed: Sequence[_Placed], cold: bool, slot: DeviceSlot, lock: DeviceLock
    ) -> _Attempt:
        case, rng = order.case, random.Random(self._random.getrandbits(64))
        if case.command:
            seats, sites, environments = zip(*placed, strict=True)
            with lock.hold(alone=True):
                started = time.monotonic()
                samples = command_samples(order.model_copy(update={"seats": seats}), sites, environments, rng)
                return _Attempt(samples, {}, time.monotonic() - started)
        workers = []
        for (seat, site, environment), parent in zip(placed, self._parents_of(order, placed, lock), strict=True):
            launch = partial(_launch, site, environment, parent)
            workers.append(WorkerClient(seat, case, self._device, launch, self._rejected[case.key, seat.tree]))
        watch = slot.watch() if slot.watch else None
        self._seated.update(workers)
        try:
            shuffled = rng.sample(workers, len(workers))
            together = RoundAttempt(
                case, shuffled, self._device, cold, self._cores, lock, watch, self._capacities, rng, self._on_progress
            ).hold()
        finally:
            for worker in workers:
                worker.close()
            self._seated.difference_update(workers)
        notes = [] if together else [_ALTERNATED]
        notes += [f"While it was timed, {watch.taint}."] if watch and watch.taint else []
        return _Attempt(
            [worker.sample(tuple(notes)) for worker in workers],
            _environment_of(workers) | (watch.record if watch else {}),
            working_seconds([step for worker in workers for step in worker.steps]),
            self._learn(order, workers, together, watch),
        )

    def _parents_of(self, order: RoundSpec, placed: Sequence[_Placed], lock: DeviceLock) -> Sequence[ForkServer | None]:
        """CUDA does not survive a fork, and macOS's system libraries may not."""
        if self._device == "cuda" or sys.platform != "linux":
            return [None] * len(placed)
        is_eager = all(seat.mode == "eager" for seat in order.seats)
        imports = Imports("none" if is_eager else compiler_of(order.case), modules_of(order.case))
        with lock.hold(alone=False):
            self._on_progress(f"{order.case.name}: importing torch")
            return self._parents.for_seats([(each.site, each.environment) for each in placed], imports, order.fresh)

    def _learn(
        self, order: RoundSpec, workers: Sequence[WorkerClient], together: bool, watch: GpuWatch | None
    ) -> str | None:
        """Why the round should be taken again, with what the next attempt must avoid."""
        spoiled = watch.taint if watch else None
        for worker in workers:
            key = order.case.key, worker.seat.tree
            if worker.poisoned_by:
                self._rejected[key].append(worker.poisoned_by)
                spoiled = "a probe's size tripped a device-side assert"
            elif together and len(workers) > 1 and _was_crowded_out(worker.sample(())):
                self._capacities[key] = 1
                spoiled = "the workers ran out of room together"
        return spoiled


def _launch(
    site: Site, environment: Mapping[str, str], parent: ForkServer | None, variables: Mapping[str, str]
) -> WorkerProcess:
    """A worker with `variables` of its own cannot be forked, as its parent imported torch without them."""
    start = parent.fork if parent and not variables else partial(interpreter_for, "protocol")
    spawn: Spawn = partial(
        start, site, {**environment, **thread_variables(variables.get("OMP_NUM_THREADS")), **variables}
    )
    return WorkerProcess(spawn, site.folder, partial(space_of, site, environment))


def _environment_of(workers: Sequence[WorkerClient]) -> dict[str, str]:
    """Where the trees differ, as in their threads, each value is given."""
    values: dict[str, set[str]] = defaultdict(set)
    for worker in workers:
        for name, value in worker.environment.items():
            values[name].add(value)
    return {name: " and ".join(sorted(found))[:200] for name, found in values.items()}


def _noted(sample: Sample, notes: tuple[str, ...]) -> Sample:
    return sample.model_copy(update={"notes": (*sample.notes, *notes)}) if notes else sample


def _was_crowded_out(sample: Sample) -> bool:
    """A request that the CPU's allocator refuses outright is too large with or without neighbours."""
    fault = sample.fault
    if fault is None:
        return False
    if sample.status == "oom":
        return "can't allocate memory" not in fault.message
    return any(words in f"{fault.message} {fault.log}" for words in _NO_ROOM)
