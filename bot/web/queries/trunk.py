"""Each cell's history on trunk, with its step changes and its gradual drift."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from drperf.bot.report.plots import Scale
from drperf.bot.store import Store
from drperf.bot.store.points import Point, Reading
from drperf.perf.judge.trend import Step, find_trend
from drperf.perf.model.case import Case, CellKey
from drperf.perf.model.metrics import Thresholds

# A longer range is sampled evenly down to this many runs.
MAX_POINTS = 200


@dataclass(frozen=True)
class PairedChange:
    """The product of the paired commit-to-commit changes over a range. Differences between machines cancel out."""

    change: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class TrendChange:
    """A step change, introduced after the commit of `before` and no later than that of `after`."""

    step: Step
    before: Point
    after: Point
    paired: PairedChange | None

    @property
    def confirmed(self) -> bool | None:
        """Whether paired measurements back the step: False if they show under half of it, None if inconclusive."""
        if self.paired is None:
            return None
        near, far = sorted(math.log1p(end) / math.log1p(self.step.change) for end in self.paired.interval)
        return False if far < 0.5 else True if near > 0 else None


class TrendLine:
    """One metric of one cell."""

    def __init__(self, cell: str, case: Case, metric: str, found: Sequence[tuple[Point, Reading]]) -> None:
        self.cell, self.case = cell, case
        self.name, self.mode, _, _ = CellKey.parse(cell)
        self.unit = found[-1][1].unit
        self.points = [point for point, reading in found if reading.unit == self.unit]
        self._readings = [reading for _, reading in found if reading.unit == self.unit]
        self.values = [reading.value for reading in self._readings]
        self.threshold: float = getattr(case.thresholds, metric, Thresholds().latency)
        trend = find_trend(self.values, self.threshold)
        self.creep = trend.creep
        self.changes = [
            TrendChange(step, self.points[step.before], self.points[step.after], self.paired(step.before, step.after))
            for step in trend.steps
        ]

    def paired(self, start: int, end: int) -> PairedChange | None:
        """Return the paired change between two points, or None if a run between them was not paired."""
        old, new = self._readings[start], self._readings[end]
        if old.since != new.since or old is new:
            return None
        total, margin = new.total - old.total, 2 * math.sqrt(max(new.variance - old.variance, 0))
        change, low, high = (math.expm1(min(max(log, -30), 30)) for log in (total, total - margin, total + margin))
        return PairedChange(change, (low, high))

    @cached_property
    def scale(self) -> Scale:
        return Scale.around(self.values, 2 * self.threshold)

    def outline(self, runs: Scale) -> str:
        """Return the points of an SVG polyline, in a 100 by 100 box."""
        corners = zip(self.points, self.values, strict=True)
        return " ".join(f"{runs.x(point.run):.1f},{self.scale.y(value):.0f}" for point, value in corners)

    @property
    def sort_key(self) -> tuple[float, float]:
        """A sort key that puts slowdowns first, then the largest moves."""
        moves = [change.step.change for change in self.changes if change.confirmed is not False] + [self.creep or 0]
        return -max(math.prod(1 + move for move in moves), 1), -max(map(abs, moves))


class RunRange:
    """The runs from `first` to `last` of one runner class."""

    def __init__(self, store: Store, runner: str, metric: str, first: int, last: int) -> None:
        self._store, self.metric, self.first, self.last = store, metric, first, last
        self.thinned = last - first >= MAX_POINTS
        count = min(last - first + 1, MAX_POINTS)
        runs = [first + round(place * (last - first) / max(count - 1, 1)) for place in range(count)]
        self.points = store.points.get(runner, metric, runs)
        self.scale = Scale(first - 0.5, max(last, first) + 0.5)

    def lines(self, only: str | None = None) -> list[TrendLine]:
        """Return each cell's line, worst first, or only that of the cell `only`."""
        found: dict[str, list[tuple[Point, Reading]]] = defaultdict(list)
        for point in self.points:
            for cell, reading in point.readings().items():
                if only in (None, cell):
                    found[cell].append((point, reading))
        keys = {cell: CellKey.parse(cell).case for cell in found}
        cases = self._store.cases.get(set(keys.values()))
        lines = (TrendLine(cell, cases[key], self.metric, found[cell]) for cell, key in keys.items() if key in cases)
        return sorted(lines, key=lambda line: (line.sort_key, line.cell))
