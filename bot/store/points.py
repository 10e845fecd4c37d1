"""Trunk over time. A point is one metric of every cell at one measured commit, so a page reads few rows."""

import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import Field
from sqlalchemy import ColumnElement

from drperf.bot.store.database import Condition, RepositoryQueries, Window
from drperf.bot.store.schema import points
from drperf.perf.model.comparison import Tree
from drperf.perf.model.evidence import Fault, Shapes, Status
from drperf.perf.value import Value

# Every run has a point of this metric, even one in which no cell was timed.
_MARKER_METRIC = "latency"
# The row under this name holds a `RunRecord` in place of readings.
_RECORD = "run"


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


class TrunkFailure(Value):
    """A cell that fails on trunk: how it fails now, and the run in which that began."""

    kind: Literal["status", "shapes", "accuracy"]
    status: Status
    shapes: Shapes | None = None
    fault: Fault | None = None
    run: int
    at: float
    since: Tree = Field(description="The commit of that run")
    before: Tree | None = Field(default=None, description="The commit that was measured beside it")
    commits: int | None = Field(default=None, description="How many commits lead from `before` to `since`")
    failed_before: bool = Field(default=False, description="`before` failed too in that run")


class RunRecord(Value):
    """What a run of trunk found beside its readings, and where its commit stands in trunk's history."""

    since: int = Field(description="The run from which commits are counted. A force-push starts a new count.")
    commits: int = Field(default=0, description="The first-parent commits after that run's, up to this run's")
    failures: dict[str, TrunkFailure] = Field(default_factory=dict, description="By cell key")

    def commits_after(self, earlier: "RunRecord | None") -> int | None:
        """Return how many commits lead from an earlier run to this one, or None if they were not counted."""
        return self.commits - earlier.commits if earlier and earlier.since == self.since else None


class Points(RepositoryQueries):
    def add(self, runner: str, run: int, tree: Tree, at: float, found: Mapping[str, Mapping[str, Reading]]) -> None:
        """Store one run of trunk. `found` is keyed by metric, then by cell key."""
        row = {"runner": runner, "run": run, "tree": tree.model_dump_json(), "at": at}
        for metric, readings in {_MARKER_METRIC: {}, **found}.items():
            self._add(points, metric=metric, content=zlib.compress(json.dumps(readings).encode()), **row)

    def add_record(self, runner: str, run: int, tree: Tree, at: float, record: RunRecord) -> None:
        content = zlib.compress(record.model_dump_json(exclude_defaults=True).encode())
        self._add(points, runner=runner, run=run, tree=tree.model_dump_json(), at=at, metric=_RECORD, content=content)

    def record(self, runner: str, run: int) -> RunRecord | None:
        """Return a run's record. Runs that release 0.1.0 stored have none."""
        found = self._values(points.c.content, *_of(runner, _RECORD), points.c.run == run)
        return RunRecord.model_validate_json(zlib.decompress(found[0])) if found else None

    def trees(self, runner: str, first: int, last: int) -> dict[int, Tree]:
        """Return the commit of each run from `first` to `last`, in order."""
        query = self._select(points, *_of(runner, _MARKER_METRIC), points.c.run.between(first, last))
        rows = self._database.read(query.with_only_columns(points.c.run, points.c.tree).order_by(points.c.run))
        return {row.run: Tree.model_validate_json(row.tree) for row in rows}

    def runners(self) -> list[str]:
        """Return the key of every runner class that has measured trunk. It skips through the index, for speed."""
        query, found = self._select(points).with_only_columns(points.c.runner).order_by(points.c.runner), [""]
        while rows := self._window(query.where(points.c.runner > found[-1]), Window(0, 1)):
            found.append(rows[0].runner)
        return found[1:]

    def last_run(self, runner: str) -> int:
        """Return the number of the latest run, or 0 if there is none."""
        return self._run(runner, points.c.run.desc()) or 0

    def first_run_since(self, runner: str, moment: float) -> int | None:
        return self._run(runner, points.c.at, points.c.at >= moment)

    def get(self, runner: str, metric: str, runs: Collection[int]) -> list[Point]:
        query = self._select(points, *_of(runner, metric), points.c.run.in_(runs))
        rows = self._database.read(query.order_by(points.c.run))
        return [Point(row.run, Tree.model_validate_json(row.tree), row.at, row.content) for row in rows]

    def _run(self, runner: str, order: ColumnElement[Any], *where: Condition) -> int | None:
        query = self._select(points, *_of(runner, _MARKER_METRIC), *where)
        rows = self._window(query.with_only_columns(points.c.run).order_by(order), Window(0, 1))
        return next((row.run for row in rows), None)


def _of(runner: str, metric: str) -> tuple[Condition, Condition]:
    return points.c.runner == runner, points.c.metric == metric
