"""Access control for the dashboard: the token, the login form and the session cookie."""

import hashlib
import hmac
import re
from datetime import timedelta

from flask import Flask, g, redirect, request, session
from werkzeug import Response

from drperf.bot.clock import DAY, Clock
from drperf.bot.model.github import RepositoryInfo
from drperf.bot.report.page import render_page
from drperf.bot.settings import ServerSettings
from drperf.bot.store.sessions import Sessions

SESSION_DAYS = 30


class Access:
    def __init__(self, app: Flask, settings: ServerSettings, sessions: Sessions, clock: Clock) -> None:
        self._sessions, self._clock = sessions, clock
        self._token = settings.dashboard_token
        self._token_for_public = settings.dashboard == "token"
        # Keyed by the App's key, so a stolen cookie cannot be used to guess the token. A new token ends all sessions.
        app.secret_key = hmac.digest(settings.private_key.encode(), f"session {self._token}".encode(), "sha256")
        app.config.update(
            SESSION_COOKIE_NAME="drperf",
            SESSION_COOKIE_SAMESITE="Lax",
            SESSION_COOKIE_SECURE=(settings.public_url or "").lower().startswith("https:"),
            SESSION_REFRESH_EACH_REQUEST=False,
            PERMANENT_SESSION_LIFETIME=timedelta(days=SESSION_DAYS),
        )
        app.add_url_rule("/login", "login", self._log_in, methods=["GET", "POST"])
        app.add_url_rule("/logout", "logout", self._log_out, methods=["POST"])

    @property
    def signed_in(self) -> bool:
        given = request.authorization
        return self._has_session() or self._matches(given.token if given else None)

    def may_see(self, repository: RepositoryInfo) -> bool:
        return not (repository.private or self._token_for_public) or self.signed_in

    def login_page(self, target: str, wrong: bool = False) -> Response:
        page = render_page("login", target=target, wrong=wrong, has_token=bool(self._token))
        return Response(page, 401, {"WWW-Authenticate": "Bearer"}, mimetype="text/html")

    def _has_session(self) -> bool:
        """Return whether the cookie names a session that has not ended. One that does not is cleared."""
        if "has_session" not in g:
            g.has_session = "id" in session and self._sessions.is_live(session["id"], self._clock.now())
            if session and not g.has_session:
                session.clear()
        return bool(self._token and g.has_session)

    def _end_session(self) -> None:
        if "id" in session:
            self._sessions.end(session["id"])
        session.clear()

    def _matches(self, given: str | None) -> bool:
        if not (self._token and given):
            return False
        return hmac.compare_digest(*(hashlib.sha256(text.strip().encode()).digest() for text in (given, self._token)))

    def _log_in(self) -> Response:
        target = request.form.get("next", "")
        # Prevent an open redirect.
        target = target if re.fullmatch(r"/repos/[!-~]+", target) else "/"
        if not self._matches(request.form.get("token")):
            return self.login_page(target, wrong=request.method == "POST")
        self._end_session()
        session.permanent = True
        session["id"] = self._sessions.start(self._clock.now(), SESSION_DAYS * DAY)
        return redirect(target, 303)

    def _log_out(self) -> Response:
        self._end_session()
        return redirect("/", 303)
