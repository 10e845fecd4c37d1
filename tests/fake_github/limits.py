"""GitHub's limits, and the meter that holds callers to the rate limits."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from drperf.bot.demo.fake_github.errors import Refusal
from drperf.bot.demo.fake_github.values import SizeLimits


@dataclass
class Limits(SizeLimits):
    """GitHub's limits, with those on rates and Actions. A test may change them while the server runs."""

    requests_per_hour: int = 5000
    writes_per_minute: int = 80
    writes_per_hour: int = 500
    compare_files: int = 300
    compare_commits: int = 250
    pull_files: int = 3000
    pull_commits: int = 250
    inline_file_bytes: int = 1024 * 1024
    dispatch_inputs: int = 25
    dispatch_characters: int = 65535
    download_seconds: float = 60
    enterprise_server: bool = False
    """As version 3.19, which refuses `return_run_details` in a dispatch and `cache-mode` in a workflow."""


@dataclass
class _Hour:
    reset: int
    used: int = 0


class RateMeter:
    def __init__(self, limits: Limits, clock: Callable[[], float]) -> None:
        self._limits = limits
        self._clock = clock
        self._hours: dict[str, _Hour] = {}
        self._writes: defaultdict[str, deque[float]] = defaultdict(deque)

    def reset(self) -> None:
        self._hours.clear()
        self._writes.clear()

    def standing(self, budget: str) -> dict[str, int]:
        hour, limit = self._hour(budget), self._limits.requests_per_hour
        return {"limit": limit, "remaining": max(0, limit - hour.used), "used": hour.used, "reset": hour.reset}

    def charge(self, budget: str, *, write: bool) -> None:
        hour = self._hour(budget)
        if hour.used >= self._limits.requests_per_hour:
            raise Refusal(403, f"API rate limit exceeded for {budget}.")
        if write:
            self._charge_write(self._writes[budget])
        hour.used += 1

    def refund(self, budget: str) -> None:
        hour = self._hour(budget)
        hour.used = max(0, hour.used - 1)

    def _hour(self, budget: str) -> _Hour:
        now = self._clock()
        if budget not in self._hours or self._hours[budget].reset <= now:
            self._hours[budget] = _Hour(reset=int(now) + 3600)
        return self._hours[budget]

    def _charge_write(self, writes: deque[float]) -> None:
        now = self._clock()
        while writes and writes[0] <= now - 3600:
            writes.popleft()
        for limit, seconds in ((self._limits.writes_per_hour, 3600), (self._limits.writes_per_minute, 60)):
            if len(writes) >= limit and (wait := (writes[-limit] if limit else now) + seconds - now) > 0:
                raise Refusal(
                    403,
                    "You have exceeded a secondary rate limit and have been temporarily blocked from content creation."
                    " Please retry your request again later.",
                    headers={"Retry-After": str(math.ceil(wait))},
                )
        writes.append(now)
