"""Renders templates/pages/. Style and script are inlined, and a content security policy blocks the rest."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache

from markupsafe import Markup

from drperf.bot.report.escape import printable
from drperf.bot.report.templates import render


def render_page(name: str, /, **values: object) -> str:
    style, script = _inline()
    shared = {"style": style, "script": script, "policy": content_policy(), "moment": _moment}
    return printable(render(f"pages/{name}.html", **shared, **values))


@cache
def content_policy() -> str:
    style, script = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in _inline())
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; "
        "form-action 'self'; base-uri 'none'"
    )


@cache
def _inline() -> tuple[Markup, Markup]:
    return Markup(render("pages/page.css")), Markup(render("pages/tables.js"))


def _moment(seconds: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(pattern)
