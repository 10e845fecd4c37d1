"""The outbox: the wanted state of each PR's check and comment, which waits until it is sent or replaced."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Row, Select, case, func

from drperf.bot.clock import retry_delay
from drperf.bot.model.tasks import TaskKind
from drperf.bot.model.writes import WritePriority
from drperf.bot.store.database import Condition, RepositoryQueries
from drperf.bot.store.schema import outbox, replies
from drperf.bot.store.task_queue import TaskQueue
from drperf.perf.model.findings import Outcome
from drperf.perf.value import Value

OutboxKind = Literal["check", "comment", "withdrawal"]
_LONGEST_RETRY = 3600
_TASKS: dict[WritePriority, TaskKind] = {WritePriority.WITHDRAWAL: "withdrawals", WritePriority.VERDICT: "verdicts"}


class PublishedState(Value):
    """Identifies a check's or comment's content. `record` hashes its trees, policy and outcome; `words` all of it."""

    commit: str = ""
    outcome: Outcome | None = None
    record: str = ""
    words: str = ""


@dataclass(frozen=True)
class OutboxItem:
    id: int
    number: int
    kind: OutboxKind
    wanted: PublishedState
    shown: PublishedState
    """What GitHub shows. Only its commit is set while a write of a new record is unconfirmed."""
    urgency: WritePriority | None
    """None once it has been sent."""
    sent_at: float
    version: int
    failures: int


class Reply(Value):
    """A comment on a PR, or a reaction to one. With `commit`, it goes there if `number` is 0 or takes no comment."""

    name: str
    number: int
    body: str = ""
    comment: int | None = None
    reaction: str | None = None
    commit: str | None = None
    adds_to: str | None = Field(default=None, description="The start of the name of a reply that it is appended to")


class Outbox(RepositoryQueries):
    def get(self, number: int, kind: OutboxKind) -> OutboxItem | None:
        query = self._select_without("content", outbox, outbox.c.number == number, outbox.c.kind == kind)
        return next(iter(self._items(query)), None)

    def put(
        self, number: int, kind: OutboxKind, wanted: PublishedState, content: str, urgency: WritePriority, due: float
    ) -> None:
        """Queue or replace an item. A PR has one check, one comment, and a withdrawal for each commit."""
        key = {"number": number, "kind": kind, "subject": wanted.commit if kind == "withdrawal" else ""}
        row = {"wanted": wanted.model_dump_json(), "content": zlib.compress(content.encode())}
        with self._database.transaction():
            self._add(outbox, shown="{}", due=due, sent_at=0, version=0, failures=0, **key, **row)
            self._queue([outbox.c[name] == value for name, value in key.items()], urgency, due, **row)

    def resend(self, numbers: Collection[int], kind: OutboxKind, urgency: WritePriority, due: float) -> None:
        """Queue these PRs' items again, because what GitHub shows may be out of date."""
        later = outbox.c.urgency.is_(None) | (outbox.c.urgency >= urgency)
        self._queue([outbox.c.number.in_(numbers), outbox.c.kind == kind, outbox.c.wanted != "{}", later], urgency, due)

    def close(self, number: int) -> None:
        """Drop a closed PR's unsent items. What was published is kept, in case it is reopened."""
        theirs = outbox.c.number == number, outbox.c.kind != "withdrawal"
        self._update(outbox, *theirs, wanted="{}", content=b"", urgency=None)

    def drop_withdrawal(self, number: int, commit: str) -> bool:
        return self._delete(outbox, outbox.c.number == number, outbox.c.subject == commit) > 0

    def due(self, urgencies: Collection[WritePriority], now: float, limit: int) -> list[OutboxItem]:
        """Return the due items, most urgent and then oldest first. Progress goes stale, so its newest come first."""
        age = case((outbox.c.urgency == WritePriority.PROGRESS, -outbox.c.due), else_=outbox.c.due)
        query = self._select_without("content", outbox, outbox.c.urgency.in_(urgencies), outbox.c.due <= now)
        return self._items(query.order_by(outbox.c.urgency, outbox.c.kind, age, outbox.c.id).limit(limit))

    def waiting(self) -> dict[WritePriority, tuple[int, float]]:
        """Return, by urgency, how many items wait and when the first is due."""
        query = self._select(outbox, outbox.c.urgency.is_not(None)).group_by(outbox.c.urgency)
        columns = outbox.c.urgency, func.count().label("pending"), func.min(outbox.c.due).label("first")
        rows = self._database.read(query.with_only_columns(*columns))
        return {WritePriority(row.urgency): (row.pending, row.first) for row in rows}

    def passing(self) -> set[int]:
        """Return the PRs whose check shows a pass."""
        return set(self._values(outbox.c.number, outbox.c.kind == "check", outbox.c.shown.contains('"outcome":"pass"')))

    def content(self, item: OutboxItem) -> str:
        return zlib.decompress(self._values(outbox.c.content, outbox.c.id == item.id)[0]).decode()

    def mark_sending(self, item: OutboxItem) -> None:
        if item.shown.record != item.wanted.record:
            unconfirmed = PublishedState(commit=item.wanted.commit)
            self._update(outbox, outbox.c.id == item.id, shown=unconfirmed.model_dump_json())

    def sent(self, item: OutboxItem, now: float) -> None:
        """Record that an item was published. One that was queued again meanwhile stays queued."""
        if item.kind == "withdrawal":
            self._delete(outbox, outbox.c.id == item.id)
            return
        urgency = case((outbox.c.version == item.version, None), else_=outbox.c.urgency)
        shown = item.wanted.model_dump_json()
        self._update(outbox, outbox.c.id == item.id, shown=shown, sent_at=now, urgency=urgency, failures=0)

    def fail(self, item: OutboxItem, now: float) -> None:
        due = now + retry_delay(item.failures, 2, _LONGEST_RETRY)
        self._update(outbox, outbox.c.id == item.id, due=due, failures=item.failures + 1)

    def add_reply(self, reply: Reply) -> None:
        """Queue a reply, once for each name. Unlike a check or a comment, it is never replaced by a newer one."""
        self._add(replies, name=reply.name, sent=False, content=reply.model_dump_json())

    def replies(self) -> list[Reply]:
        """Return the unsent replies, oldest first."""
        return [Reply.model_validate_json(row.content) for row in self._rows(replies, ~replies.c.sent)]

    def reply_sent(self, reply: Reply) -> None:
        self._update(replies, replies.c.name == reply.name, sent=True)

    def _queue(self, where: list[Condition], urgency: WritePriority, due: float, **values: object) -> None:
        """Mark items as unsent. One that already waits at this urgency keeps its place, unless it is progress."""
        keeps = (outbox.c.urgency == urgency) & (outbox.c.urgency != WritePriority.PROGRESS) & (outbox.c.due < due)
        place = {"urgency": int(urgency), "due": case((keeps, outbox.c.due), else_=due)}
        with self._database.transaction():
            if self._update(outbox, *where, version=outbox.c.version + 1, **place, **values):
                tasks = TaskQueue(self._database, self._repository)
                tasks.add(_TASKS.get(urgency, "comments"), due)

    def _items(self, query: Select[Any]) -> list[OutboxItem]:
        return list(map(_item, self._database.read(query)))


def _item(row: Row[Any]) -> OutboxItem:
    wanted, shown = PublishedState.model_validate_json(row.wanted), PublishedState.model_validate_json(row.shown)
    urgency = None if row.urgency is None else WritePriority(row.urgency)
    return OutboxItem(row.id, row.number, row.kind, wanted, shown, urgency, row.sent_at, row.version, row.failures)
