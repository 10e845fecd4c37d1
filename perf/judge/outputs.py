"""Compares the base's and the head's outputs, and their errors against the reference."""

import math
from collections.abc import Sequence

from drperf.perf.model.evidence import Output, Sample
from drperf.perf.model.reasons import Reason

# An error this many times the base's counts as a new failure.
FAR_WORSE = 4
# A correct output may have been just inside its tolerance, so it must exceed that by this factor.
NEWLY_WRONG = 1.5
# A worker lists this many wrong tensors at most.
_MOST_ERRORS = 64
_UNBOUNDED = 1e30


def moved(old: Sequence[Output], new: Sequence[Output]) -> Reason | None:
    """Describe the output that differs most from the base's, or return None if all are within tolerance."""
    if not old or not new:
        return None
    after = {output.path: output for output in new}
    distances: dict[str, float] = {}
    for before in old:
        now, name = after.get(before.path), before.path or "the output"
        if now is None:
            return Reason("output_gone", name=name)
        if (now.shape, len(now.values)) != (before.shape, len(before.values)):
            return Reason("output_reshaped", name=name, old=list(before.shape), new=list(now.shape))
        pairs = list(zip(before.values, now.values, strict=True))
        if any(_differ(a, b) and not abs(a - b) <= before.atol + before.rtol * abs(a) for a, b in pairs):
            distances[name] = _distance(pairs)
    if not distances:
        return None
    name = max(distances, key=distances.__getitem__)
    code = "output_moved" if math.isfinite(distances[name]) else "output_not_finite"
    return Reason(code, name=name, size=percent(distances[name]))


def far_worse(base: Sequence[Sample], new: Sample) -> Reason | None:
    """Describe a head output that is newly wrong, or far more wrong than in any base run. Else None."""
    for check, errors in new.errors_by_check.items():
        checked = [old.errors_by_check[check] for old in base if check in old.errors_by_check]
        for path, error in errors.items() if checked else ():
            found = {"name": path, "error": f"{percent(error)} {check}".strip()}
            if known := max(each.get(path, 0) for each in checked):
                if error > FAR_WORSE * known:
                    return Reason("more_wrong", **found, known=percent(known))
            elif all(len(each) < _MOST_ERRORS for each in checked) and error > NEWLY_WRONG * _tolerance(base, path):
                return Reason("newly_wrong", **found)
    for path, error in new.errors.items():
        known = max(_error_of(old, path) for old in base)
        if error > FAR_WORSE * known:
            code = "more_wrong" if any(path in old.errors for old in base) else "newly_wrong"
            return Reason(code, name=path, error=percent(error), known=percent(known))
    return None


def percent(fraction: float) -> str:
    if not fraction < _UNBOUNDED:
        return "an unbounded amount"
    return f"{fraction:,.0%}" if 0.1 <= fraction < 1e6 else f"{100 * fraction:.2g}%"


def _tolerance(base: Sequence[Sample], path: str) -> float:
    """Return an output's relative tolerance on the base, or infinity if the base lacks that output."""
    return max((each.rtol for old in base for each in old.outputs if each.path == path), default=math.inf)


def _error_of(sample: Sample, path: str) -> float:
    """Return an output's error: its tolerance if correct, or the sample's worst error if it is missing."""
    if path in sample.errors:
        return sample.errors[path]
    return next((each.rtol for each in sample.outputs if each.path == path), max(sample.errors.values(), default=0))


def _differ(a: float, b: float) -> bool:
    return a != b and not (math.isnan(a) and math.isnan(b))


def _distance(pairs: Sequence[tuple[float, float]]) -> float:
    """Return the relative L2 distance of the sampled elements or of the mean magnitude, whichever is larger."""
    distances = []
    for some in (pairs[:-1], pairs[-1:]):
        size = math.hypot(*(a for a, _ in some if abs(a) < _UNBOUNDED)) or math.hypot(*(b for _, b in some))
        difference = math.hypot(*(a - b for a, b in some if _differ(a, b)))
        distances.append(difference / size if difference and size else difference)
    return max(distances) if all(map(math.isfinite, distances)) else math.inf
