"""Turns the repeated timings of one process into one sample with a standard error."""

import math

from drperf.perf.formats.saved import Measure

MIN_CALLS = 5
IQR_IN_DEVIATIONS = 1.349
# The standard error of the median of n normal values is this many interquartile ranges over the root of n.
_MEDIAN_ERROR = 1.2533 / IQR_IN_DEVIATIONS


def median_measure(median: float, iqr: float | None, count: float, factor: float = 1) -> Measure:
    """The median times `factor`, with its relative error if there are enough timings to estimate one."""
    if iqr is None or not (0 <= iqr < math.inf and count >= MIN_CALLS and median > 0):
        return Measure((median * factor,))
    return Measure((median * factor,), _MEDIAN_ERROR * iqr / median / math.sqrt(count))
