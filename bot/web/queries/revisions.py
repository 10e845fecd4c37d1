"""Finds the measured commit that a reader means by a hash, a PR's number or a branch's name."""

import re
from dataclasses import dataclass, field
from typing import Literal

from drperf.bot.projections.runs import commits_between
from drperf.bot.store import Store
from drperf.perf.model.comparison import Tree

_FURTHEST_BACK = 200
_ANCESTOR = re.compile(r"(.*?)(?:~([0-9]{1,9})|([~^]*))")


@dataclass(frozen=True)
class Revision:
    """What `text` names. Several `trees` mean that it is ambiguous."""

    text: str
    trees: list[Tree] = field(default_factory=list)
    is_trunk: bool = False
    stand_in: Literal["last_run", "merge_base"] | None = None
    """What was taken for trunk, if its tip has not been measured."""
    merge_base: Tree | None = None
    """That of the PR, if `text` names one."""

    @property
    def tree(self) -> Tree | None:
        return self.trees[0] if len(self.trees) == 1 else None


class RevisionFinder:
    """`runners` are the runner classes whose runs of trunk may be used, the preferred one first."""

    def __init__(self, store: Store, default_branch: str, runners: list[str]) -> None:
        self._store, self._runners = store, runners
        self._trunk, self._tip = store.notes.get("trunk") or default_branch, store.notes.get("tip")

    def pair(self, left: str, right: str) -> list[Revision]:
        """Resolve both sides. Where trunk has never been measured alone, a PR is set against its merge base."""
        sides = [self._find(left), self._find(right)]
        for index, (side, other) in enumerate(zip(sides, reversed(sides), strict=True)):
            if side.is_trunk and not side.trees and other.merge_base and self._split(side.text)[1] == 0:
                sides[index] = Revision(side.text, [other.merge_base], True, "merge_base")
        return sides

    def last_two_runs(self) -> list[str]:
        """Return the hashes of trunk's last two runs, or two empty texts."""
        points = self._store.points
        for runner in self._runners:
            if (last := points.last_run(runner)) > 1:
                return [(tree.commit or "")[:12] for tree in points.trees(runner, last - 1, last).values()]
        return ["", ""]

    def _find(self, text: str) -> Revision:
        if re.fullmatch(r"[0-9a-fA-F]{7,64}", text) and (trees := self._store.commits.starting(text.lower())):
            return Revision(text, trees)
        if number := re.fullmatch(r"#?([0-9]{1,9})", text):
            return self._of_pull(text, int(number[1]))
        branch, back = self._split(text)
        if branch in (self._trunk, "HEAD"):
            return self._ancestor_of_trunk(text, back) if back else self._of_trunk(text)
        pulls = self._store.pulls.with_head(branch) if branch and not back else []
        return self._of_pull(text, pulls[0]) if len(pulls) == 1 else Revision(text)

    @staticmethod
    def _split(text: str) -> tuple[str, int]:
        """Split `origin/main~2` into the branch and the number of commits back."""
        parts = _ANCESTOR.fullmatch(text)
        assert parts  # every line matches
        return re.sub(r"^(refs/heads/|origin/)", "", parts[1]), int(parts[2]) if parts[2] else len(parts[3])

    def _of_pull(self, text: str, number: int) -> Revision:
        if (stored := self._store.reports.get(number)) is None:
            return Revision(text)
        _, report = stored
        trees = self._store.commits.starting(report.head.commit or report.head.tree)
        return Revision(text, trees, merge_base=report.merge_base)

    def _of_trunk(self, text: str) -> Revision:
        """Return trunk's latest run. Without one, its tip may still have been measured as a PR's base."""
        points = self._store.points
        for runner in self._runners:
            last = points.last_run(runner)
            if tree := points.trees(runner, last, last).get(last):
                return Revision(text, [tree], True, None if tree.commit == self._tip else "last_run")
        return Revision(text, self._store.commits.starting(self._tip) if self._tip else [], True)

    def _ancestor_of_trunk(self, text: str, back: int) -> Revision:
        """Return the run that is `back` commits before trunk's tip, if both were measured."""
        for runner in self._runners if back <= _FURTHEST_BACK else ():
            last = self._store.points.last_run(runner)
            trees = self._store.points.trees(runner, last - back, last)
            for run in reversed(trees) if last and trees[last].commit == self._tip else ():
                if commits_between(self._store, runner, run, last) == back:
                    return Revision(text, [trees[run]], True)
        return Revision(text, is_trunk=True)
