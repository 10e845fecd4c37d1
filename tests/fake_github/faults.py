"""Fault injection: makes the fake GitHub misbehave as GitHub sometimes does."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from drperf.bot.demo.fake_github.webhooks import FakeEvent, Webhooks

WebhookFaultKind = Literal["drop", "hold", "double"]


@dataclass(kw_only=True)
class InjectedFault:
    """A fault that fires with probability `chance`, at most `times` times. With None it lasts until cleared."""

    times: int | None
    chance: float
    struck: int = 0

    def fires(self, dice: random.Random) -> bool:
        if self.struck == self.times or dice.random() >= self.chance:
            return False
        self.struck += 1
        return True


@dataclass(kw_only=True)
class WebhookFault(InjectedFault):
    kind: WebhookFaultKind
    event: str | None


@dataclass(kw_only=True)
class RequestFault(InjectedFault):
    method: str
    path: str
    actor: str | None
    after: bool
    status: int


@dataclass(kw_only=True)
class ListingFault(InjectedFault):
    seconds: float


class Faults:
    """The active faults. Each method that adds one returns it, and its `struck` counts how often it fired."""

    def __init__(self) -> None:
        self.dice = random.Random(0)
        self._webhooks: list[WebhookFault] = []
        self._requests: list[RequestFault] = []
        self._listings: list[ListingFault] = []
        self.indexed_runs: int | None = None

    def drop_webhooks(self, event: str | None = None, *, times: int | None = None, chance: float = 1) -> InjectedFault:
        """Lose events; `event` is a name such as "push" or "pull_request.opened", or None for all."""
        return self._add_webhook_fault("drop", event, times, chance)

    def hold_webhooks(self, event: str | None = None, *, times: int | None = None, chance: float = 1) -> InjectedFault:
        """Keep events back until `FakeGitHub.release_webhooks`."""
        return self._add_webhook_fault("hold", event, times, chance)

    def double_webhooks(
        self, event: str | None = None, *, times: int | None = None, chance: float = 1
    ) -> InjectedFault:
        """Deliver events twice under one delivery id."""
        return self._add_webhook_fault("double", event, times, chance)

    def fail(
        self,
        method: str,
        path: str,
        *,
        after: bool = True,
        times: int | None = 1,
        status: int = 502,
        actor: str | None = None,
        chance: float = 1,
    ) -> InjectedFault:
        """Answer `status` after, or before, a request took effect. `method` and `path` are regular expressions."""
        fault = RequestFault(
            method=method, path=path, actor=actor, after=after, status=status, times=times, chance=chance
        )
        self._requests.append(fault)
        return fault

    def list_runs_late(self, seconds: float, *, times: int | None = None, chance: float = 1) -> InjectedFault:
        """Leave each new workflow run out of the lists for a while."""
        self._listings.append(ListingFault(seconds=seconds, times=times, chance=chance))
        return self._listings[-1]

    def stall_search_index(self, runs: int = 0) -> None:
        """Leave all but a repository's first `runs` runs out of filtered lists, as when GitHub rebuilds its index."""
        self.indexed_runs = runs

    def clear(self) -> None:
        self.indexed_runs = None
        self._webhooks = []
        self._requests = []
        self._listings = []

    def listing_delay(self) -> float:
        return next((fault.seconds for fault in self._listings if fault.fires(self.dice)), 0)

    def for_webhook(self, name: str, action: str | None) -> WebhookFaultKind | None:
        for fault in self._webhooks:
            if fault.event in (None, name, f"{name}.{action}") and fault.fires(self.dice):
                return fault.kind
        return None

    def for_request(self, method: str, path: str, actor: str) -> RequestFault | None:
        for fault in self._requests:
            matches = re.fullmatch(fault.method, method) and re.search(fault.path, path)
            if matches and fault.actor in (None, actor) and fault.fires(self.dice):
                return fault
        return None

    def _add_webhook_fault(
        self, kind: WebhookFaultKind, event: str | None, times: int | None, chance: float
    ) -> InjectedFault:
        fault = WebhookFault(kind=kind, event=event, times=times, chance=chance)
        self._webhooks.append(fault)
        return fault


class FaultyWebhooks(Webhooks):
    """Logs every event, and drops, holds or doubles those that a fault applies to."""

    def __init__(self, app_id: int, secret: str, clock: Callable[[], float], faults: Faults) -> None:
        super().__init__(app_id, secret, clock)
        self.events: list[FakeEvent] = []
        self.held: list[FakeEvent] = []
        self._faults = faults

    def emit(self, event: FakeEvent) -> None:
        self.events.append(event)
        match self._faults.for_webhook(event.name, event.action):
            case "drop":
                pass
            case "hold":
                self.held.append(event)
            case "double":
                self.send(event)
                self.send(event, redelivery=True)
            case None:
                self.send(event)
