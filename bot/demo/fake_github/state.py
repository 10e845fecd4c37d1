"""The records that the fake GitHub holds, and queries on them. They refer to each other, so they share a module."""

from __future__ import annotations

import itertools
import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from drperf.bot.demo.fake_github.access import EVENT_PERMISSIONS, Caller, FakeApp, FakeInstallation, Tokens
from drperf.bot.demo.fake_github.errors import invalid, not_found
from drperf.bot.demo.fake_github.git import BareRepository, GitChange, GitCommit
from drperf.bot.demo.fake_github.values import FakeActivity, FakeReaction, FakeReview, Json, SizeLimits, stable_id
from drperf.bot.demo.fake_github.webhooks import Webhooks


@dataclass(eq=False)
class FakeComment:
    issue: FakeIssue = field(repr=False)
    id: int
    author: str
    body: str
    created_at: float
    updated_at: float
    reacted: list[FakeReaction] = field(default_factory=list)

    @property
    def reactions(self) -> list[str]:
        """The names of its reactions, oldest first, such as ["eyes", "rocket"]."""
        return [reaction.content for reaction in self.reacted]


@dataclass(eq=False, kw_only=True)
class FakeIssue:
    repo: FakeRepository = field(repr=False)
    number: int
    author: str
    title: str
    body: str | None = field(repr=False)
    state: str = "open"
    labels: list[str] = field(default_factory=list)
    comments: list[FakeComment] = field(default_factory=list, repr=False)
    closed_at: float | None = None

    # The App permission that it needs, and its segment in web URLs.
    scope = "issues"
    kind = "issues"

    def __post_init__(self) -> None:
        self.id = self.repo.github.next_id()
        self.created_at = self.updated_at = self.repo.github.clock()
        self.revision = self.id

    def touch(self) -> None:
        self.updated_at = self.repo.github.clock()
        self.revision = self.repo.github.next_id()


@dataclass(eq=False, kw_only=True)
class FakePull(FakeIssue):
    """A pull request. As on GitHub, `base_sha` is updated only when the head moves or the base is changed."""

    head_repo: FakeRepository = field(repr=False)
    head: str
    head_sha: str
    base: str
    base_sha: str
    draft: bool
    merged_by: str | None = None
    merge_sha: str | None = None
    reviews: list[FakeReview] = field(default_factory=list, repr=False)

    scope = "pull_requests"
    kind = "pull"

    @property
    def merged(self) -> bool:
        return self.merged_by is not None

    @property
    def checks(self) -> list[FakeCheck]:
        return self.repo.checks_on(self.head_sha)

    @property
    def commits(self) -> list[GitCommit]:
        return self.repo.bare.between(self.base_sha, self.head_sha)

    @property
    def changes(self) -> list[GitChange]:
        return self.repo.bare.changes(self.base_sha, self.head_sha)


@dataclass(eq=False)
class FakeCheck:
    repo: FakeRepository = field(repr=False)
    app: FakeApp = field(repr=False)
    id: int
    head_sha: str
    name: str
    run_id: int | None = None
    """The workflow run that it is a job of, if any. Each run has a suite of its own."""
    status: str = "queued"
    conclusion: str | None = None
    title: str | None = None
    summary: str | None = field(default=None, repr=False)
    text: str | None = field(default=None, repr=False)
    external_id: str = ""
    details_url: str | None = None
    started_at: str | None = None
    completed_at: str | None = None
    annotations: list[dict[str, Any]] = field(default_factory=list, repr=False)
    actions: list[dict[str, str]] = field(default_factory=list, repr=False)

    @property
    def suite_id(self) -> int:
        return self.run_id or stable_id(f"{self.repo.full_name} {self.app.id} {self.head_sha}")


