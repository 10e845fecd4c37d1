"""Measures how memory grows over a run of calls."""

import gc
import itertools

from . import memory

_MAX_GROWTH = 1024 * memory.MB
_EVERY_CALL_UP_TO = 8
_CALLS_BETWEEN_CHECKS = 64


class Growth:
    """Readings of the memory in use, by number of calls. Once `is_too_large` is set, the calls must stop."""

    def __init__(self, device: str) -> None:
        self._device = device
        self.calls = 0
        self.is_too_large = False
        self._readings = {0: memory.in_use(device)}

    def count(self, may_read: bool = True) -> None:
        """Counts a call, and takes a reading if one is due. They are dense at first, so a short loop has three."""
        self.calls += 1
        is_due = self.calls <= _EVERY_CALL_UP_TO or self.calls.bit_count() == 1
        is_checked = self.calls % _CALLS_BETWEEN_CHECKS == 0
        if (is_due and may_read) or (is_checked and self._is_past_limit(memory.in_use(self._device))):
            self.mark()

    def mark(self) -> None:
        gc.collect(1)
        now = self._readings[self.calls] = memory.in_use(self._device)
        self.is_too_large |= self._is_past_limit(now)

    def bytes_per_call(self) -> float | None:
        """Growth per call: the lesser of the middle and last thirds, as a cache that fills up is no leak."""
        *earlier, last = self._readings
        if self.is_too_large and last:
            ends = [0, last]
        elif len(earlier) > 1:
            middle = min(earlier[1:], key=lambda calls: abs(3 * calls - 2 * last))
            ends = [min(earlier[: earlier.index(middle)], key=lambda calls: abs(3 * calls - last)), middle, last]
        else:
            return None
        rates = (self._readings[b].more_than(self._readings[a]) / (b - a) for a, b in itertools.pairwise(ends))
        return max(0.0, min(rates))

    def _is_past_limit(self, now: memory.InUse) -> bool:
        return now.more_than(self._readings[0]) > _MAX_GROWTH
