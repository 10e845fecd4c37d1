"""Keeps one installation within GitHub's rate limits by deferring low-priority requests first."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from drperf.bot import telemetry
from drperf.bot.clock import Clock, retry_delay
from drperf.bot.model.writes import WritePriority

HOUR = 3600


# The share of a limit up to which each priority may write. The rest is for higher priorities and for minting tokens.
_SHARES = {
    WritePriority.WITHDRAWAL: 0.995,
    WritePriority.COMMAND: 0.99,
    WritePriority.VERDICT: 0.96,
    WritePriority.DISPATCH: 0.92,
    WritePriority.COMMENT: 0.88,
    WritePriority.PROGRESS: 0.60,
}
# Progress updates are also limited per ten minutes, so that a burst cannot use up the whole hour's share.
_PROGRESS_WINDOW = 600
# Background work stops when less than this share of the hourly quota is left.
_RESERVE = 0.5
_BACKOFF_RESET_SECONDS = 300


class RateLimited(Exception):
    """The request had no effect, and may be made again in `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"GitHub's rate limit is reached; try again in {seconds:.0f} s.")
        self.seconds = seconds


class WriteLog(Protocol):
    """The times of an installation's writes."""

    def add(self, moment: float) -> None: ...

    def since(self, moment: float) -> Sequence[float]:
        """Return the times after `moment`, oldest first."""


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
    """A sliding-window limiter. Without a shared `write_log`, it counts only this process's writes."""

    def __init__(
        self, clock: Clock, writes_per_hour: int = 500, writes_per_minute: int = 80, write_log: WriteLog | None = None
    ) -> None:
        self.clock = clock
        self._limits: dict[int, float] = {HOUR: writes_per_hour, 60: writes_per_minute}
        self._write_log = write_log or _MemoryWriteLog()
        self._paused_until = 0.0
        self._low_quota_until = 0.0
        self._refusals = 0
        self._lock = threading.RLock()

    def wait(self, priority: WritePriority | None) -> float:
        """Return the seconds until a write of this priority is allowed. None stands for a read."""
        with self._lock:
            now = self.clock.now()
            return max(0, self._paused_until - now, 0 if priority is None else self._next_slot(priority, now) - now)

    def spend(self, priority: WritePriority | None) -> None:
        """Count a write, or admit a read (None). Raise `RateLimited` if it must wait."""
        with self._lock:
            if seconds := self.wait(priority):
                telemetry.DEFERRED.inc()
                raise RateLimited(seconds)
            if priority is not None:
                self._write_log.add(self.clock.now())

    def wait_for_spare(self) -> float:
        """Return the seconds until there is quota to spare for background work."""
        return max(0, self._low_quota_until - self.clock.now(), self.wait(None))

    def pause(self, seconds: float | None) -> float:
        """Stop all requests, and return for how long. With None, back off exponentially from a minute."""
        with self._lock:
            if seconds is None:
                if self.clock.now() > self._paused_until + _BACKOFF_RESET_SECONDS:
                    self._refusals = 0
                seconds = retry_delay(self._refusals, 60, 900)
                self._refusals += 1
            self._paused_until = max(self._paused_until, self.clock.now() + seconds)
            return seconds

    def update_quota(self, remaining: int, limit: int, reset: float) -> None:
        """Record the hourly quota from a reply's `x-ratelimit-*` headers."""
        self._low_quota_until = reset if remaining < _RESERVE * limit else 0
        if remaining == 0:
            self.pause(max(1.0, reset - self.clock.now()))

    def _next_slot(self, priority: WritePriority, now: float) -> float:
        limits, writes = dict(self._limits), self._write_log.since(now - HOUR - 1)
        if priority == WritePriority.PROGRESS:
            limits[_PROGRESS_WINDOW] = limits[HOUR] * _PROGRESS_WINDOW / HOUR
        shares = {window: max(1, int(limit * _SHARES[priority])) for window, limit in limits.items()}
        # GitHub sees a write a moment after it is counted here.
        return max((writes[-share] + window + 1 for window, share in shares.items() if len(writes) >= share), default=0)
