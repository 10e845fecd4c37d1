"""Stored rounds, which are immutable, and snapshots of the history derived from trunk's rounds."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Select, bindparam, func, select, true, tuple_

from drperf.bot.model.jobs import Attempt
from drperf.bot.store.database import RepositoryQueries, Window
from drperf.bot.store.schema import histories, jobs, round_trees, rounds
from drperf.perf.model.comparison import Comparison, History
from drperf.perf.model.evidence import Round
from drperf.perf.value import digest

_CELLS = TypeAdapter(dict[str, History])


class Rounds(RepositoryQueries):
    def add(self, batch: Sequence[Round], attempt: Attempt, now: float) -> int:
        """Store the rounds that are new, under ids unique to the attempt, and return their size in bytes."""
        known = set(self._values(rounds.c.name, rounds.c.job == attempt.id))
        named = {f"{attempt.ticket}-{digest([taken.case, taken.id])}": taken for taken in reversed(batch)}
        new = [
            t.model_copy(update={"id": name, "records": ()}) for name, t in reversed(named.items()) if name not in known
        ]
        # Packed before the transaction, which webhooks wait for.
        contents = [taken.model_dump_json(exclude_defaults=True).encode() for taken in new]
        shared = {"job": attempt.id, "taken_at": now}
        rows = [
            {"name": t.id, "runner": t.runner, "case": t.case, "content": content, **shared}
            # Only timed rounds make trunk's history, or say how long a round takes.
            | {"trunk": attempt.kind.feeds_history and t.is_timed, "seconds": t.seconds * t.is_timed}
            for t, content in zip(new, (zlib.compress(content, 1) for content in contents), strict=True)
        ]
        with self._database.transaction():
            self._add_all(rounds, rows)
            stored = self._select(rounds, rounds.c.job == attempt.id).with_only_columns(rounds.c.name, rounds.c.id)
            ids = {row.name: row.id for row in self._database.read(stored)}
            places = [(taken, tree) for taken in new for tree in taken.trees]
            index = [{"runner": t.runner, "tree": tree, "case": t.case, "round": ids[t.id]} for t, tree in places]
            self._add_all(round_trees, index if attempt.kind.is_evidence else [])
        return sum(map(len, contents))

    def about(self, comparison: Comparison) -> list[Round]:
        """Return every round that holds a head of the comparison, oldest first."""
        holding = self._holding(comparison.runner, {pair.head for pair in comparison.pairs})
        rows = self._rows(rounds, rounds.c.id.in_(holding), rounds.c.case.in_(comparison.every_case))
        return [_round(row.content) for row in rows]

    def of_attempt(self, attempt: Attempt) -> list[Round]:
        return [_round(row.content) for row in self._rows(rounds, rounds.c.job == attempt.id)]

    def of_work(self, work: str) -> list[Round]:
        """Return the rounds of every attempt at a job, oldest first."""
        attempts = self._select(jobs, jobs.c.work == work).with_only_columns(jobs.c.id)
        return [_round(row.content) for row in self._rows(rounds, rounds.c.job.in_(attempts))]

    def holding(self, runner: str, trees: Collection[str]) -> list[tuple[Round, str | None]]:
        """Return every round that holds one of the trees, oldest first, each with the address of its run."""
        query = self._select(rounds, rounds.c.id.in_(self._holding(runner, trees))).order_by(rounds.c.id)
        query = query.with_only_columns(rounds.c.content, jobs.c.url).outerjoin(jobs, rounds.c.job == jobs.c.id)
        return [(_round(row.content), row.url) for row in self._database.read(query)]

    def cases_on(self, tree: str) -> Iterator[tuple[str, str]]:
        """Yield each runner class and case key with a round of a tree. It skips through the index, for speed."""
        columns = round_trees.c.runner, round_trees.c.case
        query = self._select(round_trees, round_trees.c.tree == tree).with_only_columns(*columns).order_by(*columns)
        runner = case = ""
        while rows := self._window(query.where(tuple_(*columns) > (runner, case)), Window(0, 1)):
            runner, case = rows[0].runner, rows[0].case
            yield runner, case

    def latest(self, runner: str, case: str, tree: str, limit: int, beside: str | None = None) -> list[Round]:
        """Return the latest rounds that hold `tree`, and also `beside` if that is given, oldest first."""
        query = self._holding(runner, [tree]).where(round_trees.c.case == case)
        if beside:
            other = round_trees.alias()
            same = (other.c[name] == round_trees.c[name] for name in ("repository", "runner", "case", "round"))
            query = query.where(select(other.c.id).where(other.c.tree == beside, *same).exists())
        newest = query.order_by(round_trees.c.round.desc()).limit(limit)
        rows = self._database.read(select(rounds.c.content).where(rounds.c.id.in_(newest)).order_by(rounds.c.id))
        return [_round(row.content) for row in rows]

    def of_trunk(self, runner: str, case: str, limit: int) -> list[Round]:
        """Return a case's latest rounds from trunk jobs, oldest first."""
        query = self._select(rounds, rounds.c.runner == runner, rounds.c.case == case, rounds.c.trunk == true())
        rows = self._database.read(query.order_by(rounds.c.id.desc()).limit(limit))
        return [_round(row.content) for row in reversed(rows)]

    def durations(self, runner: str, cases: Collection[str], before: float) -> dict[str, float]:
        """Return each case's mean seconds a round, from its last PR rounds before then, or else from trunk's."""
        known = (rounds.c.taken_at < before) & (rounds.c.seconds > 0)
        query = self._select(rounds, rounds.c.runner == runner, rounds.c.case == bindparam("key"), known)
        query = query.where(rounds.c.trunk == bindparam("on_trunk")).with_only_columns(rounds.c.seconds)
        query = query.order_by(rounds.c.id.desc()).limit(6)
        found = {}
        for case in cases:
            latest = (self._database.read(query, {"key": case, "on_trunk": trunk}) for trunk in (False, True))
            if rows := next(filter(None, latest), None):
                found[case] = fmean(row.seconds for row in rows)
        return found

    def _holding(self, runner: str, trees: Collection[str]) -> Select[Any]:
        query = self._select(round_trees, round_trees.c.runner == runner, round_trees.c.tree.in_(trees))
        return query.with_only_columns(round_trees.c.round)


class Histories(RepositoryQueries):
    def add(self, runner: str, cells: dict[str, History]) -> None:
        self._add(histories, runner=runner, cells=_CELLS.dump_json(cells, exclude_defaults=True).decode())

    def latest(self, runner: str) -> int | None:
        query = self._select(histories, histories.c.runner == runner).with_only_columns(func.max(histories.c.id))
        latest: int | None = self._database.read(query)[0][0]
        return latest

    def get(self, history: int | None) -> dict[str, History]:
        found = self._values(histories.c.cells, histories.c.id == history)
        return _CELLS.validate_json(found[0]) if found else {}


def _round(content: bytes) -> Round:
    return Round.model_validate_json(zlib.decompress(content))
