"""Limits triage's requests to GitHub to `requests_per_hour`, so that it cannot crowd out verdicts."""

from typing import Literal

from drperf.bot.model.triage_config import TriageConfig
from drperf.bot.store import Store
from drperf.perf.value import Value

# The size of a bucket: unused budget accumulates for this long.
_BURST_SECONDS = 600
_SHARE_OF_LISTS = 0.2
_SHARE_OF_TIME = 0.2
_REQUESTS_PER_TRIAGE = 3

Bucket = Literal["lists", "looks", "reading", "turns"]
"""The sweep's requests, the requests of PRs' triage, the time spent on logs, and the triage that PRs have reserved."""


class _Timestamp(Value):
    at: float


class TriageBudget:
    """Token buckets, each stored as the time until which it is spent. Debt is allowed, so started work can finish."""

    def __init__(self, store: Store) -> None:
        self._store, self._notes = store, store.ci_notes

    def wait(self, bucket: Bucket, now: float) -> float:
        """Return the seconds until the bucket is out of debt."""
        return max(0, self._spent_until(bucket, now) - now)

    def charge_requests(self, bucket: Bucket, requests: int, now: float) -> None:
        # Webhooks have no config at hand, so the limit is stored as the "triage" note.
        per_hour = int(self._store.notes.get("triage") or TriageConfig().requests_per_hour)
        share = _SHARE_OF_LISTS if bucket == "lists" else 1 - _SHARE_OF_LISTS
        self._charge(bucket, requests * 3600 / (per_hour * share), now)

    def charge_reading(self, seconds: float, now: float) -> None:
        self._charge("reading", seconds / _SHARE_OF_TIME, now)

    def reserve_slot(self, number: int, now: float) -> float:
        """Reserve and return the time at which a PR may next be triaged. It is kept until `use_slot`."""
        if held := self._notes.get("news", f"{number} turn", _Timestamp):
            return held.at
        free = _Timestamp(at=max(self._spent_until("turns", now), self._spent_until("looks", now)))
        self._notes.set("spent", "turns", free)
        self.charge_requests("turns", self._sync_requests(number) + _REQUESTS_PER_TRIAGE, now)
        self._notes.set("news", f"{number} turn", free)
        return free.at

    def use_slot(self, number: int, now: float) -> None:
        self.release_slot(number)
        self.charge_requests("looks", self._sync_requests(number), now)

    def release_slot(self, number: int) -> None:
        self._notes.drop("news", f"{number} turn")

    def _sync_requests(self, number: int) -> int:
        """Estimate the requests of the sync around a triage: for trunk, each PR of the stack, and the comment."""
        return 3 + len(self._store.pulls.linked([number]) | {number})

    def _spent_until(self, bucket: Bucket, now: float) -> float:
        known = self._notes.get("spent", bucket, _Timestamp)
        return max(known.at if known else 0, now - _BURST_SECONDS)

    def _charge(self, bucket: Bucket, seconds: float, now: float) -> None:
        self._notes.set("spent", bucket, _Timestamp(at=self._spent_until(bucket, now) + seconds))
