"""Routes for commit statuses, annotations, and running a check again."""

from functools import partial

from flask import Blueprint
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.api.checks import find_check, find_own_check
from drperf.bot.demo.fake_github.errors import invalid
from drperf.bot.demo.fake_github.payloads import accounts
from drperf.bot.demo.fake_github.values import Json
from tests.fake_github import payloads
from tests.fake_github.repository import current_repository

routes = Blueprint("extra_checks", __name__, url_prefix=call.REPOSITORY)


@routes.post("/check-runs/<int:check_id>/rerequest")
def rerequest_check(check_id: int) -> ResponseReturnValue:
    check = find_own_check(check_id)
    current_repository("checks", "write").rerequest(check.id, call.caller().login)
    return {}, 201


@routes.get("/check-runs/<int:check_id>/annotations")
def list_annotations(check_id: int) -> list[Json]:
    check = find_check(check_id)
    return call.page(check.annotations, partial(payloads.annotation, check))


@routes.post("/statuses/<sha>")
def create_status(sha: str) -> ResponseReturnValue:
    repo, description = current_repository("statuses", "write"), call.optional("description", str) or ""
    if len(description) > 140 or any(ord(character) > 0xFFFF for character in description):
        raise invalid("description is too long (maximum is 140 characters), or has 4-byte Unicode")
    context = call.optional("context", str) or "default"
    repo.add_status(call.commit_named(repo, sha, 422), context, call.required("state", str))
    return payloads.status(repo, repo.statuses[-1]), 201


@routes.get("/commits/<path:ref>/statuses")
def list_statuses(ref: str) -> list[Json]:
    repo = current_repository("statuses")
    sha = call.commit_named(repo, ref)
    return call.page([each for each in reversed(repo.statuses) if each.sha == sha], partial(payloads.status, repo))


@routes.get("/commits/<path:ref>/status")
def get_combined_status(ref: str) -> Json:
    repo = current_repository("statuses")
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
