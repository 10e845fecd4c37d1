"""Readings from torch's profiler, timers and logs."""

import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

import torch

from .access import around, private


def allocator_peak(run: Callable[[], object]) -> int | None:
    """The most bytes that torch's CPU allocator had handed out at once during the call."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    try:
        events = [each for each in profile.kineto_results.events() if each.name() == "[memory]"]
        changes = [each.nbytes() for each in sorted(events, key=lambda each: each.start_ns())]
    except AttributeError:
        return None
    return max(itertools.accumulate(changes, initial=0))


@contextmanager
def kernels_labelled() -> Iterator[None]:
    """Makes Inductor's C++ kernels visible to the profiler, without compiling them again."""
    cache = sys.modules.get("torch._inductor.codecache")
    modules = getattr(getattr(cache, "PyCodeCache", None), "modules", ())
    kernels = {(module, name): each for module in modules for name, each in vars(module).items() if name[:4] == "cpp_"}
    label = getattr(torch._C._profiler, "_RecordFunctionFast", torch.profiler.record_function)

    def labelled(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            with label(name):
                return kernel(*args)

        return run

    for (module, name), kernel in kernels.items():
        setattr(module, name, labelled(name, kernel))
    try:
        yield
    finally:
        for (module, name), kernel in kernels.items():
            setattr(module, name, kernel)


def hide_from_dynamo(*functions: Callable[..., Any]) -> None:
    """Keeps Dynamo from compiling functions that the interpreter calls in the middle of a compiled call."""
    frames = private("torch._dynamo.eval_frame")
    never = frames.FrameExecStrategy(frames.FrameAction.SKIP, frames.FrameAction.SKIP)
    for function in functions:
        frames.set_code_exec_strategy(function.__code__, never)


def pass_seconds() -> dict[str, float]:
    """The seconds so far in each of the compiler's named passes. A pass includes those nested in it."""
    timings = private("torch._dynamo.utils", "compilation_time_metrics") or {}
    return {str(name)[:100]: sum(each) for name, each in timings.items()}


def trace_to(folder: str) -> None:
    """Starts the `TORCH_TRACE` log, which torch otherwise sets up only when it is imported."""
    os.environ["TORCH_TRACE"] = folder
    logs = private("torch._logging._internal")
    logs.LOG_TRACE_HANDLER = None
    logs._init_logs()
    del os.environ["TORCH_TRACE"]  # or it would pass for a variable that the case sets


def time_tracing() -> dict[CodeType, tuple[int, float]]:
    """Gives a table that fills with the bytecodes that Dynamo traces in each function, and its own seconds there."""
    found: dict[CodeType, tuple[int, float]] = {}
    inlined = [0.0]

    def on_step(original: Any, translator: Any) -> Any:
        inlined.append(0.0)
        started = time.perf_counter()
        try:
            return original(translator)
        finally:
            spent = time.perf_counter() - started
            steps, seconds = found.get(translator.f_code, (0, 0.0))
            found[translator.f_code] = steps + 1, seconds + spent - inlined.pop()
            inlined[-1] += spent

    around(private("torch._dynamo.symbolic_convert", "InstructionTranslatorBase"), "step", on_step)
    return found
