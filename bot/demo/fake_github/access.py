"""Apps, installations and tokens: who is calling, and what they may do."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import jwt

from drperf.bot.demo.fake_github.errors import Refusal
from drperf.bot.demo.fake_github.keys import app_key

ROLES = ("none", "read", "triage", "write", "maintain", "admin")
DEFAULT_PERMISSIONS = {
    "actions": "write",
    "checks": "write",
    "contents": "read",
    "issues": "write",
    "merge_queues": "read",
    "metadata": "read",
    "pull_requests": "write",
}
# The permission that an App needs to receive each event.
EVENT_PERMISSIONS = {
    "check_run": "checks",
    "check_suite": "checks",
    "issue_comment": "issues",
    "issues": "issues",
    "merge_group": "merge_queues",
    "pull_request": "pull_requests",
    "pull_request_review": "pull_requests",
    "pull_request_review_comment": "pull_requests",
    "push": "contents",
    "workflow_job": "actions",
    "workflow_run": "actions",
}
_JWT_SECONDS = 600


def at_least(held: str, needed: str) -> bool:
    """Return whether the role or permission level `held` is at least `needed`."""
    return ROLES.index(held) >= ROLES.index(needed)


@dataclass
class FakeApp:
    id: int
    slug: str
    permissions: dict[str, str] = field(default_factory=dict)
    events: list[str] = field(default_factory=list)

    @property
    def login(self) -> str:
        return f"{self.slug}[bot]"


ACTIONS_APP = FakeApp(15368, "github-actions")


@dataclass
class FakeInstallation:
    id: int
    account: str
    permissions: dict[str, str]
    repositories: set[str] = field(default_factory=set)
    suspended: bool = False


@dataclass(frozen=True)
class Caller:
    """Who made a request: a person, an App with a token, or an App with its JWT."""

    login: str
    app: FakeApp | None = None
    by_jwt: bool = False
    installation: FakeInstallation | None = None
    permissions: Mapping[str, str] = field(default_factory=dict)
    repositories: frozenset[str] | None = None
    expires_at: float = float("inf")

    def covers(self, repository: str) -> bool:
        installed = self.installation is None or repository in self.installation.repositories
        return installed and (self.repositories is None or repository in self.repositories)

    @property
    def budget(self) -> str:
        """The name of the rate limit that this caller draws on."""
        return f"installation {self.installation.id}" if self.installation else self.login


ANONYMOUS = Caller("")


class Tokens:
    def __init__(self, app: FakeApp, clock: Callable[[], float]) -> None:
        self._app = app
        self._clock = clock
        self._callers: dict[str, Caller] = {}

    def issue(self, caller: Caller) -> str:
        token = f"ghs_{secrets.token_hex(32)}" if caller.app else f"ghp_{secrets.token_hex(18)}"
        self._callers[token] = caller
        return token

    def revoke(self, token: str) -> None:
        self._callers.pop(token, None)

    def revoke_installations(self) -> None:
        self._callers = {token: caller for token, caller in self._callers.items() if not caller.installation}

    def identify(self, token: str) -> Caller:
        if token.count(".") == 2:
            return self._identify_app(token)
        caller = self._callers.get(token)
        if caller is None or caller.expires_at <= self._clock():
            raise Refusal(401, "Bad credentials")
        if caller.installation and caller.installation.suspended:
            raise Refusal(403, "This installation has been suspended")
        return caller

    def _identify_app(self, token: str) -> Caller:
        # Clients sign by the machine's clock, so a simulated one does not apply here.
        try:
            claims = jwt.decode(token, app_key().public_key(), ["RS256"], options={"require": ["exp", "iat", "iss"]})
        except jwt.InvalidTokenError as error:
            raise Refusal(401, "A JSON web token could not be decoded", detail=str(error)) from error
        if claims["exp"] > time.time() + _JWT_SECONDS:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")
        if str(claims["iss"]) != str(self._app.id):
            raise Refusal(404, "Integration not found")
        return Caller(self._app.login, self._app, by_jwt=True)
