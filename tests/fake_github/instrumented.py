"""Adds what tests observe and control to the core: logs of traffic, faults, rate limits and a download server."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, cast

from drperf.bot.demo.fake_github.access import DEFAULT_PERMISSIONS
from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.github import CoreGitHub
from drperf.bot.demo.fake_github.keys import LOOPBACK, tls
from drperf.bot.demo.fake_github.server import LoopbackServer
from tests.fake_github.faults import Faults, FaultyWebhooks
from tests.fake_github.limits import Limits, RateMeter


@dataclass(frozen=True)
class Exchange:
    """A logged request and its reply. `path` lacks "/api/v3"; `faulted` marks the reply of an injected fault."""

    actor: str
    method: str
    path: str
    query: dict[str, str]
    status: int
    at: float = field(repr=False)
    body: Any = field(repr=False)
    reply: Any = field(repr=False)
    faulted: bool = False


@dataclass(frozen=True)
class Download:
    content: bytes
    media_type: str
    expires_at: float


class InstrumentedGitHub(CoreGitHub):
    limits: Limits
    webhooks: FaultyWebhooks

    def __init__(
        self,
        directory: Path | str,
        *,
        permissions: Mapping[str, str] = DEFAULT_PERMISSIONS,
        clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__(directory, permissions=permissions, clock=clock)
        self.limits = Limits()
        self.meter = RateMeter(self.limits, clock)
        self.faults = Faults()
        self.webhooks = FaultyWebhooks(self.app_id, self.webhook_secret, clock, self.faults)
        self.events = self.webhooks.events
        self.requests: list[Exchange] = []
        self.transfers: list[Exchange] = []
        self.downloads: dict[str, Download] = {}

    def __enter__(self) -> Self:
        super().__enter__()
        self._storage = LoopbackServer(self._app, tls()[1])
        self.storage_url = f"http://{LOOPBACK}:{self._storage.port}"
        self._storage.start()
        return self

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._storage.stop()


def current_github() -> InstrumentedGitHub:
    """Return the fake GitHub that serves the current request."""
    return cast(InstrumentedGitHub, call.github())
