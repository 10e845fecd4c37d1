"""Sends a repository's events, and takes the lock around a change."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from drperf.bot.demo.fake_github.access import EVENT_PERMISSIONS
from drperf.bot.demo.fake_github.payloads import accounts
from drperf.bot.demo.fake_github.state import FakeRepository
from drperf.bot.demo.fake_github.webhooks import FakeEvent

_P = ParamSpec("_P")
_R = TypeVar("_R", bound=FakeRepository)
_T = TypeVar("_T")


def locked(operation: Callable[Concatenate[_R, _P], _T]) -> Callable[Concatenate[_R, _P], _T]:
    """Decorate an operation on a repository so that it holds the fake GitHub's lock."""

    @wraps(operation)
    def with_lock(repo: _R, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        with repo.github.lock:
            return operation(repo, *args, **kwargs)

    return with_lock


def emit(repo: FakeRepository, name: str, sender: str, **fields: Any) -> None:
    """Send an event to the App if it subscribes and has the permission, then call the repository's listeners."""
    payload = {**fields, "repository": accounts.repository(repo), "sender": accounts.user(repo.github, sender)}
    installation = repo.installation
    subscribed = name in repo.github.app.events
    if installation and subscribed and EVENT_PERMISSIONS[name] in installation.permissions:
        reference = {"id": installation.id, "node_id": f"I_{installation.id}"}
        if not installation.suspended:
            repo.github.webhooks.emit(FakeEvent(name, {**payload, "installation": reference}))
    for listener in repo.listeners:
        listener(name, payload)
