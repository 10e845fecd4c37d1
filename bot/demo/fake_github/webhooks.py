"""Signed webhooks, sent one at a time from a thread of their own."""

import hashlib
import hmac
import json
import queue
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import requests

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class FakeEvent:
    name: str
    payload: dict[str, Any] = field(repr=False)
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def action(self) -> str | None:
        return self.payload.get("action")


@dataclass(frozen=True)
class FakeDelivery:
    """One attempt to deliver a webhook. `status` is 0 if nothing answered."""

    id: int
    event: FakeEvent
    status: int
    at: float
    seconds: float
    redelivery: bool


def sign(secret: str, body: bytes) -> str:
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


class Webhooks:
    def __init__(self, app_id: int, secret: str, clock: Callable[[], float]) -> None:
        self.url: str | None = None
        self.secret = secret
        self.deliveries: list[FakeDelivery] = []
        self._app_id = app_id
        self._clock = clock
        self._outbox: queue.Queue[tuple[FakeEvent, bool] | None] = queue.Queue()
        self._sender = threading.Thread(target=self._send_all, name="fake-github-webhooks", daemon=True)

    def start(self) -> None:
        self._sender.start()

    def stop(self) -> None:
        self.url = None
        self._outbox.put(None)
        self._sender.join()

    def emit(self, event: FakeEvent) -> None:
        """Send a new event. Tests override this to inject faults."""
        self.send(event)

    def send(self, event: FakeEvent, *, redelivery: bool = False) -> None:
        if self.url:
            self._outbox.put((event, redelivery))

    def flush(self) -> None:
        self._outbox.join()

    def _send_all(self) -> None:
        with requests.Session() as session:
            session.trust_env = False
            while item := self._outbox.get():
                try:
                    if url := self.url:
                        self._post(session, url, *item)
                finally:
                    self._outbox.task_done()
        self._outbox.task_done()

    def _post(self, session: requests.Session, url: str, event: FakeEvent, redelivery: bool) -> None:
        body = json.dumps(event.payload, ensure_ascii=False).encode(errors="replace")
        headers = {
            "Connection": "close",
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/fake",
            "X-GitHub-Delivery": event.guid,
            "X-GitHub-Event": event.name,
            "X-GitHub-Hook-Installation-Target-ID": str(self._app_id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature-256": sign(self.secret, body),
        }
        started = time.monotonic()
        try:
            reply = session.post(url, body, headers=headers, timeout=_TIMEOUT_SECONDS, allow_redirects=False)
            status = reply.status_code
        except requests.RequestException:
            status = 0
        seconds = time.monotonic() - started
        self.deliveries.append(
            FakeDelivery(len(self.deliveries) + 1, event, status, self._clock(), seconds, redelivery)
        )
