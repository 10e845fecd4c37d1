"""Routes for new issues, labels, reactions, reviews, and a pull request's files and commits."""

from functools import partial

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.api.issues import apply_edit, find_comment, find_issue, role_to_change
from drperf.bot.demo.fake_github.api.pulls import find_pull
from drperf.bot.demo.fake_github.errors import invalid, not_found
from drperf.bot.demo.fake_github.payloads import conversations
from drperf.bot.demo.fake_github.values import FakeReaction, Json
from tests.fake_github import payloads
from tests.fake_github.instrumented import current_github
from tests.fake_github.repository import current_repository

routes = Blueprint("extra_conversations", __name__, url_prefix=call.REPOSITORY)
_REVIEW_STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


@routes.post("/issues")
def create_issue() -> ResponseReturnValue:
    repo = current_repository("issues", "write", role="read")
    labels, body = call.optional("labels", list) or [], call.optional("body", str) or ""
    number = repo.open_issue(call.required("title", str), labels, body, call.caller().login)
    return conversations.issue(repo.issue(number)), 201


@routes.patch("/issues/<int:number>")
def edit_issue(number: int) -> Json:
    issue = find_issue(number, "write", role_to_change(find_issue(number).author))
    apply_edit(issue)
    return conversations.issue(issue)


@routes.get("/issues/<int:number>/labels")
def list_labels(number: int) -> list[Json]:
    issue = find_issue(number)
    return call.page(issue.labels, partial(conversations.label, issue.repo))


@routes.post("/issues/<int:number>/labels")
def add_labels(number: int) -> list[Json]:
    issue, sent = find_issue(number, "write", "triage"), request.get_json(force=True, silent=True)
    for name in sent if isinstance(sent, list) else call.required("labels", list):
        current_repository().label(number, name, call.caller().login)
    return [conversations.label(issue.repo, name) for name in issue.labels]


@routes.delete("/issues/<int:number>/labels/<path:name>")
def remove_label(number: int, name: str) -> list[Json]:
    issue = find_issue(number, "write", "triage")
    if name not in issue.labels:
        raise not_found()
    current_repository().unlabel(number, name, call.caller().login)
    return [conversations.label(issue.repo, name) for name in issue.labels]


@routes.get("/issues/comments/<int:comment_id>/reactions")
def list_reactions(comment_id: int) -> list[Json]:
    comment = find_comment(comment_id)
    matching = [each for each in comment.reacted if request.args.get("content", each.content) == each.content]
    return call.page(matching, partial(payloads.reaction, comment.issue.repo))


@routes.post("/issues/comments/<int:comment_id>/reactions")
def create_reaction(comment_id: int) -> ResponseReturnValue:
    comment = find_comment(comment_id, "write")
    github, user, content = call.github(), call.caller().login, call.required("content", str)
    if content not in conversations.REACTIONS:
        raise invalid(f"content must be one of {', '.join(conversations.REACTIONS)}")
    for reaction in comment.reacted:
        if (reaction.user, reaction.content) == (user, content):
            return payloads.reaction(comment.issue.repo, reaction), 200
    comment.reacted.append(FakeReaction(github.next_id(), user, content, github.clock()))
    return payloads.reaction(comment.issue.repo, comment.reacted[-1]), 201


@routes.delete("/issues/comments/<int:comment_id>/reactions/<int:reaction_id>")
def delete_reaction(comment_id: int, reaction_id: int) -> ResponseReturnValue:
    comment = find_comment(comment_id, "write")
    comment.reacted = [each for each in comment.reacted if (each.id, each.user) != (reaction_id, call.caller().login)]
    return "", 204


@routes.get("/pulls/<int:number>/files")
def list_files(number: int) -> list[Json]:
    pull = find_pull(number)
    changes = pull.changes[: current_github().limits.pull_files]
    return call.page(changes, partial(payloads.change, pull.repo, pull.head_sha))


@routes.get("/pulls/<int:number>/commits")
def list_commits(number: int) -> list[Json]:
    pull = find_pull(number)
    return call.page(pull.commits[: current_github().limits.pull_commits], partial(payloads.commit, pull.repo))


@routes.get("/pulls/<int:number>/comments")
def list_review_comments(number: int) -> list[Json]:
    pull = find_pull(number)
    return call.page([review for review in pull.reviews if review.on_diff], partial(payloads.review_comment, pull))


@routes.post("/pulls/<int:number>/reviews")
def create_review(number: int) -> Json:
    repo = current_repository("pull_requests", "write", role="read")
    pull = repo.pull(number)
    state = _REVIEW_STATES.get(call.required("event", str))
    if state is None:
        raise invalid(f"event must be one of {', '.join(_REVIEW_STATES)}")
    return conversations.review(pull, repo.review(number, call.caller().login, state, call.optional("body", str) or ""))


@routes.get("/commits/<sha>/pulls")
def list_pulls_of_commit(sha: str) -> list[Json]:
    repo = current_repository("pull_requests")
    sha = call.commit_named(repo, sha, 422)
    holding = [
        pull
        for pull in repo.pulls
        if (pull.state == "open" or pull.merged) and sha in (pull.merge_sha, *(commit.sha for commit in pull.commits))
    ]
    return call.page(holding, conversations.pull_summary)
