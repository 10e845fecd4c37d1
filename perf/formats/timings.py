"""Extracts a round's timings from the result file that a command case wrote."""

import math

from drperf.perf.errors import InputError
from drperf.perf.formats.saved import LATENCY, SKIPPED, Quantity, SavedBenchmark, SavedResults, by_name, label, varying
from drperf.perf.judge.command_cases import FAILED, MAX_BENCHMARKS

MAX_NAME = 400
MAX_VALUES = 200


def timings_ms(saved: SavedResults) -> dict[str, tuple[float, ...]]:
    """Timings by benchmark name: `FAILED` for a failure, and empty for an accuracy check that passed."""
    found: dict[str, tuple[float, ...]] = {}
    for group in by_name(saved.benchmarks).values():
        traits = varying(group)
        for benchmark in group:
            found |= _timings(label(benchmark, traits), benchmark)
    if not found:
        raise InputError("$DRPERF_OUTPUT: has no latency, throughput or accuracy, which are all that a command judges.")
    if len(found) > MAX_BENCHMARKS:
        raise InputError(f"$DRPERF_OUTPUT: has over {MAX_BENCHMARKS:,} benchmarks. Split them among commands.")
    if len(longest := max(found, key=len)) > MAX_NAME:
        raise InputError(f"$DRPERF_OUTPUT: the name {longest[:60]!r}… has over {MAX_NAME} characters. Shorten it.")
    return found


def _timings(name: str, benchmark: SavedBenchmark) -> dict[str, tuple[float, ...]]:
    words = {word for runs in benchmark.checks.values() for word in runs if word}
    if words:
        return {} if words == {SKIPPED} else {name: FAILED}
    timed = [quantity for quantity in benchmark.measures if _is_timing(quantity)]
    if not timed:
        return {name: ()} if "accuracy" in benchmark.checks else {}
    return {
        name if quantity == LATENCY else f"{name}:{quantity.name}": tuple(
            math.nan if not value > 0 else 1000 / value if quantity.higher_is_better else value
            for value in benchmark.measures[quantity].values[:MAX_VALUES]
        )
        for quantity in timed
    }


def _is_timing(quantity: Quantity) -> bool:
    """Whether it is a latency, or a rate that can be inverted into one."""
    return quantity.metric == "throughput" or (quantity.metric, quantity.unit) == ("latency", "ms")
