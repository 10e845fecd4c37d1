"""A binary search over a row of trees for the first that has a regression."""

from collections.abc import Callable, Collection, Sequence
from itertools import accumulate, pairwise

from drperf.perf.bisect.probe import Probe

# The prior weight of a change that touches nothing which the cell uses at either end of the row.
_UNLIKELY = 1e-4
# A stretch with an unusable tree at each end is probably unusable throughout.
_MOST_TRIES_AMONG_UNUSABLE = 6


class Bracket:
    """The first tree is good and the last is bad. `good` and `bad` are the nearest two that are known, by index."""

    def __init__(self, trees: Sequence[str], probe: Probe, on_try: Callable[[int, int], None]) -> None:
        """`on_try` is given each tree's index before it is tried, and the number of changes that are left."""
        self.good, self.bad = 0, len(trees) - 1
        self._trees, self._probe, self._on_try = trees, probe, on_try
        self._unusable: set[int] = set()
        self._tries_among_unusable = 0

    def narrow(self, suspects: Collection[int] = (), stops_between: bool = False) -> int | None:
        """Narrow as far as usable trees allow, trying `suspects` first.

        A tree with a part of a slowdown counts as bad. With `stops_between`, its index is returned instead.
        """
        if self.bad - self.good < 2:
            return None
        weights = (1 if self._probe.may_cause(old, new) else _UNLIKELY for old, new in pairwise(self._trees))
        before = list(accumulate(weights, initial=0.0))
        while (at := self._next(before, suspects)) is not None:
            self._on_try(at, self.bad - self.good)
            side = self._probe.side(self._trees[at])
            if side == "unusable":
                self._unusable.add(at)
                continue
            if side == "between" and stops_between:
                return at
            self.good, self.bad = (at, self.bad) if side == "good" else (self.good, at)
        return None

    def _next(self, before: Sequence[float], suspects: Collection[int]) -> int | None:
        """Return the tree that halves the weight of the heaviest stretch that has no known unusable tree."""
        for at in (each for suspect in suspects for each in (suspect, suspect - 1)):
            if self.good < at < self.bad and at not in self._unusable:
                return at
        marks = [self.good, *sorted(at for at in self._unusable if self.good < at < self.bad), self.bad]
        stretches = [(start, end) for start, end in pairwise(marks) if end - start > 1]
        outer = [(start, end) for start, end in stretches if start == self.good or end == self.bad]
        if not outer:
            self._tries_among_unusable += 1
            if not stretches or self._tries_among_unusable > _MOST_TRIES_AMONG_UNUSABLE:
                return None
        start, end = max(outer or stretches, key=lambda each: before[each[1]] - before[each[0]])
        middle = (before[start] + before[end]) / 2
        return min(range(start + 1, end), key=lambda at: abs(before[at] - middle))
