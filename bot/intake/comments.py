"""Stores texts that may hold commands, and works out which commit each was meant for."""

import re
from collections.abc import Sequence
from typing import Literal

from drperf.bot.github.repository import Repository
from drperf.bot.model.commands import Message, Place
from drperf.bot.model.github import Comment, Pull, Review
from drperf.bot.store import Store
from drperf.bot.store.pulls import Head
from drperf.perf.value import digest


def receive_comment(store: Store, app: str, comment: Comment, now: float, *, by_webhook: bool) -> None:
    """Store a comment that has not been edited."""
    if not _is_for_the_bot(comment, app):
        return
    with store.database.transaction():
        message = Message(
            name=_name(comment),
            number=comment.number,
            login=comment.user.login,
            body=comment.body,
            comment=comment.id,
            written_at=comment.created_at.timestamp(),
            last_head=max((head.id for head in store.heads.of(comment.number)), default=0) if by_webhook else None,
        )
        if store.commands.receive(message, now, as_written=by_webhook):
            store.tasks.add("commands", now)


def receive_edit(store: Store, app: str, comment: Comment, now: float) -> None:
    if _is_for_the_bot(comment, app):
        # An edit within the comment's first second looks like none to the sweep.
        store.commands.mark_edited(_name(comment), now)
        _receive_version(store, app, "edit", _name(comment), comment.number, comment, now)


def receive_review(store: Store, app: str, number: int, text: Review | Comment, now: float) -> None:
    """Store a review's summary, or one of its comments on the diff."""
    source = f"review-{text.id}" if isinstance(text, Review) else f"review-comment-{text.id}"
    _receive_version(store, app, "review", source, number, text, now)


def receive_description(store: Store, app: str, pull: Pull, now: float) -> None:
    _receive_version(store, app, "description", f"description-{pull.number}", pull.number, pull, now)


def _receive_version(
    store: Store, app: str, place: Place, source: str, number: int, text: Comment | Review | Pull, now: float
) -> None:
    """Store one version of a text whose commands are answered and not run."""
    if text.user.type == "Bot" or not may_address(text.body, app):
        return
    message = Message(
        name=f"{source}-{digest(text.body)}",
        number=number,
        login=text.user.login,
        body=text.body,
        comment=text.id if place == "edit" and isinstance(text, Comment) else None,
        place=place,
        source=source,
        written_at=now,
    )
    with store.database.transaction():
        if store.commands.receive(message, now, as_written=False):
            store.tasks.add("commands", now)


def _name(comment: Comment) -> str:
    return f"comment-{comment.id}"


def _is_for_the_bot(comment: Comment, app: str) -> bool:
    return comment.user.type != "Bot" and "/pull/" in comment.html_url and may_address(comment.body, app)


def receive_missed(store: Store, repository: Repository, app: str, before: int, now: float) -> None:
    """Store the commands older than comment `before` whose webhooks have not come, so that all run in order."""
    swept = store.notes.get("comments")
    if swept is None:
        return
    since = int(float(swept))
    for comment in repository.comments_since(since):
        unedited = comment.created_at == comment.updated_at
        if comment.id < before and unedited and comment.created_at.timestamp() >= since:
            receive_comment(store, app, comment, now, by_webhook=False)


def head_since(
    message: Message, pull: Pull, store: Store, repository: Repository
) -> Literal["same", "moved", "unknown"]:
    """Return what has become of the PR's head since the message was written."""
    if message.commit:
        return "same" if message.commit == pull.head.sha else "moved"
    heads = store.heads.of(pull.number)
    if _pinned_commit(message, heads) == pull.head.sha:
        return "same"
    # Without the push's webhook, the bot knows only the latest that it can have been.
    push = repository.last_push(pull.number)
    if push is None or push.after != pull.head.sha:
        return "moved" if any(head.announced and head.since >= message.written_at for head in heads) else "unknown"
    pushed_at, was_listed = push.timestamp.timestamp(), message.last_head is None
    return "same" if pushed_at < message.written_at or (pushed_at == message.written_at and was_listed) else "moved"


def _pinned_commit(message: Message, heads: Sequence[Head]) -> str | None:
    """Return the head when the message was written. GitHub's times are whole seconds; webhook order breaks ties."""

    def came_first(head: Head) -> bool:
        pushed_after = head.announced and message.last_head is not None and head.id > message.last_head
        return head.since < message.written_at or (head.since == message.written_at and not pushed_after)

    latest = max(filter(came_first, heads), key=lambda head: (head.since, head.id), default=None)
    return latest.commit if latest else None


def may_address(body: str, app: str) -> bool:
    """Return whether a comment mentions the bot anywhere. `command_lines` decides if it holds a command."""
    return re.search(rf"@(?:bot|{re.escape(app)})(?![^\W_])", body, re.IGNORECASE) is not None
