"""Issues, and what pull requests share with them: comments, reactions and labels."""

from collections.abc import Iterable
from functools import partial
from typing import TypeVar

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from bot.demo.fake_github.api import call
from bot.demo.fake_github.errors import invalid, not_found
from bot.demo.fake_github.issues import FakeComment, FakeIssue
from bot.demo.fake_github.payloads import conversations
from bot.demo.fake_github.payloads.accounts import Json

routes = Blueprint("issues", __name__, url_prefix=call.REPOSITORY)
_I = TypeVar("_I", bound=FakeIssue)


def listed(issues: Iterable[_I]) -> list[_I]:
    """Filtered by the request's `state`, in the order of its `sort` and `direction`."""
    state, sort = request.args.get("state", "open"), request.args.get("sort", "created")
    ascending_by_default = sort != "created" and request.path.endswith("/pulls")
    return sorted(
        (issue for issue in issues if state in ("all", issue.state)),
        key=lambda issue: issue.revision if sort == "updated" else issue.number,
        reverse=request.args.get("direction", "asc" if ascending_by_default else "desc") == "desc",
    )


def apply_edit(issue: FakeIssue) -> None:
    user, state = call.caller().login, call.optional("state", str)
    if state not in (None, "open", "closed"):
        raise invalid("state must be open or closed")
    issue.edit(user, title=call.optional("title", str), body=call.optional("body", str))
    if state == "closed":
        issue.close(user)
    elif state == "open":
        issue.reopen(user)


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


@routes.post("/issues")
def create_issue() -> ResponseReturnValue:
    repo = call.repository("issues", "write", role="read")
    labels, body = call.optional("labels", list) or [], call.optional("body", str) or ""
    number = repo.open_issue(call.required("title", str), labels, body, call.caller().login)
    return conversations.issue(repo.issue(number)), 201


@routes.get("/issues/<int:number>")
def get_issue(number: int) -> Json:
    return conversations.issue(_issue(number))


@routes.patch("/issues/<int:number>")
def edit_issue(number: int) -> Json:
    issue = _issue(number, "write", role_to_change(_issue(number).author))
    apply_edit(issue)
    return conversations.issue(issue)


@routes.get("/issues/<int:number>/labels")
def list_labels(number: int) -> list[Json]:
    issue = _issue(number)
    return call.page(issue.labels, partial(conversations.label, issue.repo))


@routes.post("/issues/<int:number>/labels")
def add_labels(number: int) -> list[Json]:
    issue, sent = _issue(number, "write", "triage"), request.get_json(force=True, silent=True)
    for name in sent if isinstance(sent, list) else call.required("labels", list):
        issue.set_label(call.caller().login, name, True)
    return [conversations.label(issue.repo, name) for name in issue.labels]


@routes.delete("/issues/<int:number>/labels/<path:name>")
def remove_label(number: int, name: str) -> list[Json]:
    issue = _issue(number, "write", "triage")
    if name not in issue.labels:
        raise not_found()
    issue.set_label(call.caller().login, name, False)
    return [conversations.label(issue.repo, name) for name in issue.labels]


@routes.get("/issues/<int:number>/comments")
def list_comments(number: int) -> list[Json]:
    recent = [comment for comment in _issue(number).comments if call.changed_since(comment.updated_at)]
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
    comment = _issue(number, "write").add_comment(call.caller().login, call.required("body", str))
    return conversations.comment(comment), 201


@routes.get("/issues/comments/<int:comment_id>")
def get_comment(comment_id: int) -> Json:
    return conversations.comment(_comment(comment_id))


@routes.route("/issues/comments/<int:comment_id>", methods=["PATCH", "DELETE"])
def change_comment(comment_id: int) -> ResponseReturnValue:
    comment = _comment(comment_id, "write", role_to_change(_comment(comment_id).author))
    if request.method == "DELETE":
        comment.delete(call.caller().login)
        return "", 204
    comment.edit(call.caller().login, call.required("body", str))
    return conversations.comment(comment)


@routes.get("/issues/comments/<int:comment_id>/reactions")
def list_reactions(comment_id: int) -> list[Json]:
    comment = _comment(comment_id)
    matching = [each for each in comment.reacted if request.args.get("content", each.content) == each.content]
    return call.page(matching, partial(conversations.reaction, comment.issue.repo))


@routes.post("/issues/comments/<int:comment_id>/reactions")
def create_reaction(comment_id: int) -> ResponseReturnValue:
    comment = _comment(comment_id, "write")
    reaction, is_new = comment.react(call.caller().login, call.required("content", str))
    return conversations.reaction(comment.issue.repo, reaction), 201 if is_new else 200


@routes.delete("/issues/comments/<int:comment_id>/reactions/<int:reaction_id>")
def delete_reaction(comment_id: int, reaction_id: int) -> ResponseReturnValue:
    comment = _comment(comment_id, "write")
    comment.reacted = [each for each in comment.reacted if (each.id, each.user) != (reaction_id, call.caller().login)]
    return "", 204


def _issue(number: int, level: str = "read", role: str = "read") -> FakeIssue:
    issue = call.repository().issue(number)
    call.repository(issue.scope, level, role=role)
    return issue


def _comment(comment_id: int, level: str = "read", role: str = "read") -> FakeComment:
    comment = call.repository().comments.get(comment_id)
    if comment is None:
        raise not_found()
    call.repository(comment.issue.scope, level, role=role)
    return comment
