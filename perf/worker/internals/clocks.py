"""Times the compiler's phases, and the calls of its graphs."""

import functools
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from .access import around, hook, private, required
from .profiling import pass_seconds

_MAX_PASSES = 40
Stopwatch = Callable[[], Callable[[], float]]  # starts, and gives the function that stops and reads it


class PhaseClock:
    """Measures the cost of each compile phase, excluding the phases nested in it."""

    def __init__(self, clock: str, compiler: str) -> None:
        self._unit, self._start = _stopwatch(clock)
        self._phases: dict[str, float] = {}
        self._inner = [0.0]
        self._earlier = pass_seconds()
        if clock == "work":  # then the phases are judged, and not only shown
            required("torch._dynamo.convert_frame", "_compile")
        self._watch("Dynamo", private("torch._dynamo.convert_frame"), "_compile")
        self._watch("AOTAutograd", private("torch._dynamo.output_graph", "OutputGraph"), "call_user_compiler")
        if compiler == "inductor":
            self._watch("Inductor", private("torch._inductor.compile_fx"), "_compile_fx_inner")

    def forget(self) -> None:
        self._phases.clear()
        self._earlier = pass_seconds()

    def cost(self) -> dict[str, Any] | None:
        if "Dynamo" not in self._phases:
            return None
        passes = {name: round(each - self._earlier.get(name, 0), 3) for name, each in pass_seconds().items()}
        longest = sorted((name for name in passes if passes[name] > 0), key=lambda name: -passes[name])[:_MAX_PASSES]
        return {"unit": self._unit, "phases": dict(self._phases), "passes": {name: passes[name] for name in longest}}

    def _watch(self, phase: str, owner: Any, name: str) -> None:
        def timed(original: Any, *args: Any, **kwargs: Any) -> Any:
            self._inner.append(0.0)
            self._phases.setdefault(phase, 0.0)
            stop = self._start()
            try:
                return original(*args, **kwargs)
            finally:
                spent = stop()
                self._phases[phase] += max(0.0, spent - self._inner.pop())
                self._inner[-1] += spent

        around(owner, name, timed)


def _stopwatch(clock: str) -> tuple[str, Stopwatch]:
    def by(read: Callable[[], float]) -> Callable[[], float]:
        started = read()
        return lambda: read() - started

    def instructions() -> Callable[[], float]:
        counter = torch._C._instruction_counter
        handle = counter.start()
        return lambda: counter.end(handle) / 1e9

    if clock == "wall":
        return "s", functools.partial(by, time.perf_counter)
    # Most virtual machines have no counters. torch then raises, or reads -1 as an unsigned number.
    with suppress(AttributeError, RuntimeError):
        if 0 < instructions()() < 1:
            return "G instructions", instructions
    return "CPU s", functools.partial(by, time.process_time)


class GraphClock:
    """Adds up the seconds inside compiled graphs. The rest of a call is guards and wrappers."""

    def __init__(self, compiler: str) -> None:
        self.inside = 0.0
        if compiler == "inductor":  # its graphs lie inside AOTAutograd's wrappers, which are overhead too
            graph = required("torch._inductor.output_code", "CompiledFxGraph")
            graph.__call__ = self._timed(graph.__call__)
        else:
            hook("torch._dynamo.output_graph", "OutputGraph.call_user_compiler", self._compile_timed)

    def _compile_timed(self, original: Any, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        return self._timed(original(*args, **kwargs))

    def _timed(self, graph: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            started = time.perf_counter()
            result = graph(*args)
            self.inside += time.perf_counter() - started
            return result

        return run
