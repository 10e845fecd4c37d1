"""Requests to GitHub through PyGithub, with typed replies.

PyGithub's retries are off: they repeat POSTs, which duplicates comments and runs. Callers keep writes idempotent.
"""

import json
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, TypeVar, cast

import requests
from github import Auth, Github
from github.Requester import Requester
from pydantic import TypeAdapter, ValidationError

from drperf.bot import telemetry
from drperf.bot.clock import Clock
from drperf.bot.github.rate_limiter import RateLimited, RateLimiter
from drperf.bot.model.writes import WritePriority

T = TypeVar("T")
Query = Mapping[str, str | int]

PAGE_SIZE = 100
_CACHE_BYTES = 16 * 2**20


class GitHubError(Exception):
    """A failed request. With no `status` (no usable reply) or a 5xx, a write may still have taken effect."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def refused(self) -> bool:
        """Whether the error is permanent: the request had no effect, and a retry would fail too."""
        return self.status in (403, 404, 410, 422)


class Credential:
    """A token that never changes."""

    def __init__(self, token: str) -> None:
        self._token = token

    def token(self) -> str:
        return self._token

    def forget(self) -> bool:
        """Drop a token that GitHub rejected. Return whether a new one can be had."""
        return False


class _Bearer(Auth.Auth):
    def __init__(self, credential: Credential) -> None:
        self._credential = credential

    @property
    def token_type(self) -> str:
        return "Bearer"

    @property
    def token(self) -> str:
        return self._credential.token()


class Api:
    """A thread-safe, rate-limited REST client with an ETag cache."""

    def __init__(self, url: str, credential: Credential, rate_limiter: RateLimiter | None = None) -> None:
        self.url = url.rstrip("/")
        self.credential = credential
        self.rate_limiter = rate_limiter or RateLimiter(Clock())
        self.unknown_keys: set[str] = set()
        """The keys of a request that this GitHub has refused, as an older Enterprise Server does."""
        self._local = threading.local()
        self._cache = _ReplyCache()

    @property
    def requester(self) -> Requester:
        if not hasattr(self._local, "client"):
            self._local.client = Github(
                auth=_Bearer(self.credential),
                base_url=self.url,
                user_agent="drperf",
                retry=None,
                seconds_between_requests=None,
                seconds_between_writes=None,
            )
        return cast(Requester, self._local.client.requester)

    def get(self, path: str, kind: type[T], query: Query | None = None) -> T:
        return self._read(path, kind, query or {}, None)[0]

    def find(self, path: str, kind: type[T]) -> T | None:
        """Like `get`, but return None for a resource that does not exist."""
        try:
            return self.get(path, kind)
        except GitHubError as error:
            if error.status in (404, 410):
                return None
            raise

    def pages(self, path: str, kind: type[T], query: Query | None = None, under: str | None = None) -> Iterator[T]:
        """Yield every item of a paginated list. `under` is the list's key, if the reply is an object."""
        page, more = 1, True
        while more:
            paged = {**(query or {}), "per_page": PAGE_SIZE, "page": page}
            items, more = self._read(path, cast(type[list[T]], list.__class_getitem__(kind)), paged, under)
            yield from items
            page += 1

    def send(self, method: str, path: str, body: object, priority: WritePriority) -> Any:
        """Make one write, and return the reply's JSON, or None if it is empty."""
        _, _, text = self.request(method, path, body=body, priority=priority)
        return _decode(text, path) if text else None

    def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
        body: object = None,
        priority: WritePriority | None = None,
    ) -> tuple[int, dict[str, str], str]:
        """Return a reply's status, headers and text, or raise `GitHubError`. Download redirects are not followed."""
        for may_renew in (True, False):
            self.rate_limiter.spend(priority)
            try:
                status, received, text = self.requester.requestJson(
                    method, path, dict(query or {}), dict(headers or {}), body
                )
            except (requests.RequestException, RuntimeError) as error:  # PyGithub's, for a redirect to another host
                telemetry.REQUESTS.labels(method, "none").inc()
                raise GitHubError(f"{method} {self.url}{path} got no reply: {error}") from None
            telemetry.REQUESTS.labels(method, status).inc()
            if not (status == 401 and may_renew and self.credential.forget()):
                break
        self._check_rate_limit(status, received, text)
        if status in (307, 308) and "location" in received and path.startswith("/"):
            # A write to a renamed repository. PyGithub keeps only the address's path, so the token goes nowhere else.
            return self.request(method, received["location"], None, headers, body, priority)
        if status >= (400 if method == "GET" else 300):
            raise GitHubError(f"{method} {path}: GitHub answered {status}: {' '.join(text.split())[:300]}", status)
        return status, received, text

    def _check_rate_limit(self, status: int, headers: Mapping[str, str], text: str) -> None:
        quota = [headers.get(f"x-ratelimit-{name}", "") for name in ("remaining", "limit", "reset")]
        if all(map(str.isdigit, quota)):
            self.rate_limiter.update_quota(*map(int, quota))
        exhausted, retry_after = quota[0] == "0", headers.get("retry-after", "")
        if status == 429 or (status == 403 and (exhausted or retry_after or "rate limit" in text.lower())):
            seconds = float(retry_after) if retry_after.isdigit() else self.rate_limiter.wait(None)
            raise RateLimited(self.rate_limiter.pause(seconds or None))

    def _read(self, path: str, kind: type[T], query: Query, under: str | None) -> tuple[T, bool]:
        """Return a GET's value, and whether a page may follow. Sends the ETag: a 304 is free of the rate limit."""
        key = (path, tuple(query.items()), kind)
        cached = self._cache.get(key)
        status, headers, text = self.request("GET", path, query, {"If-None-Match": cached[0]} if cached else None)
        if status == 304 and cached:
            return cast(tuple[T, bool], cached[1])
        content = _decode(text, path)
        try:
            value = _adapter(cast(Any, kind)).validate_python(content[under] if under else content)
        except (ValidationError, KeyError, TypeError) as error:
            raise GitHubError(f"GET {path}: the reply is not what GitHub documents: {error}") from None
        # A full last page keeps its ETag when another page appears after it.
        more = 'rel="next"' in headers.get("link", "") or (isinstance(value, list) and len(value) >= PAGE_SIZE)
        if "etag" in headers and not (isinstance(value, list) and "link" in headers and len(value) < PAGE_SIZE):
            self._cache.put(key, headers["etag"], (value, more), len(repr(value)))
        return value, more


class _ReplyCache:
    """An LRU cache of ETags and parsed replies, bounded by size."""

    def __init__(self) -> None:
        self._entries: OrderedDict[object, tuple[str, object, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: object) -> tuple[str, object, int] | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: object, etag: str, value: object, length: int) -> None:
        size = 1000 + 4 * length  # objects take several times the room of their text
        with self._lock:
            self._size += size - self._entries.pop(key, ("", None, 0))[2]
            self._entries[key] = (etag, value, size)
            while self._size > _CACHE_BYTES:
                self._size -= self._entries.popitem(last=False)[1][2]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _decode(text: str, path: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise GitHubError(f"{path}: the reply is not JSON. Is the API URL right?") from None
