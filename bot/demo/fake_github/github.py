"""The stand-in as a whole: its App, its repositories, and the server in front of them."""

import itertools
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from bot.demo.fake_github import keys
from bot.demo.fake_github.access import (
    DEFAULT_PERMISSIONS,
    EVENT_PERMISSIONS,
    Caller,
    FakeApp,
    FakeInstallation,
    Tokens,
)
from bot.demo.fake_github.api.gateway import Exchange, create_app
from bot.demo.fake_github.api.storage import Download
from bot.demo.fake_github.errors import invalid, not_found
from bot.demo.fake_github.faults import Faults
from bot.demo.fake_github.git import Files
from bot.demo.fake_github.limits import Limits, RateMeter
from bot.demo.fake_github.payloads import accounts
from bot.demo.fake_github.repository import FakeRepository
from bot.demo.fake_github.server import LoopbackServer
from bot.demo.fake_github.webhooks import FakeEvent, Webhooks


class FakeGitHub:
    """Serves inside a `with` block. `clock` drives timestamps, token expiry and rate limits."""

    app_id = 4242
    app_slug = "drperf"

    def __init__(
        self,
        directory: Path | str,
        *,
        permissions: Mapping[str, str] = DEFAULT_PERMISSIONS,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.directory = Path(directory).resolve()
        self.clock = clock
        self.lock = threading.RLock()
        self.app = FakeApp(self.app_id, self.app_slug, dict(permissions), list(EVENT_PERMISSIONS))
        self.private_key = keys.pem(keys.app_key())
        self.webhook_secret = secrets.token_hex(20)
        self.certificate = self.directory / "certificate.pem"
        self.limits = Limits()
        self.meter = RateMeter(self.limits, clock)
        self.faults = Faults()
        self.tokens = Tokens(self.app, clock)
        self.webhooks = Webhooks(self.app_id, self.webhook_secret, self.faults, clock)
        self.events = self.webhooks.events
        self.requests: list[Exchange] = []
        self.transfers: list[Exchange] = []
        self.repositories: dict[str, FakeRepository] = {}
        self.installations: dict[str, FakeInstallation] = {}
        self.downloads: dict[str, Download] = {}
        self._ids = itertools.count(1001)

    def __enter__(self) -> Self:
        self.directory.mkdir(parents=True, exist_ok=True)
        certificate, context = keys.tls()
        self.certificate.write_text(certificate)
        app = create_app(self)
        self._server, self._storage = LoopbackServer(app, context), LoopbackServer(app, context)
        self.storage_url = f"http://{keys.LOOPBACK}:{self._storage.port}"
        self.host = f"{keys.LOOPBACK}:{self._server.port}"
        self.api_url = f"http://{self.host}/api/v3"
        self.web_url = f"https://{self.host}"
        self._server.start()
        self._storage.start()
        self.webhooks.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.webhooks.stop()
        self._server.stop()
        self._storage.stop()

    def next_id(self) -> int:
        return next(self._ids)

    def token_for(self, user: str) -> str:
        """A personal token, which can do what the user's role allows."""
        with self.lock:
            return self.tokens.issue(Caller(user))

    def expire_tokens(self) -> None:
        """End every installation token before its time."""
        with self.lock:
            self.tokens.revoke_installations()

    def repository(self, full_name: str) -> FakeRepository:
        if full_name.lower() not in self.repositories:
            raise not_found()
        return self.repositories[full_name.lower()]

    def create_repository(
        self, full_name: str, files: Files | None = None, private: bool = False, installed: bool = True
    ) -> FakeRepository:
        with self.lock:
            if full_name.lower() in self.repositories:
                raise invalid(f"{full_name} already exists")
            repo = self.repositories[full_name.lower()] = FakeRepository(self, full_name, private)
            repo.push_to_trunk("Initial commit", {"README.md": f"# {repo.name}\n"} if files is None else files)
            if installed:
                self.install(repo)
            return repo

    def install(self, repo: FakeRepository) -> FakeInstallation:
        """Give the App a repository. Each owner has one installation."""
        with self.lock:
            is_new = repo.owner not in self.installations
            if is_new:
                self.installations[repo.owner] = FakeInstallation(
                    self.next_id(), repo.owner, dict(self.app.permissions)
                )
            installation = self.installations[repo.owner]
            installation.repositories.add(repo.full_name)
            if is_new:
                payload = accounts.installation_event(repo, installation, "created")
                self.webhooks.emit(FakeEvent("installation", payload))
            else:
                payload = accounts.selection_event(repo, installation, "added")
                self.webhooks.emit(FakeEvent("installation_repositories", payload))
            return installation

    def uninstall(self, repo: FakeRepository) -> None:
        """Take a repository from the App; the installation goes with its last one."""
        with self.lock:
            installation = self.installations[repo.owner]
            installation.repositories.remove(repo.full_name)
            if installation.repositories:
                payload = accounts.selection_event(repo, installation, "removed")
                self.webhooks.emit(FakeEvent("installation_repositories", payload))
            else:
                del self.installations[repo.owner]
                self.webhooks.emit(
                    FakeEvent("installation", accounts.installation_event(repo, installation, "deleted"))
                )

    def deliver_to(self, url: str | None) -> None:
        """Send later events to a URL on loopback. With None they are only logged."""
        if url and urlsplit(url).hostname not in (keys.LOOPBACK, "localhost"):
            raise invalid(f"The fake GitHub delivers webhooks to {keys.LOOPBACK} only, not to {url}")
        self.webhooks.url = url

    def ping(self) -> None:
        with self.lock:
            self.webhooks.emit(FakeEvent("ping", {"zen": "Measure twice.", "hook_id": self.app_id}))

    def flush(self) -> None:
        """Wait until every event so far, except those dropped or held, has been delivered."""
        self.webhooks.flush()

    def release_webhooks(self, *, reverse: bool = False, shuffle: bool = False) -> None:
        """Send the held events: in order, backwards, or shuffled by `faults.dice`."""
        with self.lock:
            held, self.webhooks.held = self.webhooks.held, []
            if shuffle:
                self.faults.dice.shuffle(held)
            for event in reversed(held) if reverse else held:
                self.webhooks.send(event)
