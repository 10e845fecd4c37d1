"""Keeps one installation within GitHub's limits, by putting off the least urgent requests first."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from drperf.bot import telemetry
from drperf.bot.clock import Clock, retry_delay
from drperf.bot.model.writes import WritePriority

HOUR = 3600


# How much of a limit may already be spent. The rest is kept for more urgent writes, and for minting tokens.
_SHARES = {
    WritePriority.COMMAND: 0.99,
    WritePriority.VERDICT: 0.96,
    WritePriority.DISPATCH: 0.92,
    WritePriority.COMMENT: 0.88,
    WritePriority.PROGRESS: 0.60,
}
# Progress is held to its share of every ten minutes too, or a burst of it would use up the hour to come.
_PACE = 600
# The share of the hour's requests that work which can wait leaves alone.
_RESERVE = 0.5
_FORGIVEN_AFTER = 300


class RateLimited(Exception):
    """The request had no effect, and may be made again in `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"GitHub's rate limit is reached; try again in {seconds:.0f} s.")
        self.seconds = seconds


class WriteLog(Protocol):
    """The times of an installation's writes."""

    def add(self, moment: float) -> None: ...

    def since(self, moment: float) -> Sequence[float]:
        """Oldest first."""


class _MemoryWriteLog:
    def __init__(self) -> None:
        self._times: deque[float] = deque()

    def add(self, moment: float) -> None:
        self._times.append(moment)

    def since(self, moment: float) -> Sequence[float]:
        while self._times and self._times[0] <= moment:
            self._times.popleft()
        return list(self._times)


class RateLimiter:
    """With no `ledger`, it knows only of its own writes."""

    def __init__(
        self, clock: Clock, writes_per_hour: int = 500, writes_per_minute: int = 80, write_log: WriteLog | None = None
    ) -> None:
        self.clock = clock
        self._limits: dict[int, float] = {HOUR: writes_per_hour, 60: writes_per_minute}
        self._write_log = write_log or _MemoryWriteLog()
        self._paused_until = 0.0
        self._short_until = 0.0
        self._refusals = 0
        self._lock = threading.RLock()

    def wait(self, urgency: WritePriority | None) -> float:
        """Seconds until such a write may be made, or with None a read."""
        with self._lock:
            now = self.clock.now()
            return max(0, self._paused_until - now, 0 if urgency is None else self._free_at(urgency, now) - now)

    def spend(self, urgency: WritePriority | None) -> None:
        """Counts a write, or with None allows a read. Raises `RateLimited` if it has to wait."""
        with self._lock:
            if seconds := self.wait(urgency):
                telemetry.DEFERRED.inc()
                raise RateLimited(seconds)
            if urgency is not None:
                self._write_log.add(self.clock.now())

    def wait_for_spare(self) -> float:
        """Seconds until there are requests to spare for work that nobody is waiting on."""
        return max(0, self._short_until - self.clock.now(), self.wait(None))

    def pause(self, seconds: float | None) -> float:
        """Stops all requests. Where GitHub names no time, the pause starts at a minute and doubles."""
        with self._lock:
            if seconds is None:
                if self.clock.now() > self._paused_until + _FORGIVEN_AFTER:
                    self._refusals = 0
                seconds = retry_delay(self._refusals, 60, 900)
                self._refusals += 1
            self._paused_until = max(self._paused_until, self.clock.now() + seconds)
            return seconds

    def note_standing(self, remaining: int, limit: int, reset: float) -> None:
        """What GitHub says is left of the hour's requests."""
        self._short_until = reset if remaining < _RESERVE * limit else 0
        if remaining == 0:
            self.pause(max(1.0, reset - self.clock.now()))

    def _free_at(self, urgency: WritePriority, now: float) -> float:
        limits, writes = dict(self._limits), self._write_log.since(now - HOUR - 1)
        if urgency == WritePriority.PROGRESS:
            limits[_PACE] = limits[HOUR] * _PACE / HOUR
        shares = {window: max(1, int(limit * _SHARES[urgency])) for window, limit in limits.items()}
        # GitHub sees a write a moment after it is counted here.
        return max((writes[-share] + window + 1 for window, share in shares.items() if len(writes) >= share), default=0)
