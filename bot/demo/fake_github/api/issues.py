"""Routes for issues, and for comments on issues and pull requests."""

from collections.abc import Iterable
from typing import TypeVar

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import invalid, not_found
from drperf.bot.demo.fake_github.operations import issues, pulls
from drperf.bot.demo.fake_github.payloads import conversations
from drperf.bot.demo.fake_github.state import FakeComment, FakeIssue
from drperf.bot.demo.fake_github.values import Json

routes = Blueprint("issues", __name__, url_prefix=call.REPOSITORY)
_I = TypeVar("_I", bound=FakeIssue)


def listed(found: Iterable[_I]) -> list[_I]:
    """Filter issues by the request's `state`, and order them by its `sort` and `direction`."""
    state, sort = request.args.get("state", "open"), request.args.get("sort", "created")
    ascending_by_default = sort != "created" and request.path.endswith("/pulls")
    return sorted(
        (issue for issue in found if state in ("all", issue.state)),
        key=lambda issue: issue.revision if sort == "updated" else issue.number,
        reverse=request.args.get("direction", "asc" if ascending_by_default else "desc") == "desc",
    )


def apply_edit(issue: FakeIssue) -> None:
    user, state = call.caller().login, call.optional("state", str)
    if state not in (None, "open", "closed"):
        raise invalid("state must be open or closed")
    issues.edit(issue, user, title=call.optional("title", str), body=call.optional("body", str))
    if state == "closed":
        issues.close(issue, user)
    elif state == "open":
        pulls.reopen(issue, user)


def role_to_change(author: str) -> str:
    return "read" if author == call.caller().login else "write"


@routes.get("/issues")
def list_issues() -> list[Json]:
    labels = {name.strip().lower() for name in request.args.get("labels", "").split(",") if name}
    matching = (
        issue
        for issue in call.repository("issues").issues.values()
        if labels <= {name.lower() for name in issue.labels}
        and call.changed_since(issue.updated_at)
        and request.args.get("creator", issue.author) == issue.author
    )
    return call.page(listed(matching), conversations.issue)


@routes.get("/issues/<int:number>")
def get_issue(number: int) -> Json:
    return conversations.issue(find_issue(number))


@routes.get("/issues/<int:number>/comments")
def list_comments(number: int) -> list[Json]:
    recent = [comment for comment in find_issue(number).comments if call.changed_since(comment.updated_at)]
    return call.page(recent, conversations.comment)


@routes.get("/issues/comments")
def list_all_comments() -> list[Json]:
    repo = call.repository("issues" if "issues" in call.caller().permissions else "pull_requests")
    recent = [comment for comment in repo.comments.values() if call.changed_since(comment.updated_at)]
    if request.args.get("sort") == "updated":
        recent.sort(key=lambda comment: comment.updated_at)
    if "sort" in request.args and request.args.get("direction") == "desc":
        recent.reverse()
    return call.page(recent, conversations.comment)


@routes.post("/issues/<int:number>/comments")
def create_comment(number: int) -> ResponseReturnValue:
    comment = issues.add_comment(find_issue(number, "write"), call.caller().login, call.required("body", str))
    return conversations.comment(comment), 201


@routes.get("/issues/comments/<int:comment_id>")
def get_comment(comment_id: int) -> Json:
    return conversations.comment(find_comment(comment_id))


@routes.route("/issues/comments/<int:comment_id>", methods=["PATCH", "DELETE"])
def change_comment(comment_id: int) -> ResponseReturnValue:
    comment = find_comment(comment_id, "write", role_to_change(find_comment(comment_id).author))
    if request.method == "DELETE":
        issues.delete_comment(comment, call.caller().login)
        return "", 204
    issues.edit_comment(comment, call.caller().login, call.required("body", str))
    return conversations.comment(comment)


def find_issue(number: int, level: str = "read", role: str = "read") -> FakeIssue:
    issue = call.repository().issue(number)
    call.repository(issue.scope, level, role=role)
    return issue


def find_comment(comment_id: int, level: str = "read", role: str = "read") -> FakeComment:
    comment = call.repository().comments.get(comment_id)
    if comment is None:
        raise not_found()
    call.repository(comment.issue.scope, level, role=role)
    return comment
