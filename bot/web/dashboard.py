"""The dashboard's routes, with their access check, concurrency limit and security headers."""

import re
import threading
from collections.abc import Callable
from urllib.parse import quote

from flask import Flask, abort, request, session
from werkzeug import Response
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from drperf.bot.clock import Clock
from drperf.bot.model.github import RepositoryInfo
from drperf.bot.report.page import content_policy, render_page
from drperf.bot.settings import ServerSettings
from drperf.bot.store import Database, Repositories, Store
from drperf.bot.store.sessions import Sessions
from drperf.bot.web.access import Access
from drperf.bot.web.page_context import LARGEST_NUMBER, PageContext
from drperf.bot.web.pages import compare, pulls, status, trunk

# Half of the listener's threads, so that readers can never keep a webhook waiting.
PAGES_AT_ONCE = 4
View = Callable[..., str | Response]

_PULL = f"/pulls/<int(max={LARGEST_NUMBER}):number>"
_PAGES: dict[str, View] = {
    "": pulls.listing,
    _PULL: pulls.pull,
    f"{_PULL}/cells/<anchor>": pulls.cell,
    f"{_PULL}/<any('results.json', 'calls.csv', 'report.md'):file>": pulls.download,
    f"{_PULL}/files/<int(max={LARGEST_NUMBER}):job>.zip": pulls.files,
    "/compare": compare.compare,
    "/trunk": trunk.overview,
    "/trunk/cell": trunk.cell,
    "/queue": status.queue,
    "/quarantine": status.quarantine,
    "/waivers": status.waivers,
    "/record": status.record,
}


def add_dashboard(app: Flask, database: Database, clock: Clock, settings: ServerSettings) -> None:
    access, repositories = Access(app, settings, Sessions(database), clock), Repositories(database)
    page_slots = threading.BoundedSemaphore(PAGES_AT_ONCE)

    @app.get("/")
    def index() -> str:
        shown = sorted(one.info.full_name for one in repositories.active() if access.may_see(one.info))
        may_log_in = bool(settings.dashboard_token) and not access.signed_in
        return render_page("index", repositories=shown, may_log_in=may_log_in, has_session=bool(session))

    def find(full_name: str) -> RepositoryInfo | None:
        return next(
            (one.info for one in repositories.active() if one.info.full_name.lower() == full_name.lower()), None
        )

    def context_of(info: RepositoryInfo) -> PageContext:
        return PageContext(info, Store(database, info.id), clock.now())

    def serve(view: View, owner: str, name: str, **parts: object) -> str | Response:
        info = find(f"{owner}/{name}")
        if info is None and access.signed_in:
            abort(404, "This server has no such repository.")
        # Missing and private repositories get the same reply, so that private names do not leak.
        if info is None or not access.may_see(info):
            return access.login_page(quote(request.full_path.removesuffix("?"), safe="/?&=%+"))
        if not page_slots.acquire(blocking=False):
            raise ServiceUnavailable("The dashboard is busy. Try again in a moment.", retry_after=2)
        try:
            return view(context_of(info), **parts)
        finally:
            page_slots.release()

    for path, view in _PAGES.items():
        rule = f"/repos/<owner>/<name>{path}"
        app.add_url_rule(rule, rule, serve, defaults={"view": view}, strict_slashes=False)

    @app.errorhandler(HTTPException)
    def error_page(error: HTTPException) -> Response:
        response = error.get_response()
        assert isinstance(response, Response)
        # The path is read here, since an address that matches no route has no parts.
        place = re.match(r"/repos/([^/]+/[^/]+)(/[^/]*)?", request.path)
        if place and (info := find(place[1])) and access.may_see(info):
            response.set_data(context_of(info).show("error", error=error, tab=place[2] or "/pulls"))
        else:
            response.set_data(render_page("error", error=error, has_session=bool(session)))
        return response

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = f"{content_policy()}; frame-ancestors 'none'"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["Cache-Control"] = "no-store"
        return response
