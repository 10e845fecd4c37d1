"""The durable task queue, stored in the `inbox` table. Adding a task twice leaves one row."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_args

from sqlalchemy import Executable, Row, case, func

from drperf.bot.clock import retry_delay
from drperf.bot.model.tasks import TaskKind
from drperf.bot.store.database import Database, RepositoryQueries
from drperf.bot.store.schema import inbox

# Of what is due, the earlier kind goes first. PRs that are enqueued in bulk come last, so that they delay no push.
_RANKS: dict[TaskKind, int] = {kind: rank for rank, kind in enumerate(get_args(TaskKind))}
_BULK = 99
# Except those whose pass may no longer hold, which come just after the pushes.
_RECHECK = _RANKS["pull"] + 1
_STARVED_SECONDS = 60
# More PRs than this, enqueued at once, count as bulk.
BULK_THRESHOLD = 20


@dataclass(frozen=True)
class Task:
    id: int
    kind: TaskKind
    subject: str
    version: int
    failures: int
    rank: int

    @property
    def is_recheck(self) -> bool:
        return (self.kind, self.rank) == ("pull", _RECHECK)

    @property
    def bulk(self) -> bool:
        return self.rank == _BULK or self.is_recheck


class TaskQueue(RepositoryQueries):
    def add(self, kind: TaskKind, due: float, subject: object = "", *, bulk: bool = False) -> None:
        self._put_task(kind, due, subject, _BULK if bulk else _RANKS[kind])

    def recheck(self, numbers: Iterable[int], due: float) -> None:
        """Enqueue passing PRs in bulk, but ahead of all background work and of writes that could use up the limit."""
        for number in numbers:
            self._put_task("pull", due, number, _RECHECK)

    def _put_task(self, kind: TaskKind, due: float, subject: object, rank: int) -> None:
        task = {"kind": kind, "subject": str(subject), "rank": rank, "due": due}
        self._database.write(self._database.prepared(_upsert_task), {"repository": self._repository, **task})

    def add_pulls(self, numbers: Iterable[int], due: float, *, bulk: bool = False) -> None:
        with self._database.transaction():
            for number in numbers:
                self.add("pull", due, number, bulk=bulk)

    def due(self, now: float, limit: int, busy_for: float = 0) -> list[Task]:
        """Return the due tasks, most urgent first. A busy server moves long-waiting ones ahead, so none starves."""
        starved = (inbox.c.due < now - _STARVED_SECONDS) & (inbox.c.kind != "pull")
        rank = case((starved, 0), else_=inbox.c.rank) if busy_for > _STARVED_SECONDS else inbox.c.rank
        query = self._select(inbox, inbox.c.due <= now).order_by(rank, inbox.c.due, inbox.c.id).limit(limit)
        return [_task(row) for row in self._database.read(query)]

    def count_due(self, now: float) -> int:
        query = self._select(inbox, inbox.c.due <= now).with_only_columns(func.count())
        count: int = self._database.read(query)[0][0]
        return count

    def of_pulls(self, numbers: Iterable[int]) -> list[Task]:
        rows = self._rows(inbox, inbox.c.kind == "pull", inbox.c.subject.in_(list(map(str, numbers))))
        return [_task(row) for row in rows]

    def finish(self, task: Task, again: float | None = None) -> None:
        """Delete a task, or reschedule it for `again`. One that was added again meanwhile stays, to be rerun."""
        unchanged = inbox.c.id == task.id, inbox.c.version == task.version
        if again is None:
            self._delete(inbox, *unchanged)
        else:
            self._update(inbox, *unchanged, due=again, failures=0)

    def delay(self, task: Task, due: float) -> None:
        self._update(inbox, inbox.c.id == task.id, due=due)

    def delay_bulk(self, due: float) -> None:
        self._update(inbox, inbox.c.rank == _BULK, inbox.c.due < due, due=due)

    def fail(self, task: Task, now: float) -> None:
        due = now + retry_delay(task.failures, 2, 300)
        self._update(inbox, inbox.c.id == task.id, due=due, failures=task.failures + 1)


def _upsert_task(database: Database) -> Executable:
    insert = database.insert(inbox).values(version=0, failures=0)
    old, new = inbox.c, insert.excluded
    sooner = {name: case((old[name] < new[name], old[name]), else_=new[name]) for name in ("due", "rank")}
    return insert.on_conflict_do_update(
        index_elements=["repository", "kind", "subject"], set_={**sooner, "version": old.version + 1}
    )


def _task(row: Row[Any]) -> Task:
    return Task(row.id, row.kind, row.subject, row.version, row.failures, row.rank)
