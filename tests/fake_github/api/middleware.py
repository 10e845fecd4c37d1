"""Hooks around every request: injected faults, rate limits, redirects of renamed repositories, and the log."""

from flask import Blueprint, Response, g, jsonify, request

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.api.gateway import error_reply
from drperf.bot.demo.fake_github.errors import Refusal
from tests.fake_github.instrumented import Exchange, current_github

routes = Blueprint("middleware", __name__)


@routes.before_app_request
def fail_or_charge() -> None:
    github, who = current_github(), call.caller()
    with github.lock:
        g.fault = github.faults.for_request(request.method, _path(), who.login)
    if g.fault and not g.fault.after:
        raise Refusal(g.fault.status, "Server Error")
    g.metered = call.is_api() and not who.by_jwt
    if g.metered and _path() != "/rate_limit":
        # People are spared the limit on writes: a scripted one types faster than any real one.
        github.meter.charge(who.budget, write=who.app is not None and request.method != "GET")


@routes.before_app_request
def redirect_old_name() -> Response | None:
    """Redirect from a repository's former name. A write gets a 307, and has no effect."""
    repo = call.github().repositories.get(g.full_name.lower()) if call.is_api() and "full_name" in g else None
    if repo is None or repo.full_name.lower() == g.full_name.lower():
        return None
    url = request.url.replace(f"/repos/{g.full_name}", f"/repos/{repo.full_name}", 1)
    response = jsonify(message="Moved Permanently", url=url)
    response.status_code, response.location = 301 if request.method == "GET" else 307, url
    return response


@routes.after_app_request
def finish_and_log(response: Response) -> Response:
    github, who, fault = current_github(), call.caller(), g.get("fault")
    if fault:
        response = error_reply(Refusal(fault.status, "Server Error"))
    if g.get("metered"):
        if response.status_code == 304:
            github.meter.refund(who.budget)
        usage = {**github.meter.standing(who.budget), "resource": "core"}
        response.headers.update({f"X-RateLimit-{name.title()}": str(value) for name, value in usage.items()})
    exchange = Exchange(
        actor=who.login,
        method=request.method,
        path=_path(),
        query=request.args.to_dict(),
        status=response.status_code,
        at=github.clock(),
        body=request.get_json(force=True, silent=True) if call.is_api() else None,
        reply=response.get_json(silent=True),
        faulted=fault is not None,
    )
    (github.requests if call.is_api() else github.transfers).append(exchange)
    return response


def _path() -> str:
    return request.path.removeprefix(call.REST)
