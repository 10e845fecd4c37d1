"""Reads the current request for the routes: its caller, permissions, body and page."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast
from urllib.parse import quote, urlencode

from flask import g, request

from drperf.bot.demo.fake_github.access import Caller, at_least
from drperf.bot.demo.fake_github.errors import Refusal, invalid, not_found
from drperf.bot.demo.fake_github.state import FakeGitHubState, FakeRepository
from drperf.bot.demo.fake_github.values import Json, timestamp

REST = "/api/v3"
REPOSITORY = f"{REST}/repos/<owner>/<repository>"
_T = TypeVar("_T")


def github() -> FakeGitHubState:
    return cast(FakeGitHubState, g.github)


def caller() -> Caller:
    return cast(Caller, g.caller)


def is_api() -> bool:
    """Whether the request is for REST or GraphQL, and not for git or a download."""
    return request.path.startswith("/api/")


def require_jwt() -> None:
    if not caller().by_jwt:
        raise Refusal(401, "A JSON web token could not be decoded")


def visible(repo: FakeRepository) -> bool:
    who = caller()
    return not repo.private or (who.covers(repo.full_name) if who.app else repo.role_of(who.login) != "none")


def repository(scope: str = "metadata", level: str = "read", *, role: str | None = None) -> FakeRepository:
    """Return the URL's repository if an App has `level` on `scope`, or a person has `role` (by default, `level`).

    Unlike on GitHub, Apps need the permission on public repositories too, so that a missing one shows early.
    """
    who, repo = caller(), github().repository(g.full_name)
    if who.by_jwt or (level != "read" and not who.login):
        raise Refusal(401, "Requires authentication")
    if not visible(repo):
        raise not_found()
    if who.app:
        granted = at_least(who.permissions.get(scope, "none"), level)
        if not granted or (level != "read" and not who.covers(repo.full_name)):
            accepted = {"X-Accepted-GitHub-Permissions": f"{scope}={level}"}
            raise Refusal(403, "Resource not accessible by integration", headers=accepted)
    elif not at_least(repo.role_of(who.login), role or level):
        raise Refusal(403, f"Must have {role or level} access to this repository.")
    return repo


def commit_named(repo: FakeRepository, revision: str, status: int = 404) -> str:
    sha = repo.resolve(revision)
    if sha is None:
        raise Refusal(status, f"No commit found for the ref {revision}")
    return sha


def body() -> Json:
    parsed: Any = request.get_json(force=True, silent=True) if request.get_data() else {}
    if not isinstance(parsed, dict):
        raise Refusal(400, "Problems parsing JSON")
    return parsed


def optional(name: str, kind: type[_T]) -> _T | None:
    value = body().get(name)
    if value is not None and not isinstance(value, kind):
        raise invalid(f"{name} must be a {kind.__name__}")
    return value


def required(name: str, kind: type[_T]) -> _T:
    value = optional(name, kind)
    if value is None:
        raise invalid(f'"{name}" wasn\'t supplied.')
    return value


def changed_since(at: float) -> bool:
    """Return whether `at` is no earlier than the request's `since`, in whole seconds."""
    return str(timestamp(at)) >= request.args.get("since", "")


def page(items: Sequence[_T], render: Callable[[_T], Json]) -> list[Json]:
    """Render the requested page of `items`, and leave the Link header's URLs in `g.links`."""
    size = min(max(request.args.get("per_page", 30, type=int), 1), github().limits.per_page)
    number = max(request.args.get("page", 1, type=int), 1)
    last = max(math.ceil(len(items) / size), 1)
    pages = {"next": number + 1, "last": last} if number < last else {}
    pages |= {"prev": number - 1, "first": 1} if number > 1 else {}
    g.links = {relation: link(page=target) for relation, target in pages.items()}
    return [render(item) for item in items[(number - 1) * size : number * size]]


def counted_page(name: str, items: Sequence[_T], render: Callable[[_T], Json]) -> Json:
    return {"total_count": len(items), name: page(items, render)}


def link(**changes: int) -> str:
    return f"http://{github().host}{quote(request.path)}?{urlencode({**request.args.to_dict(), **changes})}"
