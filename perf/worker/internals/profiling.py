"""Readings from torch's profiler."""

import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch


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
