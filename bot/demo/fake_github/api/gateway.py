"""What happens around every request: authentication, faults, rate limits, ETags and the log."""

from __future__ import annotations

import hashlib
import traceback
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from flask import Flask, Response, g, jsonify, request
from werkzeug.exceptions import HTTPException

from bot.demo.fake_github.access import ANONYMOUS, Caller
from bot.demo.fake_github.api import actions, apps, call, checks, code, graphql, issues, pulls, storage, transport
from bot.demo.fake_github.errors import Refusal

if TYPE_CHECKING:
    from bot.demo.fake_github.github import FakeGitHub


@dataclass(frozen=True)
class Exchange:
    """A request and its reply. `path` lacks "/api/v3"; `faulted` marks a reply that a fault switch made."""

    actor: str
    method: str
    path: str
    query: dict[str, str]
    status: int
    at: float = field(repr=False)
    body: Any = field(repr=False)
    reply: Any = field(repr=False)
    faulted: bool = False


def create_app(github: FakeGitHub) -> Flask:
    app = Flask(__name__, static_folder=None)
    for module in (actions, apps, checks, code, graphql, issues, pulls, storage, transport):
        app.register_blueprint(module.routes)

    @app.url_value_preprocessor
    def begin(_: str | None, values: dict[str, Any] | None) -> None:
        g.github, g.caller, g.fault, g.links, g.metered = github, ANONYMOUS, None, {}, False
        if values and "owner" in values:
            g.full_name = f"{values.pop('owner')}/{values.pop('repository')}"

    app.before_request(_admit)
    app.after_request(_finish)
    app.teardown_request(_unlock)
    app.register_error_handler(Exception, _explain)
    return app


def _path() -> str:
    return request.path.removeprefix(call.REST)


def _is_api() -> bool:
    return request.path.startswith("/api/")


def _admit() -> Response | None:
    github = call.github()
    request.get_data()
    # API calls take turns. Transfers can be long, so they lock only where they touch shared state.
    if _is_api():
        g.locked = github.lock.acquire()
    with github.lock:
        who = g.caller = _identify(github)
        g.fault = github.faults.for_request(request.method, _path(), who.login)
    if g.fault and not g.fault.after:
        raise Refusal(g.fault.status, "Server Error")
    g.metered = _is_api() and not who.by_jwt
    if g.metered and _path() != "/rate_limit":
        # People are spared the limit on writes: a scripted one types faster than any real one.
        github.meter.charge(who.budget, write=who.app is not None and request.method != "GET")
    return _redirect(github) if _is_api() and "full_name" in g else None


def _redirect(github: FakeGitHub) -> Response | None:
    """From a repository's former name. A write gets a 307, and has no effect."""
    repo = github.repositories.get(g.full_name.lower())
    if repo is None or repo.full_name.lower() == g.full_name.lower():
        return None
    url = request.url.replace(f"/repos/{g.full_name}", f"/repos/{repo.full_name}", 1)
    response = jsonify(message="Moved Permanently", url=url)
    response.status_code, response.location = 301 if request.method == "GET" else 307, url
    return response


def _identify(github: FakeGitHub) -> Caller:
    credentials = request.authorization
    if credentials is None:
        return ANONYMOUS
    return github.tokens.identify((credentials.password if credentials.type == "basic" else credentials.token) or "")


def _explain(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        # A 404 would pass for an answer about the repository.
        status = 501 if error.code in (404, 405) and _is_api() else error.code or 500
        error = Refusal(status, f"The fake GitHub does not serve {request.method} {request.path}")
    elif not isinstance(error, Refusal):
        error = Refusal(500, "The fake GitHub failed", detail="".join(traceback.format_exception(error)))
    reply: dict[str, Any] = {
        "message": error.message,
        "documentation_url": "https://docs.github.com/rest",
        "status": str(error.status),
    }
    if error.detail:
        reply["errors"] = [{"code": "custom", "message": error.detail}]
    response = jsonify(reply)
    response.status_code = error.status
    response.headers.update(error.headers)
    if error.status == 401 and not _is_api():
        response.headers["WWW-Authenticate"] = 'Basic realm="GitHub"'
    return response


def _finish(response: Response) -> Response:
    github, who = call.github(), call.caller()
    if g.fault:
        response = _explain(Refusal(g.fault.status, "Server Error"))
    elif _is_api() and request.method == "GET" and response.status_code == 200:
        response = _conditional(response)
    if g.metered:
        if response.status_code == 304:
            github.meter.refund(who.budget)
        standing = {**github.meter.standing(who.budget), "resource": "core"}
        response.headers.update({f"X-RateLimit-{name.title()}": str(value) for name, value in standing.items()})
    exchange = Exchange(
        actor=who.login,
        method=request.method,
        path=_path(),
        query=request.args.to_dict(),
        status=response.status_code,
        at=github.clock(),
        body=request.get_json(force=True, silent=True) if _is_api() else None,
        reply=response.get_json(silent=True),
        faulted=g.fault is not None,
    )
    (github.requests if _is_api() else github.transfers).append(exchange)
    return response


def _conditional(response: Response) -> Response:
    # On GitHub too, a tag holds only for the token that it was given to.
    tag = hashlib.sha256(request.headers.get("Authorization", "").encode() + response.get_data()).hexdigest()
    if request.if_none_match.contains_weak(tag):
        response = Response(status=304)
    elif g.links:
        response.headers["Link"] = ", ".join(f'<{url}>; rel="{relation}"' for relation, url in g.links.items())
    response.set_etag(tag, weak=True)
    return response


def _unlock(_: BaseException | None) -> None:
    if g.pop("locked", False):
        call.github().lock.release()
