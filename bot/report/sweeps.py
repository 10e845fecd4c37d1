"""Builds sweep tables by model and shape, with the implementations side by side."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from drperf.bot.report.figures import number
from drperf.bot.report.screen import Screen
from drperf.perf.model.evidence import ShapeTiming
from drperf.perf.model.results import Results

STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "median": statistics.median,
    "mean": statistics.fmean,
    "min": min,
    "max": max,
}


@dataclass(frozen=True)
class ShapeTable:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    failures: tuple[str, ...]


def shape_tables(results: Results) -> Iterator[ShapeTable]:
    """Return the last tree's sweep tables. Cases whose names differ only in brackets count as one model."""
    cases, tree = results.comparison.every_case, results.trees[-1].tree
    groups: dict[str, dict[str, ShapeTiming]] = defaultdict(dict)
    for taken in results.rounds:
        for sample in taken.samples:
            for timing in sample.sweep if sample.tree == tree and taken.case in cases else ():
                case = cases[taken.case]
                model, _, variant = case.name.removesuffix("]").partition("[")
                label = f"{variant} {sample.mode}".strip() if len(case.modes) > 1 or not variant else variant
                shape = ", ".join(f"{name}={value}" for name, value in timing.sizes.items())
                groups[f"{model}: {shape}"][label] = timing
    return (_table(title, timings) for title, timings in groups.items())


def print_sweeps(screen: Screen, results: Results) -> None:
    for table in shape_tables(results):
        screen.blank()
        screen.prose(table.title, style="bold")
        if table.rows:
            screen.table(table.header, table.rows, words=2)
        for failure in table.failures:
            screen.prose(failure, 2, "red")


def _table(title: str, timings: dict[str, ShapeTiming]) -> ShapeTable:
    rows = []
    clocks = {
        "device": {label: timing.device_ms for label, timing in timings.items()},
        "wall": {label: timing.wall_ms for label, timing in timings.items()},
    }
    for clock, calls in clocks.items():
        values = {label: [f(ms) for f in STATISTICS.values()] for label, ms in calls.items() if ms and min(ms) > 0}
        slowest = [max(column) for column in zip(*values.values(), strict=True)]
        for label in sorted(values, key=values.__getitem__):
            figures = (f"{number(ms)} ({most / ms:.2f}x)" for ms, most in zip(values[label], slowest, strict=True))
            rows.append((label + " (compiled again)" * timings[label].recompiled, clock, *figures))
    failures = tuple(f"{label}: {timing.failure}" for label, timing in timings.items() if timing.failure)
    return ShapeTable(title, ("implementation", "time", *(f"{name} ms" for name in STATISTICS)), tuple(rows), failures)
