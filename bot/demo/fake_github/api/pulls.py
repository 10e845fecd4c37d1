"""Pull requests, with their files, commits and reviews."""

from functools import partial

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from bot.demo.fake_github.api import call
from bot.demo.fake_github.api.issues import apply_edit, listed, role_to_change
from bot.demo.fake_github.errors import invalid
from bot.demo.fake_github.payloads import commits, conversations
from bot.demo.fake_github.payloads.accounts import Json
from bot.demo.fake_github.pulls import FakePull

routes = Blueprint("pulls", __name__, url_prefix=call.REPOSITORY)
_REVIEW_STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


@routes.get("/pulls")
def list_pulls() -> list[Json]:
    pulls = call.repository("pull_requests").pulls
    if base := request.args.get("base"):
        pulls = [pull for pull in pulls if pull.base == base]
    # GitHub ignores a `head` that lacks its "owner:".
    if ":" in (head := request.args.get("head", "")):
        pulls = [pull for pull in pulls if f"{pull.head_repo.owner}:{pull.head}" == head]
    return call.page(listed(pulls), conversations.pull_summary)


@routes.post("/pulls")
def create_pull() -> ResponseReturnValue:
    repo = call.repository("pull_requests", "write", role="read")
    number = repo.open_pull(
        head=call.required("head", str),
        title=call.required("title", str),
        base=call.required("base", str),
        draft=bool(call.optional("draft", bool)),
        body=call.optional("body", str) or "",
        user=call.caller().login,
    )
    return conversations.pull(repo.pull(number)), 201


@routes.get("/pulls/<int:number>")
def get_pull(number: int) -> Json:
    return conversations.pull(_pull(number))


@routes.patch("/pulls/<int:number>")
def edit_pull(number: int) -> Json:
    pull = _pull(number)
    call.repository("pull_requests", "write", role=role_to_change(pull.author))
    if base := call.optional("base", str):
        pull.retarget(call.caller().login, base)
    apply_edit(pull)
    return conversations.pull(pull)


@routes.get("/pulls/<int:number>/files")
def list_files(number: int) -> list[Json]:
    pull = _pull(number)
    changes = pull.changes[: call.github().limits.pull_files]
    return call.page(changes, partial(commits.change, pull.repo, pull.head_sha))


@routes.get("/pulls/<int:number>/commits")
def list_commits(number: int) -> list[Json]:
    pull = _pull(number)
    return call.page(pull.commits[: call.github().limits.pull_commits], partial(commits.commit, pull.repo))


@routes.get("/pulls/<int:number>/reviews")
def list_reviews(number: int) -> list[Json]:
    pull = _pull(number)
    return call.page(pull.reviews, partial(conversations.review, pull))


@routes.post("/pulls/<int:number>/reviews")
def create_review(number: int) -> Json:
    pull = call.repository("pull_requests", "write", role="read").pull(number)
    state = _REVIEW_STATES.get(call.required("event", str))
    if state is None:
        raise invalid(f"event must be one of {', '.join(_REVIEW_STATES)}")
    return conversations.review(pull, pull.review(call.caller().login, state, call.optional("body", str) or ""))


@routes.get("/commits/<sha>/pulls")
def list_pulls_of_commit(sha: str) -> list[Json]:
    repo = call.repository("pull_requests")
    sha = call.commit_named(repo, sha, 422)
    holding = [
        pull
        for pull in repo.pulls
        if (pull.state == "open" or pull.merged) and sha in (pull.merge_sha, *(commit.sha for commit in pull.commits))
    ]
    return call.page(holding, conversations.pull_summary)


def _pull(number: int) -> FakePull:
    return call.repository("pull_requests").pull(number)
