"""Takes rounds: one fresh worker per seat, prepared side by side, then timed in turns on one device."""

import platform
import random
import shutil
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Self

from perf.case import Device
from perf.errors import InputError
from perf.evidence import Order, Round
from perf.measure.device import interpreter, usable_cores
from perf.measure.environment import user_cache, worker_environment
from perf.measure.lock import DeviceLock
from perf.measure.process import WorkerProcess
from perf.measure.seat import SeatedWorker
from perf.measure.turns import Plan, balanced_orders, plan_turns
from perf.value import digest

_MAX_THREADS = 8
_ALTERNATED = "The workers did not fit in memory together, so each was timed alone, one after another."


class Bench:
    """Owns the compiler caches of one run. `checkouts` gives a tree's folder, in which nothing is written."""

    def __init__(
        self,
        checkouts: Callable[[str], Path],
        runner: str,
        device: Device,
        python: str | None = None,
        seed: int = 0,
        on_progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._checkouts, self._runner, self._device = checkouts, runner, device
        self._python = interpreter(python)
        self._random = random.Random(seed)
        self._on_progress = on_progress
        self._cores = usable_cores()
        self._threads = max(1, min(_MAX_THREADS, len(self._cores) // 2))
        self._lock = DeviceLock(device, lambda: on_progress(f"waiting for another run to leave the {device}"))
        self._capacities: dict[tuple[str, str], int] = {}

    def __enter__(self) -> Self:
        try:
            user_cache().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{user_cache()} cannot be made: {error}. Set XDG_CACHE_HOME to a folder.") from error
        self._scratch = Path(tempfile.mkdtemp(prefix="drperf-"))
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def take(self, order: Order) -> Round:
        """One sample for each seat, in the order's order, whatever the case does."""
        started = time.monotonic()
        caches, cold = self._caches(order)
        abreast = 1 if self._device == "cuda" else max(1, min(len(order.seats), len(self._cores)))
        workers = []
        for seat, cache in zip(order.seats, caches, strict=True):
            environment = worker_environment(order.case.env, cache, self._threads, len(self._cores) // abreast)
            launch = partial(WorkerProcess, self._python, self._checkouts(seat.tree).resolve(), environment)
            workers.append(SeatedWorker(seat, order.case, self._device, launch))
        try:
            notes = self._measure(order, self._random.sample(workers, len(workers)), abreast, cold)
        finally:
            for worker in workers:
                worker.close()
        reported = next((worker.environment for worker in workers if worker.environment), {})
        return Round(
            id=uuid.uuid4().hex[:16],
            case=order.case.key,
            runner=self._runner,
            cold=cold,
            samples=tuple(worker.sample(notes) for worker in workers),
            seconds=time.monotonic() - started,
            environment={**reported, "device": self._device, "host": platform.node()},
        )

    def _caches(self, order: Order) -> tuple[list[Path], bool]:
        """A private folder for each seat, and whether all are empty."""
        folders = []
        seen: Counter[tuple[str, str]] = Counter()
        for seat in order.seats:
            seen[seat.tree, seat.mode] += 1
            folders.append(self._scratch / digest([seat.tree, order.case.key, seat.mode, seen[seat.tree, seat.mode]]))
        cold = order.cold or not any(folder.exists() for folder in folders)
        for folder in folders:
            if order.cold:
                shutil.rmtree(folder, ignore_errors=True)
            elif self._device == "cuda":  # it holds the autotuner's choices; Triton's binaries may stay
                shutil.rmtree(folder / "inductor", ignore_errors=True)
            folder.mkdir(exist_ok=True)
        return folders, cold

    def _measure(self, order: Order, workers: list[SeatedWorker], abreast: int, cold: bool) -> tuple[str, ...]:
        """Returns the notes for all samples."""
        name = order.case.name

        def prepare(worker: SeatedWorker) -> None:
            worker.prepare()
            for other in workers if cold else ():
                other.pace_by(worker.sample(()))

        with self._lock.hold(alone=self._device == "cuda"):
            self._on_progress(f"{name}: starting {len(workers)} worker{'s' * (len(workers) != 1)}")
            together = self._fit_together(order, workers, abreast)
            if together:
                self._side_by_side(prepare, workers, abreast, f"{name}: compiled")
        if together:
            with self._lock.hold(alone=True):
                self._time(name, workers, None)
            return ()
        plan = None
        for worker in sorted(workers, key=lambda each: each.footprint is None):
            with self._lock.hold(alone=True):
                self._on_progress(f"{name}: compiling {worker.seat.mode} alone, for lack of memory")
                prepare(worker)
                plan = self._time(name, [worker], plan)
        return (_ALTERNATED,)

    def _fit_together(self, order: Order, workers: list[SeatedWorker], abreast: int) -> bool:
        """The first time, one worker builds the case alone to show how much memory it takes."""
        keys = [(order.case.key, worker.seat.tree) for worker in workers]
        if not all(key in self._capacities for key in keys):
            self._side_by_side(SeatedWorker.start, workers[:abreast], abreast)
            for worker in workers:
                worker.build()
                if worker.footprint:
                    self._capacities.update(dict.fromkeys(keys, worker.footprint.capacity()))
                    break
        return all(len(workers) <= self._capacities.get(key, len(workers)) for key in keys)

    def _side_by_side(
        self, step: Callable[[SeatedWorker], None], workers: Sequence[SeatedWorker], abreast: int, done: str = ""
    ) -> None:
        with ThreadPoolExecutor(abreast) as pool:
            try:
                for count, future in enumerate(as_completed([pool.submit(step, each) for each in workers]), 1):
                    future.result()
                    if done:
                        self._on_progress(f"{done} {count} of {len(workers)}")
            except BaseException:
                for worker in workers:  # or leaving the pool would wait for them
                    worker.dismiss()
                raise

    def _time(self, name: str, workers: list[SeatedWorker], plan: Plan | None) -> Plan | None:
        ready = [worker for worker in workers if worker.is_ok]
        if not ready:
            return plan
        plan = plan or plan_turns(max(worker.call_s for worker in ready))
        self._on_progress(f"{name}: timing {plan.turns} turns")
        # Cores differ in speed and in their neighbours, so a single thread runs on the same one in every worker.
        is_single = self._device == "cpu" and all(worker.environment.get("threads") == "1" for worker in ready)
        for order in balanced_orders(len(ready), plan.turns, self._random):
            cores = [self._random.choice(self._cores)] if is_single else []
            for index in order:
                ready[index].turn(plan, cores)
        for worker in ready:
            worker.finish()
        return plan
