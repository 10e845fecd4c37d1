"""Maps the column and metric names of PyTorch's files to quantities, units and directions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from drperf.perf.formats.saved import (
    CALL_OVERHEAD,
    COMPILE_TIME,
    COMPRESSION,
    GRAPH_BREAKS,
    LATENCY,
    MEMORY,
    SKIPPED,
    SPEEDUP,
    Check,
    Measure,
    Quantity,
    SavedBenchmark,
)

BYTES_IN_MB = 2**20
ZERO_ROW = "a row of zeros, which marks a failed run"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "seconds": 1, "min": 60}
_BYTES = {"b": 1, "bytes": 1, "kb": 2**10, "kib": 2**10, "mb": 2**20, "mib": 2**20, "gb": 1e9, "gib": 2**30}
# Each name's quantity, and the unit to assume where the name gives none.
_KNOWN: dict[str, tuple[Quantity, str | None]] = {
    "abs_latency": (LATENCY, "ms"),
    "compilation_latency": (COMPILE_TIME, "s"),
    "dynamo_peak_mem": (MEMORY, "gb"),
    "call_overhead": (CALL_OVERHEAD, "us"),
    "graph_breaks": (GRAPH_BREAKS, None),
    "speedup": (SPEEDUP, None),
    "compression_ratio": (COMPRESSION, None),
}
# They describe eager, or are counts that are neither good nor bad.
_DESCRIPTIVE = {
    *("eager_peak_mem", "baseline", "speedup_vs_baseline", "calls_captured", "unique_graphs", "unique_graph_breaks"),
    *("fallbacks_to_eager", "autograd_captures", "autograd_compiles", "cudagraph_skips"),
}
_RATE = re.compile(
    r"throughput|bandwidth|flops|(per_|/_?)([num]?s|sec(ond)?s?|min(ute)?|h(ou)?r)(?![a-z])"
    r"|(?<![a-z])(qps|tps|fps)(?![a-z])"
)
# `time_saved` and `tokens_per_gb` mention a cost without being one.
_NO_COST = re.compile(r"(^|_)(speedup|saved|savings?|reduction|improvement|free|available)(_|$)|_per$")
_UNITS = "|".join((*_SECONDS, *_BYTES))
# `_min` and `_b` at the end of a name are seldom units.
_WITH_UNIT = re.compile(rf"(.+?)(?:_?[(\[]({_UNITS}|x)[)\]]|_(?!min$|b$)({_UNITS}))")
_LONGEST_NAME = 400
_WRONG = ("fail_accuracy", "not_bitwise_equivalent", "fail_batch_invariance")


def snake_case(name: str) -> str:
    """Turns `Abs Latency` and `absLatency` into `abs_latency`."""
    spaced = name if re.search(r"[\s_(\[]", name.strip()) else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\s_-]+", "_", spaced.strip().lower())


def is_known(name: str) -> bool:
    found = quantity_of(name)
    return found is not None and any(found[0] == quantity for quantity, _ in _KNOWN.values())


@lru_cache(maxsize=1024)
def quantity_of(given: str) -> tuple[Quantity, float] | None:
    """The name's quantity and the factor that converts values to its unit, or None if it is never judged."""
    name = snake_case(given[:_LONGEST_NAME])
    if _RATE.search(name):
        return Quantity(name, "throughput", None, "latency", higher_is_better=True), 1
    parts = _WITH_UNIT.fullmatch(name)
    stem, unit = (parts[1], parts[2] or parts[3]) if parts else (name, None)
    if stem in _DESCRIPTIVE:
        return None
    if stem in _KNOWN:
        quantity, unit = _KNOWN[stem][0], unit or _KNOWN[stem][1]
    elif _NO_COST.search(stem):
        return Quantity(name, name, None, "latency", higher_is_better=None), 1
    elif "instruction_count" in stem:
        like = COMPILE_TIME if "compil" in stem else LATENCY
        return replace(like, name=stem, unit="instructions", steady=True), 1
    elif unit in _BYTES or (not unit and re.search(r"(^|_)mem(ory)?(_|$)", stem)):
        quantity = replace(MEMORY, name=stem)
    elif unit in _SECONDS or (not unit and re.search(r"(^|_)(latency|time|duration)(_|$)", stem)):
        quantity = replace(COMPILE_TIME if "compil" in stem else LATENCY, name=stem)
    else:
        return Quantity(name, name, None, "latency", higher_is_better=None), 1
    if quantity.unit in _SECONDS and unit in _SECONDS:
        return quantity, _SECONDS[unit] / _SECONDS[quantity.unit]
    if quantity.unit == "MB" and unit in _BYTES:
        return quantity, _BYTES[unit] / BYTES_IN_MB
    return (quantity if stem in _KNOWN and quantity.unit in (None, "x") else replace(quantity, unit=unit)), 1


def harness_benchmark(
    name: str, traits: Mapping[str, str], numbers: Mapping[str, Sequence[float]], statuses: Sequence[str]
) -> SavedBenchmark:
    """Builds a benchmark from a CSV row or one model's v3 records. `statuses` come from an accuracy run."""
    values: dict[Quantity, list[float]] = {}
    for column, own in numbers.items():
        if own and (found := quantity_of(column)):
            values.setdefault(found[0], []).extend(value * found[1] for value in own)
    timings = [values[quantity] for quantity in (LATENCY, SPEEDUP) if quantity in values]
    if statuses:
        checks = _checks([word.strip().lower() for word in statuses])
        values.pop(COMPILE_TIME, None)  # in an accuracy run it is another timer, under other settings
    elif timings and all(value == 0 for own in timings for value in own):
        checks = {"status": (ZERO_ROW,) * len(timings[0])}
    else:
        checks = {"status": (None,)}
    if None not in checks["status"]:
        return SavedBenchmark(name, {k: v for k, v in traits.items() if (k, v) != ("batch_size", "0")}, checks)
    # Upstream pads short rows with zeros, and writes them for what it did not measure. Its compile time is the
    # difference of two warm-ups, so it is negative where next to nothing is compiled.
    optional = (COMPILE_TIME, MEMORY, COMPRESSION)
    kept = {q: [value for value in own if not (q in optional and value <= 0)] for q, own in values.items()}
    return SavedBenchmark(
        name, traits, checks, {quantity: Measure(tuple(own)) for quantity, own in kept.items() if own}
    )


def _checks(statuses: Sequence[str]) -> dict[Check, tuple[str | None, ...]]:
    checked = [word for word in statuses if word == "pass" or word.startswith(_WRONG)]
    status = tuple(None if word in checked else SKIPPED if word == "pass_due_to_skip" else word for word in statuses)
    accuracy = tuple(None if word == "pass" else word for word in checked)
    return {"status": status, "accuracy": accuracy} if accuracy else {"status": status}
