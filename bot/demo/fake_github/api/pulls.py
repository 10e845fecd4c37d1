"""Routes that list, open and edit pull requests."""

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.api.issues import apply_edit, listed, role_to_change
from drperf.bot.demo.fake_github.operations.pulls import open_pull, retarget
from drperf.bot.demo.fake_github.payloads import conversations
from drperf.bot.demo.fake_github.state import FakePull
from drperf.bot.demo.fake_github.values import Json

routes = Blueprint("pulls", __name__, url_prefix=call.REPOSITORY)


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
    number = open_pull(
        repo,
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
    return conversations.pull(find_pull(number))


@routes.patch("/pulls/<int:number>")
def edit_pull(number: int) -> Json:
    pull = find_pull(number)
    call.repository("pull_requests", "write", role=role_to_change(pull.author))
    if base := call.optional("base", str):
        retarget(pull, call.caller().login, base)
    apply_edit(pull)
    return conversations.pull(pull)


@routes.get("/pulls/<int:number>/reviews")
def list_reviews(number: int) -> list[Json]:
    pull = find_pull(number)
    return call.page(pull.reviews, lambda review: conversations.review(pull, review))


def find_pull(number: int) -> FakePull:
    return call.repository("pull_requests").pull(number)
