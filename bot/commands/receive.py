"""Stores what may be a command, and works out which commit it was meant for."""

from collections.abc import Sequence

from bot.commands.parse import may_address
from bot.github.values import Comment, ListedComment
from bot.store import Records
from bot.store.commands import Message
from bot.store.pulls import Head


def name_of(comment: Comment) -> str:
    return f"comment-{comment.id}"


def receive_comment(records: Records, app: str, comment: Comment, now: float, *, by_webhook: bool) -> None:
    if comment.user.type == "Bot" or "/pull/" not in comment.html_url or not may_address(comment.body, app):
        return
    with records.database.transaction():
        message = Message(
            name=name_of(comment),
            number=comment.number,
            login=comment.user.login,
            body=comment.body,
            comment=comment.id,
            written_at=comment.created_at.timestamp(),
            last_head=max((head.id for head in records.heads.of(comment.number)), default=0) if by_webhook else None,
        )
        if new := records.commands.receive(message, now, as_written=by_webhook):
            records.inbox.add("commands", now)
    # Outside the transaction, as it asks GitHub. If it fails, the command may be refused, and is never misapplied.
    if new and isinstance(comment, ListedComment) and (push := comment.last_push()):
        records.heads.record_at(comment.number, push.after, push.timestamp.timestamp())


def pinned_commit(message: Message, heads: Sequence[Head]) -> str | None:
    """The head when the message was written. GitHub's times are whole seconds, so webhook order breaks a tie."""
    if message.commit:
        return message.commit

    def came_first(head: Head) -> bool:
        pushed_after = head.announced and message.last_head is not None and head.id > message.last_head
        return head.since < message.written_at or (head.since == message.written_at and not pushed_after)

    latest = max(filter(came_first, heads), key=lambda head: (head.since, head.id), default=None)
    return latest.commit if latest else None
