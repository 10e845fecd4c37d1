"""Routes for check runs."""

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.access import FakeApp
from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import Refusal, not_found
from drperf.bot.demo.fake_github.operations import checks
from drperf.bot.demo.fake_github.payloads import checks as payloads
from drperf.bot.demo.fake_github.state import FakeCheck
from drperf.bot.demo.fake_github.values import Json

routes = Blueprint("checks", __name__, url_prefix=call.REPOSITORY)


@routes.post("/check-runs")
def create_check() -> ResponseReturnValue:
    repo = call.repository("checks", "write")
    call.required("name", str)
    return payloads.check_run(checks.create_check(repo, _app(), call.required("head_sha", str), call.body())), 201


@routes.get("/check-runs/<int:check_id>")
def get_check(check_id: int) -> Json:
    return payloads.check_run(find_check(check_id))


@routes.patch("/check-runs/<int:check_id>")
def update_check(check_id: int) -> Json:
    check = find_own_check(check_id)
    if checks.update(check, call.body()):
        checks.announce(check, "completed", check.app.login)
    return payloads.check_run(check)


@routes.get("/commits/<path:ref>/check-runs")
def list_checks(ref: str) -> Json:
    repo, query = call.repository("checks"), request.args
    runs = repo.checks_on(call.commit_named(repo, ref, 422))
    if query.get("filter", "latest") == "latest":
        runs = list({(check.suite_id, check.name): check for check in runs}.values())
    matching = [
        check
        for check in sorted(runs, key=lambda check: -check.id)
        if query.get("check_name", check.name) == check.name
        and query.get("status", check.status) == check.status
        and query.get("app_id", check.app.id, type=int) == check.app.id
    ]
    return call.counted_page("check_runs", matching, payloads.check_run)


def _app() -> FakeApp:
    app = call.caller().app
    if app is None:
        raise Refusal(403, "You must authenticate via a GitHub App.")
    return app


def find_check(check_id: int, level: str = "read") -> FakeCheck:
    check = call.repository("checks", level).checks.get(check_id)
    if check is None:
        raise not_found()
    return check


def find_own_check(check_id: int) -> FakeCheck:
    check = find_check(check_id, "write")
    if check.app is not _app():
        raise Refusal(403, f"Invalid app_id `{_app().id}` - check run can only be modified by the App that created it.")
    return check