class FakeRepository:
    """A repository's refs, issues and checks. Each of `listeners` gets every event's name and payload."""

    default_branch = "main"

    def __init__(
        self, github: FakeGitHubState, full_name: str, private: bool = False, parent: FakeRepository | None = None
    ) -> None:
        if full_name.lower() in github.repositories:
            raise invalid(f"{full_name} already exists")
        self.github = github
        self.full_name = full_name
        self.owner, self.name = full_name.split("/")
        self.private = private
        self.parent = parent
        self.id = github.next_id()
        self.created_at = github.clock()
        self.clone_url = f"http://{github.host}/{full_name}.git"
        self.html_url = f"{github.web_url}/{full_name}"
        self.url = f"{github.api_url}/repos/{full_name}"
        path = github.directory / "repositories" / f"{full_name}.git"
        self.bare: BareRepository = BareRepository(path, self.default_branch, parent.bare if parent else None)
        self.refs: dict[str, str] = {}
        self.activity: list[FakeActivity] = []
        self.roles: dict[str, str] = {}
        self.issues: dict[int, FakeIssue] = {}
        self.comments: dict[int, FakeComment] = {}
        self.checks: dict[int, FakeCheck] = {}
        self.checks_by_sha: defaultdict[str, list[FakeCheck]] = defaultdict(list)
        self.listeners: list[Callable[[str, Json], None]] = []

    @property
    def installation(self) -> FakeInstallation | None:
        found = self.github.installations.get(self.owner)
        return found if found and self.full_name in found.repositories else None

    def role_of(self, user: str) -> str:
        role = self.roles.get(user.lower(), "none")
        return "read" if role == "none" and not self.private else role

    def branch(self, name: str) -> str | None:
        return self.refs.get(f"refs/heads/{name}")

    @property
    def trunk_sha(self) -> str:
        return self.refs[f"refs/heads/{self.default_branch}"]

    def resolve(self, revision: str) -> str | None:
        """Return the SHA that a branch, tag, ref or SHA names, or None."""
        if revision in self.checks_by_sha:
            return revision
        if sha := self.branch(revision):
            return sha
        return self.bare.find(revision) if re.fullmatch(r"[^\s\0~^:]+", revision) else None

    @property
    def pulls(self) -> list[FakePull]:
        return [issue for issue in list(self.issues.values()) if isinstance(issue, FakePull)]

    @property
    def open_pulls(self) -> list[FakePull]:
        return [pull for pull in self.pulls if pull.state == "open"]

    def issue(self, number: int) -> FakeIssue:
        if number not in self.issues:
            raise not_found()
        return self.issues[number]

    def pull(self, number: int) -> FakePull:
        """Return the pull request itself, not a copy, so later changes show in it."""
        pull = self.issue(number)
        if not isinstance(pull, FakePull):
            raise not_found()
        return pull

    def checks_on(self, sha: str) -> list[FakeCheck]:
        """Return every App's check runs on a commit, oldest first."""
        return list(self.checks_by_sha.get(sha, ()))


class FakeGitHubState:
    """The App, its installations and all repositories. Hold `lock` while changing any of them."""

    app_id = 4242
    app_slug = "drperf"
    # Known once the server has a port.
    host: str
    api_url: str
    web_url: str

    def __init__(self, directory: Path | str, permissions: Mapping[str, str], clock: Callable[[], float]) -> None:
        self.directory = Path(directory).resolve()
        self.clock = clock
        self.lock = threading.RLock()
        self.app = FakeApp(self.app_id, self.app_slug, dict(permissions), list(EVENT_PERMISSIONS))
        self.webhook_secret = secrets.token_hex(20)
        self.certificate = self.directory / "certificate.pem"
        self.limits = SizeLimits()
        self.tokens = Tokens(self.app, clock)
        self.webhooks = Webhooks(self.app_id, self.webhook_secret, clock)
        self.repositories: dict[str, FakeRepository] = {}
        self.installations: dict[str, FakeInstallation] = {}
        self._ids = itertools.count(1001)

    def next_id(self) -> int:
        return next(self._ids)

    def token_for(self, user: str) -> str:
        """Return a new personal token, which can do what the user's role allows."""
        with self.lock:
            return self.tokens.issue(Caller(user))

    def repository(self, full_name: str) -> FakeRepository:
        if full_name.lower() not in self.repositories:
            raise not_found()
        return self.repositories[full_name.lower()]
