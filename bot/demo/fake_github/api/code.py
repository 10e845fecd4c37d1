"""Routes for a repository, its collaborators' roles and its refs."""

from functools import partial

from flask import Blueprint, request

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import not_found
from drperf.bot.demo.fake_github.git import NO_COMMIT
from drperf.bot.demo.fake_github.payloads import accounts, commits
from drperf.bot.demo.fake_github.state import FakeRepository
from drperf.bot.demo.fake_github.values import FakeActivity, Json, timestamp

routes = Blueprint("code", __name__, url_prefix=call.REPOSITORY)


@routes.get("")
def get_repository() -> Json:
    repo = call.repository()
    upstream = dict.fromkeys(("parent", "source"), accounts.repository(repo.parent)) if repo.parent else {}
    return accounts.repository(repo) | upstream


@routes.get("/collaborators/<login>/permission")
def get_permission(login: str) -> Json:
    repo = call.repository(role="write")
    role = repo.role_of(login)
    return {
        "permission": {"maintain": "write", "triage": "read"}.get(role, role),
        "role_name": role,
        "user": accounts.user(repo.github, login) | {"role_name": role},
    }


@routes.get("/activity")
def list_activity() -> list[Json]:
    repo, ref = call.repository("contents"), request.args.get("ref")
    moves = [move for move in repo.activity if ref in (None, move.ref, move.ref.removeprefix("refs/heads/"))]
    ordered = moves if request.args.get("direction") == "asc" else moves[::-1]
    return call.page(ordered, partial(_activity, repo))


def _activity(repo: FakeRepository, move: FakeActivity) -> Json:
    if NO_COMMIT in (move.before, move.after):
        kind = "branch_creation" if move.before == NO_COMMIT else "branch_deletion"
    else:
        kind = "push" if repo.bare.merge_base(move.before, move.after) == move.before else "force_push"
    return {
        "id": move.id,
        "node_id": f"PSH_{move.id}",
        "before": move.before,
        "after": move.after,
        "ref": move.ref,
        "timestamp": timestamp(move.at),
        "activity_type": kind,
        "actor": accounts.user(repo.github, move.user),
    }


@routes.get("/git/ref/<path:ref>")
def get_ref(ref: str) -> Json:
    repo, name = call.repository("contents"), f"refs/{ref}"
    sha = repo.resolve(name) if ref.startswith("pull/") else repo.refs.get(name)
    if sha is None:
        raise not_found()
    return commits.ref(repo, name, sha)
