"""Estimates of a log ratio from one value per round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median

from scipy.special import stdtrit

from drperf.perf.model.comparison import Noise

CLIP_SDS = 2.5


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean log ratio. `se` is shrunk toward the prior; `wary_se`, for blocking, is at least `own_se`."""

    rounds: int
    mean: float
    se: float
    wary_se: float
    df: float
    own_se: float | None = None  # from the rounds alone

    @property
    def change(self) -> float:
        return math.expm1(self.mean)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `change`."""
        half = self.margin(0.025)
        return math.expm1(self.mean - half), math.expm1(min(self.mean + half, 100))

    def margin(self, alpha: float) -> float:
        """Return the margin of error at the one-sided significance level `alpha`."""
        return critical(alpha, self.df) * self.wary_se

    def se_after(self, rounds: int) -> float:
        """Project the standard error after `rounds` rounds in total, ignoring the prior."""
        return (self.se if self.own_se is None else self.own_se) * math.sqrt(self.rounds / rounds)

    def less(self, others: Sequence["Estimate"]) -> "Estimate":
        """Subtract other log changes from this one, and add their uncertainty."""
        if not others:
            return self
        added = math.hypot(*(other.se for other in others))
        mean = self.mean - sum(other.mean for other in others)
        se, wary_se = math.hypot(self.se, added), math.hypot(self.wary_se, added)
        return Estimate(self.rounds, mean, se, wary_se, self.df, self.own_se)


def estimate(values: Sequence[float], prior: Noise, processes: int = 2) -> Estimate:
    """Return a moderated t estimate. Each value combines the noise of `processes` processes."""
    count = len(values)
    expected = processes * prior.sd**2
    kept = _clipped(values, math.sqrt(expected))
    own = variance(kept)
    df = prior.df + count - 1
    moderated = (prior.df * expected + (count - 1) * own) / df
    se, own_se = math.sqrt(moderated / count), math.sqrt(own / count)
    return Estimate(count, sum(kept) / count, se, max(se, own_se), df, own_se)


def variance(values: Sequence[float]) -> float:
    if len(values) < 2:
        return 0.0
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)


@lru_cache(maxsize=4096)
def critical(alpha: float, df: float) -> float:
    return -float(stdtrit(df, alpha))


def _clipped(values: Sequence[float], expected_sd: float) -> Sequence[float]:
    """Winsorize outliers, but keep values near zero: with bimodal timings they are evidence of no change."""
    if len(values) < 3:
        return values
    centre = median(values)
    sd = max(expected_sd, 1.4826 * median([abs(value - centre) for value in values]))
    reach = max(CLIP_SDS * sd, abs(centre))
    # Clip at most a quarter of the rounds on each side.
    ordered, most = sorted(values), max(len(values) // 4, 1)
    low, high = min(centre - reach, ordered[most]), max(centre + reach, ordered[-1 - most])
    return [min(max(value, low), high) for value in values]
