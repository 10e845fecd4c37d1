"""One attempt at a round: prepares the workers in parallel, then times them in turns on one device."""

import itertools
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from drperf.perf.measure.device_kind import DeviceKind
from drperf.perf.measure.gpu import GpuMonitor
from drperf.perf.measure.lock import DeviceLock
from drperf.perf.measure.turns import TurnPlan, balanced_orders, plan_loop, plan_mix, plan_turns
from drperf.perf.measure.worker_client import WorkerClient
from drperf.perf.model.case import Case


@dataclass(frozen=True)
class RoundAttempt:
    """`capacities` says how many workers of a case and tree fit in memory at once. The attempt adds to it."""

    case: Case
    workers: Sequence[WorkerClient]
    device: DeviceKind
    cold: bool
    cores: Sequence[int]
    lock: DeviceLock
    monitor: GpuMonitor | None
    capacities: dict[tuple[str, str], int]
    rng: random.Random
    on_progress: Callable[[str], None]

    def run(self) -> bool:
        """Prepares and times the workers. Returns False if they did not fit together, and so ran one by one."""
        workers = self.workers
        concurrency = len(self.cores) if self.device.compiles_in_parallel else 1
        with self.lock.hold(exclusive=not self.device.compiles_in_parallel):
            self._progress(f"starting {len(workers)} worker{'s' * (len(workers) != 1)}")
            if together := self._fit_together():
                self._in_parallel(WorkerClient.start, len(self.cores))
                self._in_parallel(self._prepare, concurrency, "compiled")
        if together:
            with self.lock.hold(exclusive=any(worker.spec.timed for worker in workers)):
                self._time(workers, None)
            return True
        plan = None
        for worker in sorted(workers, key=lambda each: each.footprint is None):
            with self.lock.hold(exclusive=True):
                self._progress(f"compiling {worker.spec.mode} alone, for lack of room")
                self._prepare(worker)
                plan = self._time([worker], plan)
        return False

    def _prepare(self, worker: WorkerClient) -> None:
        worker.prepare()
        if worker.spec.records:
            worker.record()
        for other in self.workers if self.cold else ():
            if other.case.key == worker.case.key:
                other.limit_timeout_by(worker.sample(()))

    def _fit_together(self) -> bool:
        """Whether all workers fit in memory. The first time, one builds the case alone to measure its footprint."""
        keys = [(worker.case.key, worker.spec.tree) for worker in self.workers]
        if len(keys) > 1 and not all(key in self.capacities for key in keys):
            for worker in self.workers:
                worker.build()
                if worker.footprint:
                    self.capacities.update(dict.fromkeys(keys, worker.footprint.capacity()))
                    break
        return all(len(keys) <= self.capacities.get(key, len(keys)) for key in keys)

    def _in_parallel(self, step: Callable[[WorkerClient], None], concurrency: int, done: str = "") -> None:
        with ThreadPoolExecutor(concurrency) as pool:
            try:
                for count, future in enumerate(as_completed([pool.submit(step, each) for each in self.workers]), 1):
                    future.result()
                    if done:
                        self._progress(f"{done} {count} of {len(self.workers)}")
            except BaseException:
                for worker in self.workers:  # or leaving the pool would wait for them
                    worker.stop()
                raise

    def _time(self, workers: Sequence[WorkerClient], plan: TurnPlan | None) -> TurnPlan | None:
        for worker in workers:
            if not worker.spec.timed:
                worker.stop()
        ready = [worker for worker in workers if worker.is_ok and worker.spec.timed]
        if not ready:
            return plan
        is_timed = "latency" in self.case.metrics or "call_overhead" in self.case.metrics
        call_s, requests = max(worker.call_s for worker in ready), min(len(worker.requests) for worker in ready)
        plan = plan or (plan_mix(call_s, requests, is_timed) if requests else plan_turns(call_s, is_timed))
        self._progress(f"timing {plan.turns} turns")
        # Cores differ in speed and load, so single-threaded workers are all pinned to the same one.
        is_single_threaded = self.device.shares_one_core and all(w.environment.get("threads") == "1" for w in ready)
        if self.monitor:
            self.monitor.start_timing()
        for order in balanced_orders(len(ready), plan.turns, self.rng):
            cores = [self.rng.choice(self.cores)] if is_single_threaded else []
            for index in order:
                ready[index].turn(plan, cores)
            if self.monitor:
                self.monitor.poll(len(ready))
        for worker in ready:
            worker.finish()
        for worker in ready:
            for sizes in worker.spec.sizes:
                worker.try_sizes(sizes)
        looping = [worker for worker in ready if worker.spec.loop]
        for mode in dict.fromkeys(worker.spec.mode for worker in looping):
            self._loop([worker for worker in looping if worker.spec.mode == mode], is_single_threaded)
        thorough = [worker for worker in ready if worker.spec.thorough]
        self._sweep(thorough)
        for worker in thorough:
            worker.profile()
        for worker in looping:
            worker.count_recompiles()
        with ThreadPoolExecutor() as pool:
            list(pool.map(WorkerClient.stop, ready))
        return plan

    def _loop(self, workers: Sequence[WorkerClient], is_single_threaded: bool) -> None:
        """Runs the plain loop of one mode's workers, in interleaved turns."""
        ready_s = max(worker.ready_s for worker in workers)
        least = max(worker.spec.loop_calls for worker in workers)
        plan = plan_loop(max(worker.call_s for worker in workers), ready_s, len(self.workers), least)
        self._progress(f"running a plain loop of {plan.turns * plan.calls:,} calls")
        for number, order in enumerate(balanced_orders(len(workers), plan.turns, self.rng), 1):
            cores = [self.rng.choice(self.cores)] if is_single_threaded else []
            for index in order:
                workers[index].loop(plan, cores, is_last=number == plan.turns)

    def _sweep(self, workers: Sequence[WorkerClient]) -> None:
        sweep = self.case.sweep
        for values in itertools.product(*sweep.values()) if sweep else ():
            sizes = dict(zip(sweep, values, strict=True))
            self._progress("timing " + ", ".join(f"{name}={value}" for name, value in sizes.items()))
            for worker in workers:
                worker.time_shape(sizes)

    def _progress(self, text: str) -> None:
        self.on_progress(f"{self.case.name}: {text}")
