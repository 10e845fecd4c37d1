"""Times calls: the warm-up, the turns, the speedup over eager, and the shapes of a sweep."""

import gc
import os
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .implementation import Implementation
from .subject import Call, Function

# A GPU's clocks and caches settle far more slowly than its first calls end.
_WARM_UP_S = {"cpu": 0.05, "cuda": 0.3}
_SHAPE_S, _SHAPE_CALLS = 0.5, range(3, 101)
_LONG_CALL_S = 1.0


class Timer:
    def __init__(self, call: Call, implementation: Implementation) -> None:
        self._call, self._implementation, self._timed = call, implementation, implementation.timed
        self._outside: list[float] = []
        self._calls, self._longest = 0, 0.0

    def warm_up(self) -> tuple[float, float]:
        """Warms up. Returns the seconds of a steady call, without and with the restoring of its state."""
        timings: list[float] = []
        steps: list[float] = []
        # A CUDA graph is run, then recorded, and only then replayed.
        fewest = 5 if self._call.subject.replays else 1
        while sum(steps) < _WARM_UP_S[self._call.subject.device] or len(steps) < fewest:
            started = time.perf_counter()
            timings.append(self._call.time(self._timed))
            steps.append(time.perf_counter() - started)
        return statistics.median(timings), statistics.median(steps)

    def turn(self, discard: int, values: int, repeat: int, cores: list[int]) -> list[float]:
        """Times one turn, in ms. Each value is the mean of `repeat` calls, timed singly to leave out restoring."""
        with undisturbed(cores):
            for _ in range(discard):
                self._counted(self._call.time(self._timed))
            sums = [sum(self._counted(self._time()) for _ in range(repeat)) for _ in range(values)]
        return [1000 * each / repeat for each in sums]

    def untrimmed(self) -> dict[str, Any]:
        """The count and the longest of all calls in the turns, discarded ones too."""
        return {"calls": self._calls, "longest_ms": 1000 * self._longest}

    def call_overhead_us(self) -> float | None:
        return 1e6 * statistics.median(self._outside) if self._outside else None

    def device_ms(self, calls: int) -> list[float]:
        on_gpu = self._call.subject.device == "cuda"
        return [1000 * self._call.device_time(self._timed) for _ in range(calls if on_gpu else 0)]

    def speedup(self, eager: Function, pairs: int) -> float:
        ratios = []
        for pair in range(pairs):
            order = [eager, self._timed]
            seconds = [self._call.time(each) for each in (order[::-1] if pair % 2 else order)]
            ratios.append(seconds[1] / seconds[0] if pair % 2 else seconds[0] / seconds[1])
        return statistics.median(ratios)

    def shape(self) -> dict[str, Any]:
        """Times one shape of a sweep, which this worker has not run yet."""
        before = self._implementation.compiles()
        first = self._call.check(self._implementation.marking()).seconds  # and learns what must be restored
        recompiled = self._implementation.compiles() > before
        # A long call is its own warm-up.
        call_s = first if first > _LONG_CALL_S and not recompiled else self.warm_up()[1]
        calls = min(max(int(_SHAPE_S / call_s), _SHAPE_CALLS[0]), _SHAPE_CALLS[-1])
        with undisturbed([]):
            wall = [1000 * self._call.time(self._timed) for _ in range(calls)]
            return {"wall_ms": wall, "device_ms": self.device_ms(calls), "recompiled": recompiled}

    def _counted(self, seconds: float) -> float:
        self._calls, self._longest = self._calls + 1, max(self._longest, seconds)
        return seconds

    def _time(self) -> float:
        before = self._implementation.inside_graphs()
        seconds = self._call.time(self._timed)
        if before is not None and (inside := (self._implementation.inside_graphs() or 0) - before):
            self._outside.append(self._call.host_s - inside)
        return seconds


def pin_to(cores: list[int]) -> None:
    if cores and hasattr(os, "sched_setaffinity"):
        with suppress(OSError):
            os.sched_setaffinity(0, cores)


@contextmanager
def undisturbed(cores: list[int]) -> Iterator[None]:
    """Turns off garbage collection, and pins to the same cores as the other workers of the round."""
    pin_to(cores)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
