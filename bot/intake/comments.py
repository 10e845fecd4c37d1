"""Stores comments that may hold commands, and works out which commit each was meant for."""

import re
from collections.abc import Sequence

from drperf.bot.github.repository import Repository
from drperf.bot.model.commands import Message
from drperf.bot.model.github import Comment, Pull
from drperf.bot.store import Store
from drperf.bot.store.pulls import Head


def message_name(comment: Comment) -> str:
    return f"comment-{comment.id}"


def receive_comment(store: Store, app: str, comment: Comment, now: float, *, by_webhook: bool) -> None:
    if comment.user.type == "Bot" or "/pull/" not in comment.html_url or not may_address(comment.body, app):
        return
    with store.database.transaction():
        message = Message(
            name=message_name(comment),
            number=comment.number,
            login=comment.user.login,
            body=comment.body,
            comment=comment.id,
            written_at=comment.created_at.timestamp(),
            last_head=max((head.id for head in store.heads.of(comment.number)), default=0) if by_webhook else None,
        )
        if store.commands.receive(message, now, as_written=by_webhook):
            store.tasks.add("commands", now)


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


def is_meant_for(message: Message, pull: Pull, store: Store, repository: Repository) -> bool:
    """Return whether the PR's present head was its head when the message was written."""
    if message.commit:
        return message.commit == pull.head.sha
    if _pinned_commit(message, store.heads.of(pull.number)) == pull.head.sha:
        return True
    # Without the push's webhook, the bot knows only the latest that it can have been.
    push = repository.last_push(pull.number)
    if push is None or push.after != pull.head.sha:
        return False
    pushed_at, was_listed = push.timestamp.timestamp(), message.last_head is None
    return pushed_at < message.written_at or (pushed_at == message.written_at and was_listed)


def _pinned_commit(message: Message, heads: Sequence[Head]) -> str | None:
    """Return the head when the message was written. GitHub's times are whole seconds; webhook order breaks ties."""

    def came_first(head: Head) -> bool:
        pushed_after = head.announced and message.last_head is not None and head.id > message.last_head
        return head.since < message.written_at or (head.since == message.written_at and not pushed_after)

    latest = max(filter(came_first, heads), key=lambda head: (head.since, head.id), default=None)
    return latest.commit if latest else None


def may_address(body: str, app: str) -> bool:
    """Return whether a comment mentions the bot anywhere. `parse_comment` decides if it holds a command."""
    return re.search(rf"@(?:bot|{re.escape(app)})\b", body, re.IGNORECASE) is not None
