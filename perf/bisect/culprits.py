"""Turns the changes that are worse than their parents into culprits, each with its guilty hunks."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from drperf.perf.bisect.comparer import Comparer, regressions, subject_of
from drperf.perf.bisect.hunk_trees import HunkTrees
from drperf.perf.bisect.hunks import MAX_HUNKS, MOST_TOGETHER, HunkSearch, Subject
from drperf.perf.environments.overlay import needing_a_build
from drperf.perf.git import Git
from drperf.perf.judge.explain import with_diagnosis
from drperf.perf.model.bisection import Culprit, Hunk
from drperf.perf.model.comparison import Tree
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.findings import Finding
from drperf.perf.model.reasons import Reason
from drperf.perf.processes.scratch import scratch_folder


@dataclass(frozen=True)
class GuiltyChange:
    """One case's real findings between a commit and its parent."""

    parent: Tree
    commit: Tree
    findings: Sequence[Finding]
    is_waived: bool = False

    @property
    def trees(self) -> tuple[str, str]:
        return self.parent.tree, self.commit.tree


def changes_of(comparer: Comparer, findings: Sequence[Finding]) -> list[GuiltyChange]:
    """Return the changes that a comparison's own real findings are about."""
    trees = {each.tree: each for each in comparer.job.comparison.trees}
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in sorted(regressions(findings), key=lambda each: each.pair or 0):
        groups.setdefault((finding.base_tree or "", finding.head_tree, comparer.case_of(finding).key), []).append(
            finding
        )
    return [GuiltyChange(trees[base], trees[head], own) for (base, head, _), own in groups.items()]


class HunkFinder:
    """`git` must be a view that may be written to. Each tree made of some hunks gets its parent's in `parts`."""

    def __init__(
        self, comparer: Comparer, git: Git, parts: MutableMapping[str, str], say: Callable[[str], None]
    ) -> None:
        self._comparer, self._git, self._parts, self._say = comparer, git, parts, say
        self._counts: dict[tuple[str, str], int] = {}
        self._found: dict[tuple[tuple[str, str], Subject], tuple[Hunk, ...] | Reason] = {}

    def find(self, changes: Sequence[GuiltyChange]) -> None:
        """Search each change. If this raises, what was found so far can still be read."""
        for ends, group in groupby(changes, key=lambda change: change.trees):
            with scratch_folder() as scratch:
                trees = HunkTrees(self._git, ends[0], ends[1], scratch / "index", self._parts)
                self._counts[ends] = trees.split(MAX_HUNKS)
                search = HunkSearch(self._comparer, trees, self._counts[ends], self._say)
                for change in group:
                    self._search(change, trees, search)

    def culprits(
        self, changes: Sequence[GuiltyChange], diagnoses: Sequence[Diagnosis], stopped: str | None
    ) -> Iterator[Culprit]:
        """Yield one for each finding. `stopped` says why the search ended early."""
        for change in changes:
            for finding in change.findings:
                found = self._found.get((change.trees, subject_of(finding)), Reason("hunks_stopped", why=stopped))
                hunks = {"why_no_hunks": str(found)} if isinstance(found, Reason) else {"hunks": found}
                yield culprit_of(change, with_diagnosis(finding, diagnoses)).model_copy(
                    update={"of_hunks": self._counts.get(change.trees, 0), **hunks}
                )

    def _search(self, change: GuiltyChange, trees: HunkTrees, search: HunkSearch) -> None:
        refusal = self._why_not(change)
        try:
            if not refusal:
                search.run(change.findings)
            for finding in change.findings:
                self._found[change.trees, subject_of(finding)] = refusal or Reason("hunks_spread", limit=MOST_TOGETHER)
        finally:
            for subject, guilty in search.guilty.items():
                self._found[change.trees, subject] = tuple(map(trees.hunk, sorted(guilty)))

    def _why_not(self, change: GuiltyChange) -> Reason | None:
        count, environment = self._counts[change.trees], self._comparer.case_of(change.findings[0]).environment
        if change.is_waived:
            return Reason("hunks_waived")
        if count > MAX_HUNKS:
            return Reason("hunks_too_many", limit=MAX_HUNKS)
        if environment.strategy == "wheel" and count > 1:
            unbuilt = needing_a_build(self._git.changes(*change.trees), environment)
            return Reason("hunks_no_wheel", path=ascii(unbuilt[0])) if unbuilt else None
        return None


def culprit_of(change: GuiltyChange, finding: Finding) -> Culprit:
    about = finding.model_dump(include={"case", "mode", "metric", "change", "interval"})
    commit = change.commit
    return Culprit(commit=commit.commit, parent=change.parent.commit, title=commit.title, finding=finding, **about)
