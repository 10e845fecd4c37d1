"""Extracts paired values by round. Ratios are formed only between workers of the same round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from drperf.perf.judge.workload import same_inputs
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import Place, Round, Sample
from drperf.perf.model.metrics import Metric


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
    """Return the rounds that have both workers, each with the two samples."""
    return [(r, r.by_place[old], r.by_place[new]) for r in rounds if old in r.by_place and new in r.by_place]


def alike(old: Sample, new: Sample) -> bool:
    """Whether both ran, on the same inputs and as the same kind of program."""
    return old.status == new.status == "ok" and old.kind == new.kind and same_inputs(old, new)


def series(rounds: Sequence[Round], metric: Metric, old: Place, new: Place) -> Series:
    found = Series([], [])
    for taken in rounds:
        readings = taken.readings[metric]
        before, after = readings.get(old), readings.get(new)
        if before and after and before[1] == after[1] and same_inputs(taken.by_place[old], taken.by_place[new]):
            found.old.append(before[0])
            found.new.append(after[0])
    return found


def gap_in(taken: Round, tree: str) -> float | None:
    """Return a tree's log gap, or None unless both modes are verified and timed."""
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
