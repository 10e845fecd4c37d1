"""The dashboard's routes, with their access check, concurrency limit and security headers."""

import threading
from collections.abc import Callable
from urllib.parse import quote

from flask import Flask, abort, request, session
from werkzeug import Response
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from drperf.bot.clock import Clock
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

    def serve(view: View, owner: str, name: str, **parts: object) -> str | Response:
        wanted = f"{owner}/{name}".lower()
        info = next((one.info for one in repositories.active() if one.info.full_name.lower() == wanted), None)
        if info is None and access.signed_in:
            abort(404, "This server has no such repository.")
        # Missing and private repositories get the same reply, so that private names do not leak.
        if info is None or not access.may_see(info):
            return access.login_page(quote(request.full_path.removesuffix("?"), safe="/?&=%+"))
        if not page_slots.acquire(blocking=False):
            raise ServiceUnavailable("The dashboard is busy. Try again in a moment.", retry_after=2)
        try:
            return view(PageContext(info, Store(database, info.id), clock.now()), **parts)
        finally:
            page_slots.release()

    for path, view in _PAGES.items():
        rule = f"/repos/<owner>/<name>{path}"
        app.add_url_rule(rule, rule, serve, defaults={"view": view}, strict_slashes=False)

    @app.errorhandler(HTTPException)
    def error_page(error: HTTPException) -> Response:
        response = error.get_response()
        assert isinstance(response, Response)
        response.set_data(render_page("error", error=error))
        return response

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = f"{content_policy()}; frame-ancestors 'none'"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["Cache-Control"] = "no-store"
        return response
