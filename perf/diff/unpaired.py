"""The change in one quantity between two files, whose samples were not taken in pairs."""

import math
from dataclasses import dataclass
from statistics import fmean, median

from drperf.perf.diff.result import Basis
from drperf.perf.formats.saved import Measure, Quantity
from drperf.perf.judge.estimate import Estimate, variance
from drperf.perf.judge.noise import DEFAULT_DF
from drperf.perf.judge.sequential import ALPHA, DESIGN, GROSS
from drperf.perf.model.findings import Verdict
from drperf.perf.model.metrics import COSTS

# One process cannot show the variance between processes, so the prior gets many degrees of freedom.
LONE_PROCESS_DF = 30


@dataclass(frozen=True)
class UnpairedChange:
    """A verdict with its figures. `change` and `interval` are of the raw value, whichever direction is better."""

    verdict: Verdict
    reason: str
    old: float | None = None
    new: float | None = None
    change: float | None = None
    interval: tuple[float, float] | None = None
    detectable: float | None = None
    basis: Basis | None = None


def change_between(quantity: Quantity, old: Measure, new: Measure, threshold: float, tests: int) -> UnpairedChange:
    if quantity.cost is None:
        return _count_change(quantity, old, new)
    if not all(1e-100 < value < 1e100 for value in (*old.values, *new.values)):
        if quantity.higher_is_better is None:
            return UnpairedChange("skipped", "not judged: its name does not say which way is better")
        return UnpairedChange("no_result", "a value is missing, zero, negative or not a number")
    logs = [[math.log(value) for value in side.values] for side in (old, new)]
    means = [fmean(own) for own in logs]
    before, after = (
        own.values[0] if len(own.values) == 1 else math.exp(at) for own, at in zip((old, new), means, strict=True)
    )
    mean = means[1] - means[0]
    variances = [
        _variance_of_mean(own, side, COSTS[quantity.cost].noise) for own, side in zip(logs, (old, new), strict=True)
    ]
    estimate = _welch(mean, variances[0], variances[1]) if variances[0] and variances[1] else None

    # Rates are turned into costs, so that a threshold means the same either way.
    sign = -1 if quantity.higher_is_better else 1
    worse = sign * mean
    least = COSTS[quantity.cost].least_change if quantity.unit in ("s", "MB") else 0
    limit = math.log1p(max(threshold, least / before))
    margin = estimate.margin(ALPHA / tests) if estimate else math.inf
    significant = abs(mean) > margin or (estimate is None and quantity.steady)
    gross = quantity.cost == "latency" and min(sign * v for v in logs[1]) - max(sign * v for v in logs[0]) > GROSS
    reason, detectable = _describe_change(quantity, math.expm1(mean)), None
    verdict: Verdict = "unchanged"
    if quantity.higher_is_better is None:
        verdict, reason = "skipped", "shown, not judged: its name does not say which way is better"
    elif worse >= limit and (significant or gross):
        verdict = "real"
    elif worse <= -limit and (estimate is None or abs(mean) > estimate.margin(0.025)):
        verdict = "improved"
    elif estimate is None:
        verdict = "no_result" if worse >= limit else "unchanged"
    elif worse >= limit or worse + estimate.margin(0.025) > max(DESIGN * limit, 3 * COSTS[quantity.cost].noise + limit):
        verdict, detectable = "unstable", math.expm1(min(max(limit, margin), 100))
        reason += f"; only a change of {detectable:.0%} or more could have been confirmed"
        if worse >= limit and variances[0] and variances[1] and variances[0][0] < 0.3**2 * variances[1][0]:
            verdict, reason = "no_result", f"{reason}; the old file is steady, and the new one is not"

    basis: Basis = "steady" if quantity.steady else "too_few"
    if estimate:
        basis = "processes" if min(len(old.values), len(new.values)) > 1 else "calls"
    elif basis == "too_few":
        reason += "; too few samples for an interval"
    return UnpairedChange(
        verdict, reason, before, after, math.expm1(mean), estimate.interval if estimate else None, detectable, basis
    )


def _variance_of_mean(logs: list[float], measure: Measure, prior_sd: float) -> tuple[float, float] | None:
    """The variance of one side's mean and its degrees of freedom. With few samples it is raised towards the prior."""
    count = len(logs)
    if count == 1:
        return (
            None if measure.call_error is None else (prior_sd**2 + min(measure.call_error, 100) ** 2, LONE_PROCESS_DF)
        )
    df = DEFAULT_DF + count - 1
    own = variance(logs)
    return max(own, (DEFAULT_DF * prior_sd**2 + (count - 1) * own) / df) / count, df


def _welch(mean: float, old: tuple[float, float], new: tuple[float, float]) -> Estimate:
    """The difference of two means, with Welch's standard error and degrees of freedom."""
    total = old[0] + new[0]
    df = total**2 / sum(spread**2 / df for spread, df in (old, new))
    return Estimate(0, mean, math.sqrt(total), math.sqrt(total), df)


def _count_change(quantity: Quantity, old: Measure, new: Measure) -> UnpairedChange:
    if not all(0 <= value < 1e15 for value in (*old.values, *new.values)):
        return UnpairedChange("no_result", "a count is negative or not a number")
    before, after = median(old.values), median(new.values)
    verdict: Verdict = "improved" if max(new.values) < min(old.values) else "unchanged"
    if max(new.values) > max(old.values):
        verdict = "real" if min(new.values) > max(old.values) else "flaky"
    words = quantity.name.replace("_", " ")
    reason = f"{words} vary: {min(new.values):g} to {max(new.values):g}" if verdict == "flaky" else ""
    reason = reason or (f"{words} went from {before:g} to {after:g}" if before != after else f"{after:g} in both files")
    return UnpairedChange(verdict, reason, before, after, basis="steady")


def _describe_change(quantity: Quantity, change: float) -> str:
    worse = (change >= 0) != bool(quantity.higher_is_better)
    if quantity.cost == "memory":
        words = ("less memory", "more memory")[worse]
    elif quantity.metric in ("latency", "throughput", "speedup", "call_overhead", "compile_time"):
        words = ("faster", "slower")[worse] + " to compile" * (quantity.metric == "compile_time")
    else:
        return f"{abs(change):.1%} {'higher' if change >= 0 else 'lower'}"
    # A rate that halves is 100% slower.
    return f"{abs(1 / (1 + change) - 1 if quantity.higher_is_better and change > -1 else change):.1%} {words}"
