"""The repositories that the App serves, and the lease that gives each one writer."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import bindparam, func, or_, select

from drperf.bot.model.github import RepositoryInfo
from drperf.bot.model.jobs import OPEN
from drperf.bot.store.database import Condition, Database
from drperf.bot.store.notes import Notes
from drperf.bot.store.schema import inbox, jobs, metadata, notes, repositories, writes
from drperf.bot.store.task_queue import TaskQueue

LEASE_SECONDS = 60
_REMOVED = "removed"
_SELECT_BY_ID = select(repositories).where(repositories.c.repository == bindparam("repository"))


class LeaseLost(Exception):
    """Another server has taken the repository over."""


@dataclass(frozen=True)
class InstalledRepository:
    info: RepositoryInfo
    installation: int
    added_at: float


class Repositories:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(self, info: RepositoryInfo, installation: int, now: float, *, from_webhook: bool = False) -> bool:
        """Add or update a repository. If that changed it, enqueue a sweep and return True."""
        known = next(iter(self._database.read(_SELECT_BY_ID, {"repository": info.id})), None)
        # A webhook may be stale, so it never makes a private repository public.
        if from_webhook and known and known.active and RepositoryInfo.model_validate_json(known.info).private:
            info = info.model_copy(update={"private": True})
        values = {"installation": installation, "info": info.model_dump_json(), "active": True}
        if known and all(getattr(known, name) == value for name, value in values.items()):
            return False
        insert = self._database.insert(repositories).values(repository=info.id, added_at=now, **values)
        with self._database.transaction():
            self._database.write(insert.on_conflict_do_update(index_elements=["repository"], set_=values))
            Notes(self._database, info.id).delete(_REMOVED)
            TaskQueue(self._database, info.id).add("sweep", now)
        return True

    def retire(self, ids: Collection[int]) -> None:
        """Stop serving repositories. Their rows stay until `delete`, in case they come back."""
        self._database.write(repositories.update().where(repositories.c.repository.in_(ids)).values(active=False))

    def retired(self) -> dict[int, int]:
        """Return each retired repository's last installation."""
        rows = self._database.read(select(repositories).where(~repositories.c.active))
        return {row.repository: row.installation for row in rows}

    def mark_removed(self, repository: int, now: float | None) -> None:
        """Record when the App was first seen to be removed from a repository, or with None that it is not."""
        its_notes = Notes(self._database, repository)
        is_marked = its_notes.get(_REMOVED) is not None
        if now is None and is_marked:
            its_notes.delete(_REMOVED)
        elif now is not None and not is_marked:
            its_notes.set(_REMOVED, str(now))

    def removed_before(self, moment: float) -> list[int]:
        retired = select(repositories.c.repository).where(~repositories.c.active)
        rows = self._database.read(select(notes).where(notes.c.repository.in_(retired), notes.c.name == _REMOVED))
        return [row.repository for row in rows if float(row.value) < moment]

    def delete(self, repository: int) -> bool:
        """Delete every row of a retired repository, all or none. Return False if it has come back."""
        is_retired = repositories.c.repository == repository, ~repositories.c.active
        with self._database.transaction():
            if not self._database.write(repositories.delete().where(*is_retired)):
                return False
            for table in metadata.sorted_tables:
                if "repository" in table.c:
                    self._database.write(table.delete().where(table.c.repository == repository))
            unused = writes.c.installation.not_in(select(repositories.c.installation))
            self._database.write(writes.delete().where(unused))
        return True

    def ids(self) -> set[int]:
        return {row.repository for row in self._database.read(select(repositories.c.repository))}

    def active(self, *where: Condition) -> list[InstalledRepository]:
        rows = self._database.read(select(repositories).where(repositories.c.active, *where))
        return [
            InstalledRepository(RepositoryInfo.model_validate_json(row.info), row.installation, row.added_at)
            for row in rows
        ]

    def due(self, server: str, now: float) -> list[InstalledRepository]:
        """Return the repositories that have due tasks, and that this server may lease."""
        waiting = select(inbox.c.repository).where(inbox.c.due <= now)
        return self.active(repositories.c.repository.in_(waiting), _leasable_by(server, now))

    def lease(self, repository: int, server: str, now: float) -> bool:
        """Take or renew a lease. A server keeps it until it stops, since only it can reach its local jobs."""
        update = repositories.update().where(repositories.c.repository == repository, _leasable_by(server, now))
        return self._database.write(update.values(leased_by=server, leased_until=now + LEASE_SECONDS)) > 0

    def holder(self, repository: int) -> str | None:
        query = select(repositories.c.leased_by).where(repositories.c.repository == repository)
        return next((row.leased_by for row in self._database.read(query)), None)

    def renew(self, server: str, now: float, repository: int | None = None) -> bool:
        """Extend one of a server's leases, or all. Unlike `lease`, it fails if another server has held it since."""
        update = repositories.update().where(repositories.c.leased_by == server)
        update = update.where(repositories.c.repository == repository) if repository else update
        return self._database.write(update.values(leased_until=now + LEASE_SECONDS)) > 0

    def release(self, server: str) -> None:
        self._database.write(repositories.update().where(repositories.c.leased_by == server).values(leased_by=None))

    def next_due(self, now: float, periodic: Collection[str]) -> float | None:
        """Return when the next task is due. `periodic` kinds count only once they are due or have failed."""
        counts = or_(inbox.c.kind.not_in(periodic), inbox.c.due <= now, inbox.c.failures > 0)
        query = select(func.min(inbox.c.due)).where(counts, _is_active(inbox.c.repository))
        due: float | None = self._database.read(query)[0][0]
        return due

    def backlog(self, now: float) -> dict[str, int]:
        """Count by kind the tasks that are due, and the `pull` and `commands` tasks that were deferred."""
        waiting = or_(inbox.c.due <= now, inbox.c.kind.in_(("pull", "commands")))
        query = select(inbox.c.kind, func.count().label("tasks")).where(waiting, _is_active(inbox.c.repository))
        return {row.kind: row.tasks for row in self._database.read(query.group_by(inbox.c.kind))}

    def open_jobs(self) -> dict[str, int]:
        query = select(jobs.c.state, func.count().label("jobs")).where(jobs.c.state.in_(OPEN))
        return {row.state: row.jobs for row in self._database.read(query.group_by(jobs.c.state))}


def _leasable_by(server: str, now: float) -> Condition:
    holder = repositories.c.leased_by
    return or_(holder.is_(None), holder == server, repositories.c.leased_until < now)


def _is_active(column: object) -> Condition:
    return select(repositories.c.id).where(repositories.c.repository == column, repositories.c.active).exists()
