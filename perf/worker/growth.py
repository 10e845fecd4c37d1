"""Reads how memory grows over a run of calls."""

import gc
import itertools

from . import memory

_MOST_GROWTH = 1024 * memory.MB
_EVERY_CALL_UP_TO = 8
_CALLS_BETWEEN_CHECKS = 64


class Growth:
    """The memory in use, at marks along the calls. `is_too_large` says that the calls must end."""

    def __init__(self, device: str) -> None:
        self._device = device
        self.calls = 0
        self.is_too_large = False
        self._marks = {0: memory.in_use(device)}

    def count(self, may_mark: bool = True) -> None:
        """After each call. Marks are dense at first, so that a loop of any length has three."""
        self.calls += 1
        is_due = self.calls <= _EVERY_CALL_UP_TO or self.calls.bit_count() == 1
        is_checked = self.calls % _CALLS_BETWEEN_CHECKS == 0
        if (is_due and may_mark) or (is_checked and self._is_past_limit(memory.in_use(self._device))):
            self.mark()

    def mark(self) -> None:
        gc.collect(1)
        now = self._marks[self.calls] = memory.in_use(self._device)
        self.is_too_large |= self._is_past_limit(now)

    def bytes_a_call(self) -> float | None:
        """The less of the middle and last thirds, since a cache that fills up is no leak. None with under two calls."""
        *earlier, last = self._marks
        if self.is_too_large and last:
            ends = [0, last]
        elif len(earlier) > 1:
            middle = min(earlier[1:], key=lambda calls: abs(3 * calls - 2 * last))
            ends = [min(earlier[: earlier.index(middle)], key=lambda calls: abs(3 * calls - last)), middle, last]
        else:
            return None
        return max(0.0, min(self._marks[b].more_than(self._marks[a]) / (b - a) for a, b in itertools.pairwise(ends)))

    def _is_past_limit(self, now: memory.InUse) -> bool:
        return now.more_than(self._marks[0]) > _MOST_GROWTH
