"""Limits triage's requests to GitHub to `requests_per_hour`, so that it cannot crowd out verdicts."""

from typing import Literal

from drperf.bot.model.triage_config import TriageConfig
from drperf.bot.store import Store
from drperf.bot.store.ci import CiNotes
from drperf.perf.value import Value

# What was not spent can be saved up for this long.
_SAVED_SECONDS = 600
_SHARE_OF_LISTS = 0.2
_SHARE_OF_TIME = 0.2
_USUAL_LOOK = 3

Account = Literal["lists", "looks", "reading", "turns"]


class _Moment(Value):
    at: float


class Budget:
    """Token buckets, each stored as the time until which it is spent. Debt is allowed, so started work can finish."""

    def __init__(self, store: Store) -> None:
        self._store, self._notes = store, CiNotes(store.database, store.repository)

    def wait(self, account: Account, now: float) -> float:
        """Return the seconds until the bucket is out of debt."""
        return max(0, self._spent_until(account, now) - now)

    def charge_requests(self, account: Account, requests: int, now: float) -> None:
        # Webhooks have no config at hand, so the figure is kept in the note that says that triage is on.
        per_hour = int(self._store.notes.get("triage") or TriageConfig().requests_per_hour)
        share = _SHARE_OF_LISTS if account == "lists" else 1 - _SHARE_OF_LISTS
        self._charge(account, requests * 3600 / (per_hour * share), now)

    def charge_reading(self, seconds: float, now: float) -> None:
        self._charge("reading", seconds / _SHARE_OF_TIME, now)

    def turn(self, number: int, now: float) -> float:
        """Reserve and return the time at which a PR may next be triaged. It is kept until `use_turn`."""
        if held := self._notes.get("news", f"{number} turn", _Moment):
            return held.at
        free = _Moment(at=max(self._spent_until("turns", now), self._spent_until("looks", now)))
        self._notes.set("spent", "turns", free)
        self.charge_requests("turns", self._waking(number) + _USUAL_LOOK, now)
        self._notes.set("news", f"{number} turn", free)
        return free.at

    def use_turn(self, number: int, now: float) -> None:
        self.drop_turn(number)
        self.charge_requests("looks", self._waking(number), now)

    def drop_turn(self, number: int) -> None:
        self._notes.drop("news", f"{number} turn")

    def _waking(self, number: int) -> int:
        """Estimate the requests of the sync around a triage: for trunk, each PR of the stack, and the comment."""
        return 3 + len(self._store.pulls.linked([number]) | {number})

    def _spent_until(self, account: Account, now: float) -> float:
        known = self._notes.get("spent", account, _Moment)
        return max(known.at if known else 0, now - _SAVED_SECONDS)

    def _charge(self, account: Account, seconds: float, now: float) -> None:
        self._notes.set("spent", account, _Moment(at=self._spent_until(account, now) + seconds))
