"""Builds the Flask app, with what surrounds every request: the lock, authentication, ETags and error replies."""

import hashlib
import traceback
from collections.abc import Iterable
from functools import cache
from typing import Any
from wsgiref.types import WSGIApplication

from flask import Blueprint, Flask, Response, g, jsonify, request
from werkzeug.exceptions import HTTPException

from drperf.bot.demo.fake_github.access import ANONYMOUS
from drperf.bot.demo.fake_github.api import apps, call, checks, code, graphql, issues, pulls, transport
from drperf.bot.demo.fake_github.errors import Refusal
from drperf.bot.demo.fake_github.state import FakeGitHubState

_STATE = "drperf.fake_github"


def create_app(github: FakeGitHubState, extra_routes: Iterable[Blueprint]) -> WSGIApplication:
    """Return the app. Request hooks in `extra_routes` run after authentication, and see the finished reply."""
    app = _shared_app(tuple(extra_routes))
    return lambda environ, start_response: app(environ | {_STATE: github}, start_response)


@cache
def _shared_app(extra_routes: tuple[Blueprint, ...]) -> Flask:
    """Compiling the routes is slow, so all fakes share one app, and each request names its fake's state."""
    app = Flask(__name__, static_folder=None)

    @app.url_value_preprocessor
    def begin(_: str | None, values: dict[str, Any] | None) -> None:
        g.github, g.caller, g.links = request.environ[_STATE], ANONYMOUS, {}
        if values and "owner" in values:
            g.full_name = f"{values.pop('owner')}/{values.pop('repository')}"

    app.before_request(_authenticate)
    for routes in (
        *(module.routes for module in (apps, checks, code, graphql, issues, pulls, transport)),
        *extra_routes,
    ):
        app.register_blueprint(routes)
    # Flask calls the last of these hooks first.
    app.after_request(_add_etag_and_links)
    app.teardown_request(_unlock)
    app.register_error_handler(Exception, error_reply)
    return app


def _authenticate() -> None:
    github, credentials = call.github(), request.authorization
    request.get_data()
    # API calls run one at a time. Transfers can be long, so they lock only where they touch shared state.
    if call.is_api():
        g.locked = github.lock.acquire()
    if credentials is not None:
        token = credentials.password if credentials.type == "basic" else credentials.token
        with github.lock:
            g.caller = github.tokens.identify(token or "")


def error_reply(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        # A 404 would pass for an answer about the repository.
        status = 501 if error.code in (404, 405) and call.is_api() else error.code or 500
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
    if error.status == 401 and not call.is_api():
        response.headers["WWW-Authenticate"] = 'Basic realm="GitHub"'
    return response


def _add_etag_and_links(response: Response) -> Response:
    if not (call.is_api() and request.method == "GET" and response.status_code == 200):
        return response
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
