"""Detects steps (change points) and creep (gradual drift) in a time series. They never block.

A series may come with paired changes: each point's commit timed beside the one before it. Those leave the machine
out, so they can show a step at once, and tell a step of the code from one of the machine.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from drperf.perf.judge.paired_series import PairedChange, PairedSeries

Logs = NDArray[np.float64]
# Window sizes on each side of a step. The short one finds a change that was soon reverted.
REACHES = (12, 4)
LEAST_POINTS = 3
# Thresholds in standard errors. They are high since every point is tested and the noise is heavy-tailed.
STEP_SCORE = 5.0
CREEP_SCORE = 4.0
# For a slope in place of a step that has already been found.
_RAMP_SCORE = 3.0
# One-sided significance levels for a single paired change: by itself, and where the values jump with it.
_ALONE_ALPHA = 1e-5
_BACKED_ALPHA = 3e-4
_LEAST_NOISE = 5e-4


@dataclass(frozen=True)
class Step:
    """A level change between points `before` and `after`. `at` is the likeliest first point of the new level."""

    before: int
    at: int
    after: int
    old: float
    new: float
    paired: PairedChange | None = None
    """The paired change from `before` to `after`, without that of any other step."""

    @property
    def change(self) -> float:
        return self.new / self.old - 1


@dataclass(frozen=True)
class Trend:
    steps: tuple[Step, ...] = ()
    creep: float | None = None
    """The start-to-end change that the steps do not explain, if it is large and significant."""
    creep_paired: PairedChange | None = None
    """With creep, the product of the paired changes outside the steps."""


@dataclass(frozen=True)
class _Ramp:
    """A move from point `start` to point `end`, in increments that are each under the threshold."""

    start: int
    end: int


def find_trend(values: Sequence[float], threshold: float, paired: PairedSeries | None = None) -> Trend:
    """Find steps and creep in positive values, oldest first. Changes under `threshold` count only as creep.

    A step may have fewer than `LEAST_POINTS` points after it, and is then not yet known to last.
    """
    if len(values) < 2:
        return Trend()
    logs, least = np.log(np.asarray(values, dtype=np.float64)), math.log1p(threshold)
    paired = paired or PairedSeries.unpaired(len(logs))
    noise = _noise(logs, paired)
    jumps = list(_paired_steps(logs, paired, noise, least))
    if len(logs) < 2 * LEAST_POINTS:
        return Trend(tuple(jumps))
    rest, paired = _without(logs, jumps), paired.without([jump.at for jump in jumps])
    lasting, ramps = _lasting_moves(rest, paired, noise, least)
    edges = list(_edge_steps(_without(rest, lasting), noise, least))
    # Where an edge was paired, the pairs have not borne it out. It is neither a step nor creep.
    shown = [*lasting, *(edge for edge in edges if paired.between(edge.before, edge.after) is None)]
    steps = [
        replace(_placed(step, logs, rest), paired=paired.between(step.before, step.after)) for step in shown
    ] + jumps
    creep = _creep(_without(rest, [*lasting, *edges]), len(steps), ramps, noise, least)
    outside = paired.without([at for step in lasting for at in range(step.before + 1, step.after + 1)])
    whole = outside.between(0, len(logs) - 1) if creep else None
    return Trend(tuple(sorted(steps, key=lambda step: step.at)), creep, whole)


def _noise(logs: Logs, paired: PairedSeries) -> float:
    """Estimate the standard deviation of one point. Points that only repeat an earlier one say nothing of it."""
    moves = np.abs(np.diff(logs))
    measured = moves[(moves > 0) | (paired.errors[1:] != 0)]
    # Use the upper quartile of successive differences, since with bimodal timings the median can be zero.
    typical = np.quantile(measured if len(measured) >= REACHES[0] else moves, 0.75, method="lower")
    return max(float(typical) / 1.63, _LEAST_NOISE)


def _without(logs: Logs, steps: Sequence[Step]) -> Logs:
    rest = logs.copy()
    for step in steps:
        rest[step.at :] -= math.log(step.new / step.old)
    return rest


def _placed(step: Step, logs: Logs, rest: Logs) -> Step:
    """Return a step that was found in `rest` with the levels that it has in `logs`."""
    factor = math.exp(logs[step.before] - rest[step.before])
    return replace(step, old=step.old * factor, new=step.new * factor)


def _paired_steps(logs: Logs, paired: PairedSeries, noise: float, least: float) -> Iterator[Step]:
    """Yield the steps that a single paired change shows, however few points stand on either side."""
    moves = np.diff(logs, prepend=logs[0]) * np.sign(paired.changes)
    is_backed = moves >= max(least, STEP_SCORE * noise * math.sqrt(2))
    is_clear = paired.significant(_ALONE_ALPHA, STEP_SCORE) | (is_backed & paired.significant(_BACKED_ALPHA))
    found = np.flatnonzero(is_clear & (np.abs(paired.changes) >= least)).tolist()
    for start, at, end in zip([0, *found], found, [*found[1:], len(logs)], strict=False):
        before, after = logs[max(start, at - REACHES[1]) : at], logs[at : min(end, at + REACHES[1])]
        old, size, error = float(np.median(before)), float(paired.changes[at]), float(paired.errors[at])
        # Over many runs the pairs' errors add up, and the levels give the better size.
        level = float(np.median(after)) - old
        is_finer = 1.25 * noise * math.sqrt(1 / len(before) + 1 / len(after)) < error
        if is_finer and len(after) >= LEAST_POINTS and abs(level - size) <= 2 * error:
            size = level
        yield Step(at - 1, at, at, math.exp(old), math.exp(old + size), paired.between(at - 1, at))


def _lasting_moves(logs: Logs, paired: PairedSeries, noise: float, least: float) -> tuple[list[Step], list[_Ramp]]:
    """Return the moves with enough points on each side: the sudden ones as steps, and the gradual ones as ramps."""
    steps: list[Step] = []
    ramps: list[_Ramp] = []
    for reach in REACHES:
        for at in _candidates(logs, reach, noise, least):
            start = max([at - reach, 0, *(step.after for step in steps if step.at <= at)])
            end = min([at + reach, len(logs), *(step.before + 1 for step in steps if step.at > at)])
            if start < at < end and (step := _step(logs, start, end, noise, least)):
                if ramp := _paired_ramp(paired, step, start, end, least) or _ramp(logs, step, start, end, noise, least):
                    ramps.append(ramp)
                else:
                    steps.append(step)
    return steps, ramps


def _edge_steps(logs: Logs, noise: float, least: float) -> Iterator[Step]:
    """Yield a step that has only two points on its outer side. One point alone may be an outlier."""
    outer, reach = LEAST_POINTS - 1, REACHES[1]
    for at in (outer, len(logs) - outer):
        before, after = logs[max(at - reach, 0) : at], logs[at : at + reach]
        clearance = max(after.min() - before.max(), before.min() - after.max())
        if clearance >= max(least, STEP_SCORE * noise):
            yield Step(at - 1, at, at, math.exp(np.median(before)), math.exp(np.median(after)))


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


def _ramp(logs: Logs, step: Step, start: int, end: int, noise: float, least: float) -> _Ramp | None:
    """Return the slope between two levels that fits the window clearly better than `step`, if there is one."""
    window, way = logs[start:end], math.copysign(1, step.change)
    if (way * np.diff(logs[step.before : step.after + 1])).max() >= least + 2 * noise:
        return None
    firsts, lasts = np.triu_indices(len(window), 2)
    shapes = np.clip((np.arange(len(window)) - firsts[:, None]) / (lasts - firsts)[:, None], 0, 1)
    shapes -= shapes.mean(axis=1, keepdims=True)
    sizes = shapes @ window / (shapes**2).sum(axis=1)
    costs = np.abs(window - window.mean() - sizes[:, None] * shapes).sum(axis=1)
    best, split = int(costs.argmin()), step.at - start
    sudden = _l1_cost(window[:split].tolist()) + _l1_cost(window[split:].tolist())
    is_gradual = abs(sizes[best]) / (lasts[best] - firsts[best]) < least and costs[best] + _RAMP_SCORE * noise < sudden
    return _Ramp(start + int(firsts[best]), start + int(lasts[best])) if is_gradual else None


def _paired_ramp(paired: PairedSeries, step: Step, start: int, end: int, least: float) -> _Ramp | None:
    """Return the points over which small paired changes add up to `step`. Noisy values can hide such a slope."""
    size = math.log1p(step.change)
    changes = math.copysign(1, size) * paired.changes[start + 1 : end]
    if not changes.max() < min(least, abs(size) * 2 / 3):  # also where one of them is missing
        return None
    sums = np.concatenate(([0.0], np.cumsum(changes)))
    firsts, lasts = np.triu_indices(len(sums), 2)
    gains = np.where((firsts < step.at - start) & (step.at - start <= lasts), sums[lasts] - sums[firsts], 0)
    best = int((scores := gains / np.sqrt(lasts - firsts)).argmax())
    is_gradual = scores[best] >= _RAMP_SCORE * max(paired.scatter, _LEAST_NOISE) and gains[best] >= abs(size) / 2
    return _Ramp(start + int(firsts[best]), start + int(lasts[best])) if is_gradual else None


def _creep(rest: Logs, steps: int, ramps: Sequence[_Ramp], noise: float, least: float) -> float | None:
    """Return the change from the start to the end of values that `steps` steps have been divided out of."""
    head = tail = max(LEAST_POINTS, len(rest) // 10)
    if ramps:
        # Compare the levels outside the ramps, so that one near either end counts in full.
        most = max(head, REACHES[0])
        head = min(max(min(ramp.start for ramp in ramps) + 1, LEAST_POINTS), most)
        tail = min(max(len(rest) - max(ramp.end for ramp in ramps), LEAST_POINTS), most)
    size, outer = _rise(rest[:head], rest[-tail:]), LEAST_POINTS - 1
    # Each step's size is an estimate too.
    error = 1.25 * noise * math.sqrt(1 / head + 1 / tail + 2 * steps / REACHES[0])
    if abs(size) < max(least, CREEP_SCORE * error):
        return None
    # A change that is nearly all in the first or last two points is not gradual.
    is_gradual = all(_rise(part[:head], part[-tail:]) / size >= 0.25 for part in (rest[outer:], rest[:-outer]))
    return math.expm1(size) if is_gradual else None


def _rise(first: Logs, last: Logs) -> float:
    """Return the change between two levels. Outliers move the mean and bimodal timings the median, so both must."""
    return _median([0, _median(last.tolist()) - _median(first.tolist()), float(last.mean() - first.mean())])


def _l1_cost(values: Sequence[float]) -> float:
    """Return the sum of absolute deviations from the median."""
    ordered, half = sorted(values), len(values) // 2
    return sum(ordered[len(values) - half :]) - sum(ordered[:half])


def _median(values: Sequence[float]) -> float:
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
