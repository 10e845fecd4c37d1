"""One attempt at a round: the workers are prepared side by side, then timed in turns on one device."""

import itertools
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from drperf.perf.measure.gpu import GpuWatch
from drperf.perf.measure.lock import DeviceLock
from drperf.perf.measure.turns import Plan, balanced_orders, plan_loop, plan_turns
from drperf.perf.measure.worker_client import WorkerClient
from drperf.perf.model.case import Case, Device


@dataclass(frozen=True)
class RoundAttempt:
    """`capacities` says how many workers of a case and tree fit in memory at once, and is added to."""

    case: Case
    workers: Sequence[WorkerClient]
    device: Device
    cold: bool
    cores: Sequence[int]
    lock: DeviceLock
    watch: GpuWatch | None
    capacities: dict[tuple[str, str], int]
    rng: random.Random
    on_progress: Callable[[str], None]

    def hold(self) -> bool:
        """Whether the workers were there together."""
        workers = self.workers
        # On CUDA compiling is GPU work too: one worker's autotuning would disturb another's.
        concurrency = 1 if self.device == "cuda" else len(self.cores)
        with self.lock.hold(alone=self.device == "cuda"):
            self._say(f"starting {len(workers)} worker{'s' * (len(workers) != 1)}")
            if together := self._fit_together():
                self._side_by_side(WorkerClient.start, len(self.cores))
                self._side_by_side(self._prepare, concurrency, "compiled")
        if together:
            with self.lock.hold(alone=True):
                self._time(workers, None)
            return True
        plan = None
        for worker in sorted(workers, key=lambda each: each.footprint is None):
            with self.lock.hold(alone=True):
                self._say(f"compiling {worker.seat.mode} alone, for lack of room")
                self._prepare(worker)
                plan = self._time([worker], plan)
        return False

    def _prepare(self, worker: WorkerClient) -> None:
        worker.prepare()
        for other in self.workers if self.cold else ():
            other.pace_by(worker.sample(()))

    def _fit_together(self) -> bool:
        """The first time, one worker builds the case alone to show how much memory it takes."""
        keys = [(self.case.key, worker.seat.tree) for worker in self.workers]
        if len(keys) > 1 and not all(key in self.capacities for key in keys):
            for worker in self.workers:
                worker.build()
                if worker.footprint:
                    self.capacities.update(dict.fromkeys(keys, worker.footprint.capacity()))
                    break
        return all(len(keys) <= self.capacities.get(key, len(keys)) for key in keys)

    def _side_by_side(self, step: Callable[[WorkerClient], None], concurrency: int, done: str = "") -> None:
        with ThreadPoolExecutor(concurrency) as pool:
            try:
                for count, future in enumerate(as_completed([pool.submit(step, each) for each in self.workers]), 1):
                    future.result()
                    if done:
                        self._say(f"{done} {count} of {len(self.workers)}")
            except BaseException:
                for worker in self.workers:  # or leaving the pool would wait for them
                    worker.dismiss()
                raise

    def _time(self, workers: Sequence[WorkerClient], plan: Plan | None) -> Plan | None:
        ready = [worker for worker in workers if worker.is_ok]
        if not ready:
            return plan
        is_timed = "latency" in self.case.metrics or "call_overhead" in self.case.metrics
        plan = plan or plan_turns(max(worker.call_s for worker in ready), is_timed)
        self._say(f"timing {plan.turns} turns")
        # Cores differ in speed and in their neighbours, so a single thread runs on the same one in every worker.
        is_single = self.device == "cpu" and all(worker.environment.get("threads") == "1" for worker in ready)
        for order in balanced_orders(len(ready), plan.turns, self.rng):
            cores = [self.rng.choice(self.cores)] if is_single else []
            for index in order:
                ready[index].turn(plan, cores)
            if self.watch:
                self.watch.look(len(ready))
        for worker in ready:
            worker.finish()
        for worker in ready:
            for sizes in worker.seat.sizes:
                worker.try_sizes(sizes)
        looping = [worker for worker in ready if worker.seat.loop]
        for mode in dict.fromkeys(worker.seat.mode for worker in looping):
            self._loop([worker for worker in looping if worker.seat.mode == mode], is_single)
        thorough = [worker for worker in ready if worker.seat.thorough]
        self._sweep(thorough)
        for worker in thorough:
            worker.profile()
        for worker in looping:
            worker.count_recompiles()
        with ThreadPoolExecutor() as pool:
            list(pool.map(WorkerClient.dismiss, ready))
        return plan

    def _loop(self, workers: Sequence[WorkerClient], is_single: bool) -> None:
        """The plain loop of one mode, in turns like the timing's."""
        ready_s = max(worker.ready_s for worker in workers)
        least = max(worker.seat.loop_calls for worker in workers)
        plan = plan_loop(max(worker.call_s for worker in workers), ready_s, len(self.workers), least)
        self._say(f"running a plain loop of {plan.turns * plan.calls:,} calls")
        for number, order in enumerate(balanced_orders(len(workers), plan.turns, self.rng), 1):
            cores = [self.rng.choice(self.cores)] if is_single else []
            for index in order:
                workers[index].loop(plan, cores, is_last=number == plan.turns)

    def _sweep(self, workers: Sequence[WorkerClient]) -> None:
        sweep = self.case.sweep
        for values in itertools.product(*sweep.values()) if sweep else ():
            sizes = dict(zip(sweep, values, strict=True))
            self._say("timing " + ", ".join(f"{name}={value}" for name, value in sizes.items()))
            for worker in workers:
                worker.time_shape(sizes)

    def _say(self, text: str) -> None:
        self.on_progress(f"{self.case.name}: {text}")
