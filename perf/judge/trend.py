"""Detects steps (change points) and creep (gradual drift) in a time series. They never block."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Logs = NDArray[np.float64]
# Window sizes on each side of a step. The short one finds a change that was soon reverted.
REACHES = (12, 4)
LEAST_POINTS = 3
# Thresholds in standard errors. They are high since every point is tested and the noise is heavy-tailed.
STEP_SCORE = 5.0
CREEP_SCORE = 4.0
_LEAST_NOISE = 5e-4


@dataclass(frozen=True)
class Step:
    """A level change between points `before` and `after`. `at` is the likeliest first point of the new level."""

    before: int
    at: int
    after: int
    old: float
    new: float

    @property
    def change(self) -> float:
        return self.new / self.old - 1


@dataclass(frozen=True)
class Trend:
    steps: tuple[Step, ...] = ()
    creep: float | None = None
    """The start-to-end change that the steps do not explain, if it is large and significant."""


def find_trend(values: Sequence[float], threshold: float) -> Trend:
    """Find steps and creep in positive values, oldest first. Changes under `threshold` count only as creep."""
    if len(values) < 2 * LEAST_POINTS:
        return Trend()
    logs = np.log(np.asarray(values, dtype=np.float64))
    # Use the upper quartile of successive differences, since with bimodal timings the median can be zero.
    noise = max(float(np.quantile(np.abs(np.diff(logs)), 0.75, method="lower")) / 1.63, _LEAST_NOISE)
    least = math.log1p(threshold)
    steps: list[Step] = []
    for reach in REACHES:
        for at in _candidates(logs, reach, noise, least):
            start = max([at - reach, 0, *(step.after for step in steps if step.at <= at)])
            end = min([at + reach, len(logs), *(step.before + 1 for step in steps if step.at > at)])
            if start < at < end and (step := _step(logs, start, end, noise, least)):
                steps.append(step)
    steps.sort(key=lambda step: step.at)
    return Trend(tuple(steps), _creep(logs, steps, noise, least))


def _candidates(logs: Logs, reach: int, noise: float, least: float) -> Iterator[int]:
    """Yield the indices where the means on either side differ most, strongest first."""
    sums = np.concatenate(([0.0], np.cumsum(logs)))
    at = np.arange(1, len(logs))
    start, end = np.maximum(at - reach, 0), np.minimum(at + reach, len(logs))
    size = np.abs((sums[end] - sums[at]) / (end - at) - (sums[at] - sums[start]) / (at - start))
    score = np.where(size >= least / 2, size / noise / np.sqrt(1 / (end - at) + 1 / (at - start)), 0)
    while score[best := int(score.argmax())] >= STEP_SCORE - 1:
        yield best + 1
        score[max(best - reach // 2, 0) : best + reach // 2 + 1] = 0


def _step(logs: Logs, start: int, end: int, noise: float, least: float) -> Step | None:
    window = logs[start:end].tolist()
    count = len(window)
    if count < 2 * LEAST_POINTS:
        return None
    costs = {split: _l1_cost(window[:split]) + _l1_cost(window[split:]) for split in range(1, count)}
    split = min(costs, key=costs.__getitem__)
    old, new = _median(window[:split]), _median(window[split:])
    spread = max(noise, 1.25 * costs[split] / (count - 2))
    error = 1.25 * spread * math.sqrt(1 / split + 1 / (count - split))
    if min(split, count - split) < LEAST_POINTS or abs(new - old) < max(least, STEP_SCORE * error):
        return None
    slope = (_median(window[count // 2 :]) - _median(window[: count // 2])) / (count / 2)
    if _l1_cost([value - slope * place for place, value in enumerate(window)]) <= costs[split]:
        return None
    # Widen the range to every split that fits nearly as well, and every point between the two levels.
    likely = [other for other, cost in costs.items() if cost <= costs[split] + 3 * spread]
    before, after = min(likely) - 1, max(likely)
    way = math.copysign(1, new - old)
    while before > 0 and way * (window[before] - old) > 4 * noise:
        before -= 1
    while after < count - 1 and way * (new - window[after]) > 4 * noise:
        after += 1
    return Step(start + before, start + split, start + after, math.exp(old), math.exp(new))


def _creep(logs: Logs, steps: Sequence[Step], noise: float, least: float) -> float | None:
    rest = logs.copy()
    for step in steps:
        rest[step.at :] -= math.log(step.new / step.old)
    count = max(LEAST_POINTS, len(rest) // 10)
    first, last = rest[:count], rest[-count:]
    # Outliers move the mean and bimodal timings move the median, so the two must agree.
    size = _median([0, float(np.median(last) - np.median(first)), float(last.mean() - first.mean())])
    # Each step's size is an estimate too.
    error = 1.25 * noise * math.sqrt(2 / count + 2 * len(steps) / REACHES[0])
    return math.expm1(size) if abs(size) >= max(least, CREEP_SCORE * error) else None


def _l1_cost(values: Sequence[float]) -> float:
    """Return the sum of absolute deviations from the median."""
    ordered, half = sorted(values), len(values) // 2
    return sum(ordered[len(values) - half :]) - sum(ordered[:half])


def _median(values: Sequence[float]) -> float:
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
