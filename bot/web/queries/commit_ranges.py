"""The commits in which a step or a failure of trunk began, with the culprits that bisections have found there."""

from dataclasses import dataclass
from functools import cache, partial

from drperf.bot.model.bisections import Blame
from drperf.bot.projections.runs import commits_between
from drperf.bot.projections.trend_lines import TrendChange, TrendLine
from drperf.bot.store import Store
from drperf.bot.store.points import TrunkFailure
from drperf.perf.model.comparison import Tree

_FAILURE_METRICS = ("status", "shapes", "accuracy")


@dataclass(frozen=True)
class Suspects:
    """The commits after `good`, up to and including `bad`. `count` is None if they were not counted."""

    good: Tree | None
    bad: Tree
    count: int | None
    culprits: list[Blame]


class SuspectFinder:
    """Looks up ranges of one runner class. Many cells share a range, so each is read once."""

    def __init__(self, store: Store, runner: str) -> None:
        self._blames = store.bisections.culprits(runner)
        self._count = cache(partial(commits_between, store, runner))
        self._trees = cache(partial(store.points.trees, runner))

    def of_change(self, line: TrendLine, change: TrendChange, metric: str) -> Suspects:
        first, last = change.before.run, change.after.run
        blames = [blame for blame in self.of_cell(line.cell) if blame.metric == metric]
        runs = list(self._trees(first, last).values()) if blames else []
        return Suspects(change.before.tree, change.after.tree, self._count(first, last), _within(blames, runs))

    def of_failure(self, cell: str, failure: TrunkFailure) -> Suspects:
        blames = [blame for blame in self.of_cell(cell) if blame.metric in _FAILURE_METRICS]
        runs = [failure.before, failure.since] if failure.before else []
        return Suspects(failure.before, failure.since, failure.commits, _within(blames, runs))

    def of_cell(self, cell: str) -> list[Blame]:
        """Return every culprit of a cell, oldest first. Some lie in no range that a page shows."""
        return [blame for blame in self._blames if blame.cell == cell]


def _within(blames: list[Blame], runs: list[Tree]) -> list[Blame]:
    """Return, once for each commit, the culprits that lie after the first of these runs and up to the last."""
    commits = [tree.commit for tree in runs]
    inside = (
        blame
        for blame in blames
        if {blame.good, blame.bad} <= {*commits} or blame.commit in commits[1:] or blame.parent in commits[:-1]
    )
    return list({blame.commit: blame for blame in inside}.values())
