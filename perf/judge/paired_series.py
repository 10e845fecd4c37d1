"""The paired changes of a time series: each point's commit timed beside that of the point before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from drperf.perf.judge.estimate import critical
from drperf.perf.judge.noise import DEFAULT_DF

# What one point's rounds add to the degrees of freedom of the pooled error.
_DF_OF_A_POINT = 3
# With fewer changes than this, their scatter may be that of real steps.
_LEAST_FOR_SCATTER = 8


@dataclass(frozen=True)
class PairedChange:
    """The product of the paired changes over a range, with its 95% interval. Differences between machines cancel."""

    change: float
    interval: tuple[float, float]

    def backs(self, change: float) -> bool | None:
        """Return whether this bears a change out: False if it is clearly under half of it, None if inconclusive."""
        near, far = sorted(math.log1p(end) / math.log1p(change) for end in self.interval)
        return False if far < 0.5 else True if near > 0 else None


@dataclass(frozen=True, eq=False)
class PairedSeries:
    """Each point's log change from the point before it, with its standard error.

    Both are NaN for a point that was not paired, and zero for one that was proved to be the same program.
    """

    changes: NDArray[np.float64]
    errors: NDArray[np.float64]

    @staticmethod
    def unpaired(count: int) -> "PairedSeries":
        return PairedSeries(np.full(count, np.nan), np.full(count, np.nan))

    @staticmethod
    def of_sums(chains: Sequence[int], totals: Sequence[float], variances: Sequence[float]) -> "PairedSeries":
        """Return the series behind running sums, which start again wherever the number in `chains` changes."""
        is_paired = np.diff(chains, prepend=np.nan) == 0
        changes, errors = np.diff(totals, prepend=0.0), np.sqrt(np.diff(variances, prepend=0.0).clip(0))
        return PairedSeries(np.where(is_paired, changes, np.nan), np.where(is_paired, errors, np.nan))

    def between(self, start: int, end: int) -> PairedChange | None:
        """Return the change from one point to a later one, or None if a point on the way was not paired."""
        span = slice(start + 1, end + 1)
        total, margin = float(self.changes[span].sum()), 2 * math.sqrt((self.errors[span] ** 2).sum())
        if end <= start or math.isnan(total):
            return None
        change, low, high = (math.expm1(min(max(log, -30), 30)) for log in (total, total - margin, total + margin))
        return PairedChange(change, (low, high))

    def without(self, points: Sequence[int]) -> "PairedSeries":
        """Return the series with the changes at these points taken out. Their uncertainty stays."""
        changes = self.changes.copy()
        changes[list(points)] *= 0
        return PairedSeries(changes, self.errors)

    def significant(self, alpha: float, least_score: float = 0) -> NDArray[np.bool_]:
        """Mark the changes that differ from zero at level `alpha`, and by at least `least_score` standard errors.

        A few rounds can agree by chance, so no error is taken to be less than what is typical of the series.
        """
        timed = self.errors > 0
        if not (count := int(timed.sum())):
            return timed
        typical = max(float(np.median(self.errors[timed])), self._spread if count >= _LEAST_FOR_SCATTER else 0)
        score = max(critical(alpha, DEFAULT_DF + _DF_OF_A_POINT * count), least_score)
        return timed & (np.abs(self.changes) >= score * np.maximum(self.errors, typical))

    @cached_property
    def scatter(self) -> float:
        """The standard deviation of one change as successive ones show it, which a steady slope does not raise."""
        changes = self.changes[self.errors > 0]
        return float(np.median(np.abs(np.diff(changes)))) / 0.954 if len(changes) > 2 else math.inf

    @cached_property
    def _spread(self) -> float:
        return float(np.median(np.abs(self.changes[self.errors > 0]))) / 0.675
