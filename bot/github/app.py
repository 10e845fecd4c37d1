"""The GitHub App: its name, its installations and their tokens."""

import threading
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property, lru_cache

from github import Auth

from drperf.bot.clock import Clock
from drperf.bot.github.api import Api, Credential, GitHubError
from drperf.bot.github.rate_limiter import RateLimiter
from drperf.bot.model.github import Payload, RepositoryInfo
from drperf.bot.model.writes import WritePriority

# A git fetch that starts with a token must be able to finish with it.
_RENEW_MARGIN_SECONDS = 600


class _Identity(Payload):
    slug: str


class _Installation(Payload):
    id: int
    suspended_at: datetime | None = None


class _AccessToken(Payload):
    token: str
    expires_at: datetime


class _Jwt(Credential):
    def __init__(self, auth: Auth.AppAuth) -> None:
        # Signing takes 50 ms. PyGithub's tokens last five minutes, by this machine's clock.
        self._signed = lru_cache(1)(lambda _minute: auth.token)

    def token(self) -> str:
        return self._signed(time.time() // 60)


class _InstallationToken(Credential):
    def __init__(self, app: Api, installation: int, clock: Clock) -> None:
        self._app = app
        self._clock = clock
        self._path = f"/app/installations/{installation}/access_tokens"
        self._current: _AccessToken | None = None
        self._lock = threading.Lock()

    def token(self) -> str:
        with self._lock:
            if (
                self._current is None
                or self._current.expires_at.timestamp() - self._clock.now() < _RENEW_MARGIN_SECONDS
            ):
                self._current = self._mint()
            return self._current.token

    def _mint(self) -> _AccessToken:
        try:
            return _AccessToken.model_validate(self._app.send("POST", self._path, {}, WritePriority.COMMAND))
        except GitHubError as error:
            # Drop the status, or callers would take it for the reply to their own request.
            raise GitHubError(f"The App got no token; is it still installed? {error}") from None

    def forget(self) -> bool:
        with self._lock:
            self._current = None
        return True


class App:
    def __init__(
        self,
        api_url: str,
        app_id: str,
        private_key: str,
        clock: Clock,
        rate_limiter: Callable[[int], RateLimiter] | None = None,
    ) -> None:
        """`rate_limiter` builds the limiter for an installation's id."""
        self.api = Api(api_url, _Jwt(Auth.AppAuth(app_id, private_key)), RateLimiter(clock))
        self._clock = clock
        self._rate_limiter = rate_limiter or (lambda _: RateLimiter(clock))
        self._installations: dict[int, Api] = {}

    @cached_property
    def slug(self) -> str:
        return self.api.get("/app", _Identity).slug

    def installation(self, installation: int) -> Api:
        if installation not in self._installations:
            token = _InstallationToken(self.api, installation, self._clock)
            api = Api(self.api.url, token, self._rate_limiter(installation))
            self._installations.setdefault(installation, api)
        return self._installations[installation]

    def installations(self) -> list[int]:
        return [one.id for one in self.api.pages("/app/installations", _Installation) if not one.suspended_at]

    def suspended_installations(self) -> list[int]:
        return [one.id for one in self.api.pages("/app/installations", _Installation) if one.suspended_at]

    def repositories(self, installation: int, *, with_archived: bool = False) -> Iterator[RepositoryInfo]:
        api = self.installation(installation)
        listed = api.pages("/installation/repositories", RepositoryInfo, None, "repositories")
        return (info for info in listed if with_archived or not info.archived)
