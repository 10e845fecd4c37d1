"""Finds the hunks of a change that cause its regressions, by applying some of them to its base."""

from collections.abc import Callable, Sequence
from itertools import combinations

from drperf.perf.bisect.bracket import Bracket
from drperf.perf.bisect.comparer import Comparer, narrowed, regressions, subject_of
from drperf.perf.bisect.hunk_trees import HunkTrees
from drperf.perf.bisect.probe import Probe
from drperf.perf.model.case import Case
from drperf.perf.model.findings import Finding
from drperf.perf.model.metrics import Metric

MAX_HUNKS = 2000
MOST_TOGETHER = 5
"""The most hunks that one cause may need, such as a new function, its import and its call."""
_MOST_CAUSES = 4

Subject = tuple[str, Metric]


class HunkSearch:
    """Searches one change, which has `count` hunks. `guilty` has the hunks that were confirmed for each finding."""

    def __init__(self, comparer: Comparer, trees: HunkTrees, count: int, say: Callable[[str], None]) -> None:
        self.guilty: dict[Subject, set[int]] = {}
        self._comparer, self._trees, self._count, self._say = comparer, trees, count, say
        self._causes: list[frozenset[int]] = []

    def run(self, findings: Sequence[Finding]) -> None:
        """Search for the causes of one case's real findings. Those of an earlier case are tried first."""
        base, rest, left = findings[0].base_tree, list(range(self._count)), regressions(findings)
        assert base
        for _ in range(_MOST_CAUSES):
            probe = Probe(self._comparer, left[0])
            cause = self._confirmed(probe, rest, left)
            if cause is None:  # a bad reading may have led it astray
                probe = Probe(self._comparer, left[0], is_careful=True)
                cause = self._confirmed(probe, rest, left)
            if cause is None:
                return
            self._causes += [] if cause in self._causes else [cause]
            rest = [at for at in rest if at not in cause]
            if not rest or all(self._is_whole(probe, each, cause) for each in left):
                return
            self._say(f"{left[0].case}: trying the change without those hunks")
            others = self._comparer.settle(self._case(left), base, self._trees.tree(rest), proves=probe.proves)
            if not (left := [each for each in regressions(others) if subject_of(each) in map(subject_of, findings)]):
                return

    def _confirmed(self, probe: Probe, hunks: Sequence[int], findings: Sequence[Finding]) -> frozenset[int] | None:
        """Find a cause of the probe's finding, and record it for each finding that the usual judge confirms."""
        known = (each for each in self._causes if each <= set(hunks) and self._is_bad(probe, each))
        if (cause := next(known, None) or self._smallest(probe, hunks)) is None:
            return None
        base, tree = probe.finding.base_tree or "", self._trees.tree(cause)
        confirmed = [each for each in findings if self._is_whole(probe, each, cause)]
        if unproved := [each for each in findings if each not in confirmed]:
            self._say(f"{probe.finding.case}: confirming {self._places(cause)}")
            real = regressions(self._comparer.settle(self._case(unproved), base, tree, proves=probe.proves))
            confirmed += [each for each in unproved if subject_of(each) in map(subject_of, real)]
        for finding in confirmed:
            self.guilty.setdefault(subject_of(finding), set()).update(cause)
        return cause if probe.finding in confirmed else None

    def _smallest(self, probe: Probe, hunks: Sequence[int]) -> frozenset[int] | None:
        """Return hunks that have the regression together, and of which none can be left out.

        The last hunk of the shortest bad prefix is needed. With it always applied, the next is found in the same way.
        """
        needed = frozenset[int]()
        while hunks and len(needed) < MOST_TOGETHER:
            prefixes = [self._trees.tree(needed.union(hunks[:end])) for end in range(len(hunks) + 1)]
            sought = f"{'a further' if needed else 'a'} guilty hunk for {probe.finding.metric.replace('_', ' ')}"
            self._say(f"{probe.finding.case}: looking for {sought}, among {len(hunks)}")
            bracket = Bracket(prefixes, probe, lambda _, left: self._say(f"{probe.finding.case}: {left} hunks left"))
            bracket.narrow()
            needed, hunks = needed | {hunks[bracket.bad - 1]}, hunks[: bracket.bad - 1]
            if self._is_bad(probe, needed):
                # A hunk may have been needed only to mend another one, as where a function is renamed.
                sizes = dict.fromkeys((1, len(needed) - 1)) if len(needed) > 1 else ()
                subsets = (frozenset(each) for size in sizes for each in combinations(sorted(needed), size))
                return next((each for each in subsets if self._is_bad(probe, each)), needed)
        return None

    def _is_bad(self, probe: Probe, hunks: frozenset[int]) -> bool:
        return probe.side(self._trees.tree(hunks)) in ("bad", "between")

    def _is_whole(self, probe: Probe, finding: Finding, hunks: frozenset[int]) -> bool:
        """Return whether these hunks alone are proved to give the program that has the finding."""
        tree = self._trees.tree(hunks)
        return tree == finding.head_tree or (probe.proves and self._comparer.is_same(finding, finding.head_tree, tree))

    def _case(self, findings: Sequence[Finding]) -> Case:
        return narrowed(self._comparer.case_of(findings[0]), findings)

    def _places(self, hunks: frozenset[int]) -> str:
        return ", ".join(f"{each.file}:{each.line}" for each in map(self._trees.hunk, sorted(hunks)))
