"""Trunk over time. A point is one metric of every cell at one measured commit, so a page reads few rows."""

import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement

from drperf.bot.store.database import Condition, RepositoryQueries, Window
from drperf.bot.store.schema import points
from drperf.perf.model.comparison import Tree

# Every run has a point of this metric, even one in which no cell was timed.
_MARKER_METRIC = "latency"


class Reading(NamedTuple):
    """One cell's value. `total` sums its paired log changes from commit to commit, over the runs after `since`."""

    value: float
    unit: str
    since: int
    total: float
    variance: float


@dataclass(frozen=True)
class Point:
    run: int
    """Counts a runner class's measurements of trunk, from 1."""
    tree: Tree
    at: float
    packed: bytes

    def readings(self) -> dict[str, Reading]:
        """Return the readings by cell key. They are not cached, so that a page need not hold every point's."""
        return {cell: Reading(*fields) for cell, fields in json.loads(zlib.decompress(self.packed)).items()}


class Points(RepositoryQueries):
    def add(self, runner: str, run: int, tree: Tree, at: float, found: Mapping[str, Mapping[str, Reading]]) -> None:
        """Store one run of trunk. `found` is keyed by metric, then by cell key."""
        row = {"runner": runner, "run": run, "tree": tree.model_dump_json(), "at": at}
        for metric, readings in {_MARKER_METRIC: {}, **found}.items():
            self._add(points, metric=metric, content=zlib.compress(json.dumps(readings).encode()), **row)

    def last_run(self, runner: str) -> int:
        """Return the number of the latest run, or 0 if there is none."""
        return self._run(runner, points.c.run.desc()) or 0

    def first_run_since(self, runner: str, moment: float) -> int | None:
        return self._run(runner, points.c.at, points.c.at >= moment)

    def get(self, runner: str, metric: str, runs: Collection[int]) -> list[Point]:
        query = self._select(points, points.c.runner == runner, points.c.metric == metric, points.c.run.in_(runs))
        rows = self._database.read(query.order_by(points.c.run))
        return [Point(row.run, Tree.model_validate_json(row.tree), row.at, row.content) for row in rows]

    def _run(self, runner: str, order: ColumnElement[Any], *where: Condition) -> int | None:
        query = self._select(points, points.c.runner == runner, points.c.metric == _MARKER_METRIC, *where)
        rows = self._window(query.with_only_columns(points.c.run).order_by(order), Window(0, 1))
        return next((row.run for row in rows), None)
