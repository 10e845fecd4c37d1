"""Takes rounds on the machine's devices, and retakes one that the machine disturbed."""

import platform
import queue
import random
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from drperf.perf.environments.cache import Cache, cache_root, user_cache
from drperf.perf.environments.site import Site, Sites, Unusable
from drperf.perf.errors import InputError
from drperf.perf.measure.affinity import children_confined_to
from drperf.perf.measure.annotate import annotated
from drperf.perf.measure.caches import CompileCaches, SharedCache
from drperf.perf.measure.command import command_samples
from drperf.perf.measure.device import cpu_model, usable_cores
from drperf.perf.measure.device_kind import DeviceKind, DeviceSlot
from drperf.perf.measure.environment import space_of, thread_variables, toolchain_folder, worker_environment
from drperf.perf.measure.fork_servers import ForkServer, ForkServers, Imports
from drperf.perf.measure.gpu import GpuMonitor
from drperf.perf.measure.launch import start_interpreter
from drperf.perf.measure.lock import DeviceLock
from drperf.perf.measure.process import Spawn, WorkerProcess
from drperf.perf.measure.records import record_of
from drperf.perf.measure.requests import requests_of
from drperf.perf.measure.round_attempt import RoundAttempt
from drperf.perf.measure.worker_client import WorkerClient, compiler_of, working_seconds
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import Round, RoundSpec, Sample, WorkerSpec
from drperf.perf.model.sameness import ProgramRecord
from drperf.perf.processes.scratch import folder_in, scratch_folder
from drperf.perf.suites.catalog import modules_of

RETAKES = 2
_MAX_THREADS = 8
# The cap in torch's own default. Inductor forks all its compile processes at once.
_MAX_COMPILE_PROCESSES = 32
_TIMED_ONE_BY_ONE = (
    "The workers did not fit in memory, on disk or on the GPU together, so each was timed alone, one after another."
)
# The last is a GPU in exclusive mode, which admits one process.
_NO_ROOM = ("No space left on device", "Disk quota exceeded", "busy or unavailable")


class _Placed(NamedTuple):
    spec: WorkerSpec
    site: Site
    environment: Mapping[str, str]


class _AttemptResult(NamedTuple):
    """The result of one attempt. `retake_reason` is set if another should go better."""

    samples: Sequence[Sample]
    environment: Mapping[str, str]
    working_s: float = 0
    retake_reason: str | None = None
    records: tuple[ProgramRecord, ...] = ()


