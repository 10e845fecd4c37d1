"""Check runs and commit statuses."""

from functools import partial

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from bot.demo.fake_github.access import FakeApp
from bot.demo.fake_github.api import call
from bot.demo.fake_github.checks import FakeCheck
from bot.demo.fake_github.errors import Refusal, invalid, not_found
from bot.demo.fake_github.payloads import accounts
from bot.demo.fake_github.payloads import checks as payloads
from bot.demo.fake_github.payloads.accounts import Json

routes = Blueprint("checks", __name__, url_prefix=call.REPOSITORY)


@routes.post("/check-runs")
def create_check() -> ResponseReturnValue:
    repo = call.repository("checks", "write")
    call.required("name", str)
    return payloads.check_run(repo.create_check(_app(), call.required("head_sha", str), call.body())), 201


@routes.get("/check-runs/<int:check_id>")
def get_check(check_id: int) -> Json:
    return payloads.check_run(_check(check_id))


@routes.patch("/check-runs/<int:check_id>")
def update_check(check_id: int) -> Json:
    check = _own_check(check_id)
    if check.update(call.body()):
        check.announce("completed", check.app.login)
    return payloads.check_run(check)


@routes.post("/check-runs/<int:check_id>/rerequest")
def rerequest_check(check_id: int) -> ResponseReturnValue:
    _own_check(check_id).rerequest(call.caller().login)
    return {}, 201


@routes.get("/check-runs/<int:check_id>/annotations")
def list_annotations(check_id: int) -> list[Json]:
    check = _check(check_id)
    return call.page(check.annotations, partial(payloads.annotation, check))


@routes.get("/commits/<path:ref>/check-runs")
def list_checks(ref: str) -> Json:
    repo, query = call.repository("checks"), request.args
    checks = repo.checks_on(call.commit_named(repo, ref, 422))
    if query.get("filter", "latest") == "latest":
        checks = list({(check.suite_id, check.name): check for check in checks}.values())
    matching = [
        check
        for check in sorted(checks, key=lambda check: -check.id)
        if query.get("check_name", check.name) == check.name
        and query.get("status", check.status) == check.status
        and query.get("app_id", check.app.id, type=int) == check.app.id
    ]
    return call.counted_page("check_runs", matching, payloads.check_run)


@routes.post("/statuses/<sha>")
def create_status(sha: str) -> ResponseReturnValue:
    repo, description = call.repository("statuses", "write"), call.optional("description", str) or ""
    if len(description) > 140 or any(ord(character) > 0xFFFF for character in description):
        raise invalid("description is too long (maximum is 140 characters), or has 4-byte Unicode")
    context = call.optional("context", str) or "default"
    repo.add_status(call.commit_named(repo, sha, 422), context, call.required("state", str))
    return payloads.status(repo, repo.statuses[-1]), 201


@routes.get("/commits/<path:ref>/statuses")
def list_statuses(ref: str) -> list[Json]:
    repo = call.repository("statuses")
    sha = call.commit_named(repo, ref)
    return call.page([each for each in reversed(repo.statuses) if each.sha == sha], partial(payloads.status, repo))


@routes.get("/commits/<path:ref>/status")
def get_combined_status(ref: str) -> Json:
    repo = call.repository("statuses")
    sha = call.commit_named(repo, ref)
    latest = list({each.context: each for each in repo.statuses if each.sha == sha}.values())
    states = {each.state for each in latest}
    return call.counted_page("statuses", latest, partial(payloads.status, repo)) | {
        "state": "failure" if states & {"error", "failure"} else "success" if states == {"success"} else "pending",
        "sha": sha,
        "repository": accounts.repository(repo),
        "commit_url": f"{repo.url}/commits/{sha}",
        "url": f"{repo.url}/commits/{sha}/status",
    }


def _app() -> FakeApp:
    app = call.caller().app
    if app is None:
        raise Refusal(403, "You must authenticate via a GitHub App.")
    return app


def _check(check_id: int, level: str = "read") -> FakeCheck:
    check = call.repository("checks", level).checks.get(check_id)
    if check is None:
        raise not_found()
    return check


def _own_check(check_id: int) -> FakeCheck:
    check = _check(check_id, "write")
    if check.app is not _app():
        raise Refusal(403, f"Invalid app_id `{_app().id}` - check run can only be modified by the App that created it.")
    return check
