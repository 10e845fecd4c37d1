"""Values by round. A ratio is only ever formed between workers of one round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from perf.case import Metric, Mode
from perf.evidence import Place, Round, Sample

# Readings below these are too coarse for a ratio.
LEAST_COMPILE_S = 0.1
LEAST_MEMORY_MB = 1.0


@dataclass(frozen=True, slots=True)
class Series:
    """The log values of two sides, in the rounds that can compare them."""

    old: list[float]
    new: list[float]

    @property
    def changes(self) -> list[float]:
        return [new - old for old, new in zip(self.old, self.new, strict=True)]

    @property
    def typical_old(self) -> float:
        return math.exp(median(self.old))


def sides(rounds: Sequence[Round], old: Place, new: Place) -> list[tuple[Round, Sample, Sample]]:
    """The rounds that hold both places, with their samples."""
    return [(r, r.by_place[old], r.by_place[new]) for r in rounds if old in r.by_place and new in r.by_place]


def alike(old: Sample, new: Sample) -> bool:
    """Whether both ran, on the same inputs and as the same kind of program."""
    return old.status == new.status == "ok" and old.shapes == new.shapes and old.inputs == new.inputs


def reading(taken: Round, sample: Sample, metric: Metric) -> float | None:
    if metric == "latency":
        return taken.latency_ms.get((sample.tree, sample.mode))
    if metric == "memory":
        return _at_least(sample.memory_mb, LEAST_MEMORY_MB)
    return _at_least(sample.compile_s, LEAST_COMPILE_S) if taken.cold else None


def series(rounds: Sequence[Round], metric: Metric, old: Place, new: Place) -> Series:
    found = Series([], [])
    for taken, before, after in sides(rounds, old, new):
        if alike(before, after) and (a := reading(taken, before, metric)) and (b := reading(taken, after, metric)):
            found.old.append(math.log(a))
            found.new.append(math.log(b))
    return found


def gap_in(taken: Round, tree: str) -> float | None:
    """The log gap of a tree, where both of its modes are verified and timed."""
    modes: tuple[Mode, Mode] = ("backed", "unbacked")
    if all((tree, m) in taken.latency_ms and taken.by_place[tree, m].shapes == "verified" for m in modes):
        return math.log(taken.latency_ms[tree, "unbacked"] / taken.latency_ms[tree, "backed"])
    return None


def gap_series(rounds: Sequence[Round], base: str, head: str) -> Series:
    found = Series([], [])
    for taken in rounds:
        old, new = gap_in(taken, base), gap_in(taken, head)
        if old is not None and new is not None and alike(*(taken.by_place[t, "backed"] for t in (base, head))):
            found.old.append(old)
            found.new.append(new)
    return found


def _at_least(value: float | None, least: float) -> float | None:
    return max(value, least) if value is not None and abs(value) < 1e12 else None
