"""Each cell's history on trunk, with its step changes and its gradual drift."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from drperf.bot.report.plots import Scale
from drperf.bot.store import Store
from drperf.bot.store.points import Point, Reading
from drperf.perf.judge.paired_series import PairedChange, PairedSeries
from drperf.perf.judge.trend import LEAST_POINTS, Step, find_trend
from drperf.perf.model.case import Case, CellKey

# A longer range is sampled evenly down to this many runs, but for its last few, which are all read.
MAX_POINTS = 200
_LATEST_POINTS = 24


@dataclass(frozen=True)
class TrendChange:
    """A step change, introduced after the commit of `before` and no later than that of `after`."""

    step: Step
    before: Point
    after: Point
    is_recent: bool
    """Too few runs of trunk have followed it to show that it lasts."""

    @property
    def paired(self) -> PairedChange | None:
        return self.step.paired

    @property
    def confirmed(self) -> bool | None:
        """Whether paired measurements back the step: False if they show under half of it, None if inconclusive."""
        return self.paired.backs(self.step.change) if self.paired else None


class TrendLine:
    """One metric of one cell. `newest` is the number of trunk's latest run."""

    def __init__(self, cell: str, case: Case, metric: str, found: Sequence[tuple[Point, Reading]], newest: int) -> None:
        self.cell, self.case = cell, case
        self.name, self.mode, _, _ = CellKey.parse(cell)
        self.unit = found[-1][1].unit
        self.points = [point for point, reading in found if reading.unit == self.unit]
        values, _, *sums = zip(*(reading for _, reading in found if reading.unit == self.unit), strict=True)
        self.values: list[float] = list(values)
        self._pairs = PairedSeries.of_sums(*sums)
        self.threshold = case.thresholds.of(metric)
        trend = find_trend(self.values, self.threshold, self._pairs)
        self.creep, self.creep_paired = trend.creep, trend.creep_paired
        points, recent = self.points, newest - LEAST_POINTS + 1
        self.changes = [
            TrendChange(step, points[step.before], points[step.after], points[step.at].run > recent)
            for step in trend.steps
        ]

    @property
    def creep_confirmed(self) -> bool | None:
        """Like `TrendChange.confirmed`, for the creep."""
        return self.creep_paired.backs(self.creep) if self.creep and self.creep_paired else None

    def paired(self, start: int, end: int) -> PairedChange | None:
        """Return the paired change between two points, or None if a run between them was not paired."""
        return self._pairs.between(start, end % len(self.points))

    @cached_property
    def scale(self) -> Scale:
        return Scale.around(self.values, 2 * self.threshold)

    def outline(self, runs: Scale) -> str:
        """Return the points of an SVG polyline, in a 100 by 100 box."""
        corners = zip(self.points, self.values, strict=True)
        return " ".join(f"{runs.x(point.run):.1f},{self.scale.y(value):.0f}" for point, value in corners)

    @property
    def sort_key(self) -> tuple[float, float]:
        """A sort key that puts the code's slowdowns first, then its largest moves."""
        moves = [change.step.change for change in self.changes if change.confirmed is not False]
        moves.append((self.creep_confirmed is not False and self.creep) or 0)
        return -max(math.prod(1 + move for move in moves), 1), -max(map(abs, moves))


class RunRange:
    """The runs from `first` to `last` of one runner class."""

    def __init__(self, store: Store, runner: str, metric: str, first: int, last: int) -> None:
        self._store, self.runner, self.metric, self.first, self.last = store, runner, metric, first, last
        self.newest = store.points.last_run(runner)
        self.thinned = last - first >= MAX_POINTS
        self.points = store.points.get(
            runner, metric, _thinned(first, last) if self.thinned else range(first, last + 1)
        )
        self.scale = Scale(first - 0.5, max(last, first) + 0.5)

    def lines(self, only: str | None = None) -> list[TrendLine]:
        """Return each cell's line, or only that of the cell `only`. The worst come first, and those that ended last."""
        found: dict[str, list[tuple[Point, Reading]]] = defaultdict(list)
        for point in self.points:
            for cell, reading in point.readings().items():
                if only in (None, cell):
                    found[cell].append((point, reading))
        keys = {cell: CellKey.parse(cell).case for cell in found}
        cases = self._store.cases.get(set(keys.values()))
        known = ((cell, cases[key]) for cell, key in keys.items() if key in cases)
        lines = (TrendLine(cell, case, self.metric, found[cell], self.newest) for cell, case in known)
        return sorted(lines, key=lambda line: (self.has_ended(line), line.sort_key, line.cell))

    def has_ended(self, line: TrendLine) -> bool:
        """Return whether the range's last run has no reading of a line's cell."""
        return line.points[-1].run < self.last


def _thinned(first: int, last: int) -> list[int]:
    end, count = last - _LATEST_POINTS, MAX_POINTS - _LATEST_POINTS
    return [*(first + round(place * (end - first) / (count - 1)) for place in range(count)), *range(end + 1, last + 1)]
