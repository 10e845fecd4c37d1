"""Describes what the compiler made: counts read from the generated code, and where a call's time goes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .internals.profiling import kernels_labelled

_MAX_CODE = 200_000
_MAX_OPERATORS = 60
_RESTORE = "drperf restore"
_BOILERPLATE = re.compile(
    r"\s*(#(?!pragma|if|else|endif|define)|//|import |from \S+ import |$)|\w+ = (torch\.(_C|ops)\.|AsyncCompile\()"
)
_KERNEL = re.compile(r"^\s*(?:(?:cpp|triton)_\w+?(?:\.run)?)\(", re.M)
_EXTERN = re.compile(r"^\s*(?:\w+ = )?(?:extern_kernels|torch\.ops|(?=aten\.))\.?([\w.]+)\(", re.M)
# In a generated kernel, and in a template such as max-autotune's.
_WIDE_INDEX = re.compile(r"program_id\(\d\)\.to\(tl\.int64\)|INDEX_DTYPE : tl\.constexpr = tl\.int64")


def describe(sources: list[str]) -> dict[str, Any]:
    """The fields of `Program` for the generated code. Kernels count by launch, as one may serve many layers."""
    if not sources:
        return {}
    code = "\n\n".join(map(normalise, sources))
    index_bits: int | None
    if "@triton.jit" in code:
        index_bits = 64 if _WIDE_INDEX.search(code) else 32
    else:
        index_bits = 64 if "for(int64_t " in code else None
    return {
        "kernels": len(_KERNEL.findall(code)),
        "extern_calls": dict(Counter(name.removesuffix(".default") for name in _EXTERN.findall(code))),
        "runtime_asserts": code.count("raise RuntimeError("),
        "index_bits": index_bits,
        "code": code if len(code) <= _MAX_CODE else code[:_MAX_CODE].rpartition("\n")[0] + "\n# (cut short)",
    }


def normalise(source: str) -> str:
    """Strips comments, paths, hashes and the self-benchmark from generated code, and renumbers its symbols."""
    source = re.split(r"^def (?:get_args|benchmark_compiled_module)\(", source, flags=re.M)[0]
    source = re.sub(r'\A\s*r?""".*?"""', "", source, flags=re.S)
    lines = [line.partition("  # ")[0].rstrip() for line in source.splitlines() if not _BOILERPLATE.match(line)]
    code = re.sub(r"""(?<=["'])/[^\s"']+/""", "", "\n".join(lines))
    code = re.sub(r"\b(?:[a-z2-7]{51,52}|[0-9A-Fa-f]{40,})\b", "HASH", code)
    code = re.sub(r"^ *buf\d+ = None\n", "", code, flags=re.M)
    return _renumbered(_renumbered(code, r"\b[su]\d+\b", "s"), r"\bbuf\d+\b", "buf")


def _renumbered(code: str, pattern: str, prefix: str) -> str:
    numbers: dict[str, int] = {}
    return re.sub(pattern, lambda match: f"{prefix}{numbers.setdefault(match[0], len(numbers))}", code)


def operator_times(run: Callable[[], object], restore: Callable[[], None], calls: int, device: str) -> dict[str, float]:
    """Self time per call in microseconds. Kernels lose their serial numbers, which shift when one is added."""
    with (
        kernels_labelled(),
        torch.autograd.profiler.profile(use_device="cuda" if device == "cuda" else None, use_kineto=True) as profile,
    ):
        for _ in range(calls):
            with torch.profiler.record_function(_RESTORE):
                restore()
            run()
    return summarise(profile.function_events, calls, device)


def summarise(events: Iterable[Any], calls: int, device: str) -> dict[str, float]:
    """Sums the profiler's events by operator, less the restoring between calls."""
    times: list[tuple[str, float]] = []
    for event in events:
        # A GPU's events have no parents, and its annotations span the kernels inside them.
        if device == "cpu" and not _is_restoring(event):
            times.append((event.name, event.self_cpu_time_total))
        elif event.device_type.name == "CUDA" and not event.is_user_annotation:
            times.append((event.name, event.self_device_time_total))
        elif _is_restoring(event):
            times += [(kernel.name, -kernel.duration) for kernel in event.kernels if kernel.name != _RESTORE]
    totals: dict[str, float] = {}
    for name, spent in times:
        name = re.sub(r"_\d+$|(?<=CompiledFxGraph) .*|(?<=Compiled Region):.*", "", name).strip("# ")[:200]
        totals[name] = totals.get(name, 0) + spent / calls
    slowest = sorted(totals, key=lambda name: -totals[name])[:_MAX_OPERATORS]
    return {name: round(totals[name], 2) for name in slowest if totals[name] >= 0.005}


def _is_restoring(event: Any) -> bool:
    return event is not None and (event.name == _RESTORE or _is_restoring(event.cpu_parent))
