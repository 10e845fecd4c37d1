"""Keeps one installation within GitHub's limits, by putting off the least urgent writes first."""

import threading
from collections import deque
from enum import Enum

from bot import metrics
from bot.clock import Clock


class Urgency(Enum):
    """The share of the limits that may already be spent. What is left over is kept for more urgent writes."""

    COMMAND = 0.98
    VERDICT = 0.92
    DISPATCH = 0.86
    COMMENT = 0.80
    PROGRESS = 0.40


class Deferred(Exception):
    """The request had no effect, and may be made again in `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"GitHub's rate limit is reached; try again in {seconds:.0f} s.")
        self.seconds = seconds


class Allowance:
    def __init__(self, clock: Clock, writes_per_hour: int = 500, writes_per_minute: int = 80) -> None:
        self.clock = clock
        self._limits = {3600: writes_per_hour, 60: writes_per_minute}
        self._writes: deque[float] = deque(maxlen=max(writes_per_hour, writes_per_minute))
        self._paused_until = 0.0
        self._refusals = 0
        self._lock = threading.Lock()

    def spend(self, urgency: Urgency | None) -> None:
        """Counts a write, or with None allows a read. Raises `Deferred` if it has to wait."""
        with self._lock:
            now = self.clock.now()
            free_at = max(self._paused_until, self._free_at(urgency) if urgency else 0)
            if free_at > now:
                metrics.DEFERRED.inc()
                raise Deferred(free_at - now)
            if urgency:
                self._writes.append(now)

    def pause(self, seconds: float | None) -> float:
        """Stops all requests. Where GitHub names no time, the pause starts at a minute and doubles."""
        with self._lock:
            if seconds is None:
                seconds = min(60.0 * 2**self._refusals, 900)
                self._refusals += 1
            self._paused_until = max(self._paused_until, self.clock.now() + seconds)
            return seconds

    def accepted(self) -> None:
        self._refusals = 0

    def _free_at(self, urgency: Urgency) -> float:
        shares = {window: max(1, int(limit * urgency.value)) for window, limit in self._limits.items()}
        full = (self._writes[-share] + window for window, share in shares.items() if len(self._writes) >= share)
        return max(full, default=0)
