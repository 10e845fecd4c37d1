"""Starts the fake GitHub's server, and sets up its repositories."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from flask import Blueprint

from drperf.bot.demo.fake_github import keys
from drperf.bot.demo.fake_github.access import DEFAULT_PERMISSIONS, FakeInstallation
from drperf.bot.demo.fake_github.api.gateway import create_app
from drperf.bot.demo.fake_github.errors import invalid
from drperf.bot.demo.fake_github.git import Files
from drperf.bot.demo.fake_github.operations.refs import push
from drperf.bot.demo.fake_github.payloads import accounts
from drperf.bot.demo.fake_github.server import LoopbackServer
from drperf.bot.demo.fake_github.state import FakeGitHubState, FakeRepository
from drperf.bot.demo.fake_github.webhooks import FakeEvent


class CoreGitHub(FakeGitHubState):
    """A fake GitHub that serves inside a `with` block. `clock` drives timestamps and token expiry."""

    extra_routes: Sequence[Blueprint] = ()

    def __init__(
        self,
        directory: Path | str,
        *,
        permissions: Mapping[str, str] = DEFAULT_PERMISSIONS,
        clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__(directory, permissions, clock)
        self.private_key = keys.pem(keys.app_key())

    def __enter__(self) -> Self:
        self.directory.mkdir(parents=True, exist_ok=True)
        certificate, context = keys.tls()
        self.certificate.write_text(certificate)
        self._app = create_app(self, self.extra_routes)
        self._server = LoopbackServer(self._app, context)
        self.host = f"{keys.LOOPBACK}:{self._server.port}"
        self.api_url = f"http://{self.host}/api/v3"
        self.web_url = f"https://{self.host}"
        self._server.start()
        self.webhooks.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.webhooks.stop()
        self._server.stop()

    def add_repository(self, repo: FakeRepository, files: Files, installed: bool = True) -> None:
        """Serve a new repository with `files` as its first commit, and by default install the App on it."""
        with self.lock:
            self.repositories[repo.full_name.lower()] = repo
            push(repo, repo.default_branch, "Initial commit", files, "maintainer")
            if installed:
                self.install(repo)

    def install(self, repo: FakeRepository) -> FakeInstallation:
        """Install the App on a repository. An owner's repositories share one installation."""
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

    def deliver_to(self, url: str | None) -> None:
        """Send later webhooks to a URL on loopback, or with None to nowhere."""
        if url and urlsplit(url).hostname not in (keys.LOOPBACK, "localhost"):
            raise invalid(f"The fake GitHub delivers webhooks to {keys.LOOPBACK} only, not to {url}")
        self.webhooks.url = url

    def flush(self) -> None:
        """Wait until every event so far, except those dropped or held, has been delivered."""
        self.webhooks.flush()
