"""Trunk's records of what each cell depends on, and the proofs that the server has drawn from them."""

import zlib
from collections.abc import Collection, Iterable

from pydantic import TypeAdapter

from drperf.bot.store.database import RepositoryQueries
from drperf.bot.store.schema import proofs, records
from drperf.perf.model.case import Mode
from drperf.perf.model.sameness import ProgramRecord, Sameness

# A PR's merge base is seldom more than a few changes to a cell behind trunk.
KEPT_PER_CELL = 4
_PROOFS = TypeAdapter(list[Sameness])


class Records(RepositoryQueries):
    def add(self, runner: str, case: str, record: ProgramRecord, now: float) -> None:
        """Store a record from a job of trunk. One from a PR's run must never come here."""
        cell = {"runner": runner, "case": case, "mode": record.mode}
        content = zlib.compress(record.model_dump_json(exclude_defaults=True).encode())
        where = [records.c[name] == value for name, value in cell.items()]
        with self._database.transaction():
            self._delete(records, *where, records.c.tree == record.tree)
            self._add(records, **cell, tree=record.tree, made_at=now, content=content)
            self._delete(records, records.c.id.in_(sorted(self._values(records.c.id, *where))[:-KEPT_PER_CELL]))

    def of_cell(self, runner: str, case: str, mode: Mode, since: float) -> list[ProgramRecord]:
        """Return those made since then, newest first."""
        cell = records.c.runner == runner, records.c.case == case, records.c.mode == mode
        rows = reversed(self._rows(records, *cell, records.c.made_at >= since))
        return [ProgramRecord.model_validate_json(zlib.decompress(row.content)) for row in rows]

    def drop(self, before: float) -> None:
        self._delete(records, records.c.made_at < before)


class Proofs(RepositoryQueries):
    """They are kept, so that a verdict stands when trunk's records have moved on."""

    def put(self, runner: str, base: str, head: str, found: Iterable[Sameness], now: float) -> None:
        content = zlib.compress(_PROOFS.dump_json(list(found), exclude_defaults=True))
        self._put(proofs, {"runner": runner, "base": base, "head": head}, made_at=now, content=content)

    def get(self, runner: str, base: str, head: str) -> list[Sameness]:
        found = self._values(proofs.c.content, proofs.c.runner == runner, proofs.c.base == base, proofs.c.head == head)
        return _PROOFS.validate_json(zlib.decompress(found[0])) if found else []

    def drop(self, before: float, live_trees: Collection[str]) -> None:
        old = self._select(proofs, proofs.c.made_at < before).with_only_columns(proofs.c.id, proofs.c.head)
        for row in self._database.read(old):
            if row.head not in live_trees:
                self._delete(proofs, proofs.c.id == row.id)
