"""Edits to issues and their comments. As on GitHub, a pull request is an issue too."""

from typing import Any

from drperf.bot.demo.fake_github.errors import invalid
from drperf.bot.demo.fake_github.operations.events import emit
from drperf.bot.demo.fake_github.payloads import conversations
from drperf.bot.demo.fake_github.state import FakeComment, FakeIssue, FakePull


def announce(issue: FakeIssue, action: str, sender: str, **details: Any) -> None:
    """Mark an issue as updated, and send its `issues` or `pull_request` event."""
    issue.touch()
    if isinstance(issue, FakePull):
        payload = {"number": issue.number, "pull_request": conversations.pull(issue), **details}
        emit(issue.repo, "pull_request", sender, action=action, **payload)
    else:
        emit(issue.repo, "issues", sender, action=action, issue=conversations.issue(issue), **details)


def validate_body(issue: FakeIssue, body: str) -> None:
    limit = issue.repo.github.limits.comment_characters
    if len(body) > limit:
        raise invalid(f"Body is too long (maximum is {limit} characters)")
    if not body.strip():
        raise invalid("Body cannot be blank")


def edit(issue: FakeIssue, user: str, *, title: str | None = None, body: str | None = None) -> None:
    if body:
        validate_body(issue, body)
    changes = {}
    if title is not None and title != issue.title:
        changes["title"], issue.title = {"from": issue.title}, title
    if body is not None and body != issue.body:
        changes["body"], issue.body = {"from": issue.body or ""}, body
    if changes:
        announce(issue, "edited", user, changes=changes)


def close(issue: FakeIssue, user: str) -> None:
    if issue.state == "open":
        issue.state, issue.closed_at = "closed", issue.repo.github.clock()
        announce(issue, "closed", user)


def add_comment(issue: FakeIssue, user: str, body: str) -> FakeComment:
    validate_body(issue, body)
    now = issue.repo.github.clock()
    comment = FakeComment(issue, issue.repo.github.next_id(), user, body, now, now)
    issue.comments.append(comment)
    issue.repo.comments[comment.id] = comment
    _announce_comment(comment, "created", user)
    return comment


def edit_comment(comment: FakeComment, user: str, body: str) -> None:
    validate_body(comment.issue, body)
    before, comment.body = comment.body, body
    comment.updated_at = comment.issue.repo.github.clock()
    _announce_comment(comment, "edited", user, changes={"body": {"from": before}})


def delete_comment(comment: FakeComment, user: str) -> None:
    comment.issue.comments.remove(comment)
    del comment.issue.repo.comments[comment.id]
    _announce_comment(comment, "deleted", user)


def _announce_comment(comment: FakeComment, action: str, sender: str, **details: Any) -> None:
    comment.issue.touch()
    payload = {"issue": conversations.issue(comment.issue), "comment": conversations.comment(comment), **details}
    emit(comment.issue.repo, "issue_comment", sender, action=action, **payload)