class RoundRunner:
    """Takes rounds. Each thread in `take` gets a device slot to itself. Nothing is written in a site's folder."""

    def __init__(
        self,
        sites: Sites,
        runner: str,
        device: DeviceKind,
        slots: Sequence[DeviceSlot],
        seed: int = 0,
        on_progress: Callable[[str], None] = lambda _: None,
        keep_caches_for: Path | None = None,
        shared_cache: SharedCache | None = None,
    ) -> None:
        self.concurrency, self.name, self._slots = len(slots), runner, slots
        self._sites, self._device, self._kept_for = sites, device, keep_caches_for
        self._random, self._on_progress, self._shared_cache = random.Random(seed), on_progress, shared_cache
        self._free: queue.SimpleQueue[DeviceSlot] = queue.SimpleQueue()
        for slot in slots:
            self._free.put(slot)
        cores = usable_cores()
        self._cores = cores[: min([max(1, len(cores) // len(slots)), *(len(s.cores) for s in slots if s.cores)])]
        self._preparing = threading.Lock()
        self._capacities: dict[tuple[str, str], int] = {}
        self._rejected: dict[tuple[str, str], list[dict[str, int]]] = defaultdict(list)
        self._active_workers: set[WorkerClient] = set()
        self._is_closed = False

    def __enter__(self) -> Self:
        try:
            user_cache().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{user_cache()} cannot be made: {error}. Set XDG_CACHE_HOME to a folder.") from error
        with ExitStack() as held:
            self._scratch = held.enter_context(scratch_folder())
            kept = held.enter_context(Cache(cache_root()))
            self._caches = CompileCaches(self._scratch, kept, self._device, self._kept_for, self._shared_cache)
            self._fork_servers = ForkServers(self._scratch)
            held.callback(self._fork_servers.close)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        for worker in list(self._active_workers):
            worker.stop()
        self._held.close()

    def take(self, round_spec: RoundSpec) -> Round:
        """Takes a round, with one sample for each worker spec, in order. A failure becomes a sample's fault."""
        slot = self._free.get()
        try:
            return self._take(round_spec, slot)
        finally:
            self._free.put(slot)

    @contextmanager
    def worker(self, round_spec: RoundSpec) -> Iterator[WorkerClient]:
        """Yields the spec's one worker, started, for steps that time nothing. Several may be alive at once."""
        (spec,), case, slot = round_spec.workers, round_spec.case, self._slots[0]
        lock = self._lock_of(slot)
        with ExitStack() as held:
            if not any(each.spec.diagnoses for each in self._active_workers):
                held.enter_context(lock.hold(exclusive=not self._device.compiles_in_parallel))
            site = self._sites(spec.tree, case.environment)
            (cache,), _ = self._caches.for_round(round_spec, {spec.tree: site.private} if site.private else {})
            placed = _Placed(spec, site, self._environment(round_spec, spec, site, slot, cache, held))
            launch = partial(_launch, site, placed.environment, self._servers_for(round_spec, [placed])[0], ())
            rejected, requests = self._rejected[case.key, spec.tree], requests_of(case, site.folder)
            worker = WorkerClient(spec, case, self._device.name, launch, toolchain_folder(site), rejected, requests)
            self._active_workers.add(worker)
            held.callback(self._active_workers.discard, worker)
            held.callback(worker.close)
            worker.start()
            yield worker

    def folder_for(self, case: Case, tree: str) -> AbstractContextManager[Path]:
        """A temporary folder that the tree's workers may write in. Raises `Unusable` if it cannot be prepared."""
        return folder_in(self._sites(tree, case.environment).private or self._scratch)

    def _take(self, round_spec: RoundSpec, slot: DeviceSlot) -> Round:
        started = time.monotonic()
        lock = self._lock_of(slot)
        sites = self._prepare(round_spec, lock)
        private = {tree: site.private for tree, site in sites.items() if isinstance(site, Site) and site.private}
        for retakes_left in reversed(range(RETAKES + 1)):
            caches, cold = self._caches.for_round(round_spec, private)
            with ExitStack() as held:
                placed = [
                    _Placed(spec, site, self._environment(round_spec, spec, site, slot, cache, held))
                    for spec, cache in zip(round_spec.workers, caches, strict=True)
                    if isinstance(site := sites[spec.tree], Site)
                ]
                attempt = self._attempt(round_spec, placed, cold, slot, lock) if placed else _AttemptResult((), {})
            if not (attempt.retake_reason and retakes_left) or self._is_closed:
                break
            self._on_progress(f"{round_spec.case.name}: taking the round again, as {attempt.retake_reason}")
            round_spec = round_spec.model_copy(update={"cold": cold})
        if any(spec.records for spec in round_spec.workers):
            # Only real compiles of two trees make a cold round. Any other must not take the place of the next one.
            is_whole = len(attempt.records) == len(caches) and all(record.is_compiled for record in attempt.records)
            if not (cold := is_whole and len(sites) > 1):
                self._caches.discard(caches)
        measured = iter(attempt.samples)
        samples = []
        for spec, cache in zip(round_spec.workers, caches, strict=True):
            if isinstance(site := sites[spec.tree], Site):
                sample = next(measured)
                if "warm_start" in round_spec.case_of(spec).costs:
                    sample = self._caches.with_warm_start(sample, cache)
                samples.append(sample.model_copy(update={"notes": (*sample.notes, *site.notes)}))
            else:
                samples.append(Sample(tree=spec.tree, mode=spec.mode, status="error", fault=site.fault))
        return Round(
            id=uuid.uuid4().hex[:16],
            case=round_spec.case.key,
            runner=self.name,
            cold=cold,
            samples=annotated(samples, sites),
            seconds=time.monotonic() - started,
            working_s=attempt.working_s,
            records=attempt.records,
            environment={**attempt.environment, **self._device.record, "cpu": cpu_model(), "host": platform.node()},
        )

    def _lock_of(self, slot: DeviceSlot) -> DeviceLock:
        waiting = f"waiting for another run to leave the {self._device.name}"
        return DeviceLock(slot.name, lambda: self._on_progress(waiting))

    def _prepare(self, round_spec: RoundSpec, lock: DeviceLock) -> dict[str, Site | Unusable]:
        sites: dict[str, Site | Unusable] = {}
        with self._preparing, lock.hold(exclusive=False):
            for tree in dict.fromkeys(spec.tree for spec in round_spec.workers):
                try:
                    sites[tree] = site = self._sites(tree, round_spec.case.environment)
                    requests_of(round_spec.case, site.folder)  # a bad file fails here, before any worker starts
                except Unusable as unusable:
                    sites[tree] = unusable
        return sites

    def _environment(
        self, round_spec: RoundSpec, spec: WorkerSpec, site: Site, slot: DeviceSlot, cache: Path, held: ExitStack
    ) -> dict[str, str]:
        scratch = held.enter_context(folder_in(site.private or self._scratch))
        cores = len(self._cores)
        concurrency = min(len(round_spec.workers), cores) if self._device.compiles_in_parallel else 1
        own = {**site.variables, **round_spec.case_of(spec).env, **slot.variables}
        threads, compilers = max(1, min(_MAX_THREADS, cores // 2)), min(_MAX_COMPILE_PROCESSES, cores // concurrency)
        return worker_environment(own, cache, scratch, threads, compilers)

    def _attempt(
        self, round_spec: RoundSpec, placed: list[_Placed], cold: bool, slot: DeviceSlot, lock: DeviceLock
    ) -> _AttemptResult:
        case, rng = round_spec.case, random.Random(self._random.getrandbits(64))
        if case.command:
            specs, sites, environments = zip(*placed, strict=True)
            with lock.hold(exclusive=True):
                started = time.monotonic()
                samples = command_samples(round_spec.model_copy(update={"workers": specs}), sites, environments, rng)
                return _AttemptResult(samples, {}, time.monotonic() - started)
        workers = []
        with lock.hold(exclusive=False):
            servers = self._servers_for(round_spec, placed)
        for (spec, site, environment), server in zip(placed, servers, strict=True):
            # A record holds its worker's cores, and must not differ by the slot that made it.
            launch = partial(_launch, site, environment, server, () if spec.records else slot.cores)
            own = round_spec.case_of(spec)
            rejected = self._rejected[own.key, spec.tree]
            requests = requests_of(own, site.folder)
            workers.append(
                WorkerClient(spec, own, self._device.name, launch, toolchain_folder(site), rejected, requests)
            )
        monitor = slot.monitor() if slot.monitor else None
        self._active_workers.update(workers)
        try:
            shuffled = rng.sample(workers, len(workers))
            together = RoundAttempt(
                case, shuffled, self._device, cold, self._cores, lock, monitor, self._capacities, rng, self._on_progress
            ).run()
        finally:
            for worker in workers:
                worker.close()
            self._active_workers.difference_update(workers)
        notes = [] if together else [_TIMED_ONE_BY_ONE]
        notes += [f"While it was timed, {monitor.disturbance}."] if monitor and monitor.disturbance else []
        return _AttemptResult(
            [worker.sample(tuple(notes)) for worker in workers],
            _environment_of(workers) | (monitor.record if monitor else {}),
            working_seconds([step for worker in workers for step in worker.steps]),
            self._retake_reason(workers, together, monitor),
            tuple(filter(None, (record_of(worker, self._device, len(self._cores)) for worker in workers))),
        )

    def _servers_for(self, round_spec: RoundSpec, placed: list[_Placed]) -> list[ForkServer | None]:
        """A fork server for each worker, where the device allows forks."""
        if not self._device.can_fork:
            return [None] * len(placed)
        specs, case = round_spec.workers, round_spec.case
        is_eager = all(spec.mode == "eager" and not (spec.diagnoses or spec.records) for spec in specs)
        records = any(spec.records for spec in specs)
        # A module that the server has imported could not be edited.
        modules = () if any(spec.variant.edits for spec in specs) else modules_of(case)
        if not specs[0].diagnoses:
            self._on_progress(f"{case.name}: importing torch")
        workers = [(each.site, each.environment) for each in placed]
        compiler = max(compiler_of(round_spec.case_of(spec)) for spec in specs)  # Inductor needs Dynamo too
        return self._fork_servers.for_workers(
            workers, Imports("none" if is_eager else compiler, modules), round_spec.fresh, records
        )

    def _retake_reason(self, workers: Sequence[WorkerClient], together: bool, monitor: GpuMonitor | None) -> str | None:
        """Returns why the round should be retaken, if it should, and records what the next attempt must avoid."""
        retake_reason = monitor.disturbance if monitor else None
        for worker in workers:
            key = worker.case.key, worker.spec.tree
            if worker.poisoned_by:
                self._rejected[key].append(worker.poisoned_by)
                retake_reason = "a probe's size tripped a device-side assert"
            elif together and len(workers) > 1 and _was_crowded_out(worker.sample(())):
                self._capacities[key] = 1
                retake_reason = "the workers ran out of room together"
        return retake_reason


def _launch(
    site: Site,
    environment: Mapping[str, str],
    server: ForkServer | None,
    cores: Sequence[int],
    variables: Mapping[str, str],
) -> WorkerProcess:
    """Starts a worker. One with its own `variables` is not forked, as the server imported torch without them."""
    start = server.fork if server and not variables else partial(start_interpreter, "protocol")
    spawn: Spawn = partial(
        start, site, {**environment, **thread_variables(variables.get("OMP_NUM_THREADS")), **variables}
    )
    with children_confined_to(cores):
        return WorkerProcess(spawn, site.folder, partial(space_of, site, environment))


def _environment_of(workers: Sequence[WorkerClient]) -> dict[str, str]:
    """The workers' environments, merged. Where they differ, as in their threads, every value is listed."""
    values: dict[str, set[str]] = defaultdict(set)
    for worker in workers:
        for name, value in worker.environment.items():
            values[name].add(value)
    return {name: " and ".join(sorted(found))[:200] for name, found in values.items()}


def _was_crowded_out(sample: Sample) -> bool:
    """Whether it failed because other workers took the memory, disk or GPU, and not by asking for too much."""
    fault = sample.fault
    if fault is None:  # the copy might have shown a wrong output to be rounding
        return sample.accurate is False and any("float64 copy did not fit" in note for note in sample.notes)
    if sample.status == "oom":
        return "can't allocate memory" not in fault.message
    return any(words in f"{fault.message} {fault.log}" for words in _NO_ROOM)
