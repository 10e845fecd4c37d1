"""Collects the evidence for one cell's verdict: its rounds, generated code and logs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from drperf.bot.report.plots import Scale
from drperf.perf.judge.command_cases import split
from drperf.perf.judge.explain import code_diff, explain
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.evidence import Fault, Place, Round, Sample
from drperf.perf.model.metrics import Metric

DRAWN_ROUNDS = 12
_DRAWN_TURNS = 40
_SHOWN_LINES = 400


@dataclass(frozen=True)
class SideEvidence:
    """One worker's measurements in one round."""

    sample: Sample
    readings: Mapping[Metric, float]
    turns: Sequence[float]

    def unit(self, metric: Metric) -> str:
        return self.sample.unit_of(metric)


@dataclass(frozen=True)
class _RoundEvidence:
    round: Round
    old: SideEvidence | None
    new: SideEvidence | None

    @property
    def change(self) -> float | None:
        before, after = (side.readings.get("latency") if side else None for side in (self.old, self.new))
        return after / before - 1 if before and after else None


class CellEvidence:
    """The data on a cell's page. Without a base, unbacked code is diffed against backed code."""

    def __init__(self, rounds: Sequence[Round], base: str | None, head: str, mode: Mode) -> None:
        old, new = (base or "", mode), (head, mode)
        self.rounds = [_RoundEvidence(r, _side(r, old), _side(r, new)) for r in rounds if new in r.by_place]
        sides = [side for taken in self.rounds for side in (taken.old, taken.new) if side]
        self.metrics = list(dict.fromkeys(metric for side in sides for metric in side.readings))
        self.drawn = self.rounds[-DRAWN_ROUNDS:]
        turns = sorted(ms for t in self.drawn for side in (t.old, t.new) if side for ms in side.turns)
        # Leave the slowest 2% of turns out of the scale, so that outliers do not flatten the plot.
        self.scale = Scale.around(turns[: len(turns) - len(turns) // 50]) if turns else None
        against: Place = (head, "backed") if base is None and mode == "unbacked" else old
        self.explanation = explain(rounds, against, new)
        before, after = _code(rounds, against), _code(rounds, new)
        self.diff = _shown(code_diff(before, after, context=3)) if before and after else None
        self.code = _shown(after.splitlines()) if after and not self.diff else None
        self.sweep = _sweep(rounds, old, new)
        self.faults = list(self._faults())

    def _faults(self) -> Iterator[tuple[str, int, Fault]]:
        """Yield each distinct fault with its side and the number of the first round that had it."""
        seen = set()
        for number, taken in enumerate(self.rounds, 1):
            for name, side in (("new", taken.new), ("old", taken.old)):
                for _, fault in side.sample if side else ():
                    if isinstance(fault, Fault) and (name, fault.message) not in seen:
                        seen.add((name, fault.message))
                        yield name, number, fault


def rounds_by_name(case: Case, rounds: Sequence[Round]) -> dict[str, Sequence[Round]]:
    """Return rounds by name: one entry for a model; for a command, one more per benchmark."""
    return {part.name: own for part, own in split(case, rounds)}


def _side(taken: Round, place: Place) -> SideEvidence | None:
    if (sample := taken.by_place.get(place)) is None:
        return None
    readings = {metric: math.exp(found[place][0]) for metric, found in taken.readings.items() if place in found}
    turns = [median(turn) for turn in sample.turns_ms[:_DRAWN_TURNS] if turn] if "latency" in readings else []
    return SideEvidence(sample, readings, [ms for ms in turns if 0 < ms < 1e12])


def _sweep(rounds: Sequence[Round], *places: Place) -> dict[str, list[float | str | None]]:
    """Return each worker's latest latency or failure message, by shape."""
    found: dict[str, list[float | str | None]] = {}
    for taken in rounds:
        for column, place in enumerate(places):
            for timing in taken.by_place[place].sweep if place in taken.by_place else ():
                shape = ", ".join(f"{name}={size}" for name, size in timing.sizes.items())
                row = found.setdefault(shape, [None] * len(places))
                row[column] = median(timing.wall_ms) if timing.wall_ms else timing.failure
    return found


def _code(rounds: Sequence[Round], place: Place) -> str | None:
    samples = (taken.by_place.get(place) for taken in reversed(rounds))
    return next((s.program.code for s in samples if s and s.program and s.program.code), None)


def _shown(lines: Sequence[str]) -> str:
    return "\n".join([*(line[:400] for line in lines[:_SHOWN_LINES]), *(["…"] if len(lines) > _SHOWN_LINES else [])])
