"""Finds the guilty commits of a range.

A quick search cuts a range with a regression into three: a suspect, and what lies on each side of it. The usual judge
then compares the ends of each, and any that is still worse is cut again. That confirms a culprit, finds the next one,
and recovers from a bad reading.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from drperf.perf.bisect.bracket import Bracket
from drperf.perf.bisect.comparer import Comparer, Findings, modes_of, narrowed, regressions, subject_of
from drperf.perf.bisect.probe import Probe
from drperf.perf.model.bisection import CommitRange
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Tree
from drperf.perf.model.findings import Finding
from drperf.perf.model.metrics import COSTS
from drperf.perf.model.reasons import Reason

_CLEARED = ("unchanged", "improved")
# A range with this share of a slowdown accounts for it.
_MOST_OF = 0.75


@dataclass(eq=False)
class Span:
    """The commits after `good` up to `bad`, by index, for one case. `findings` are None until its ends are judged."""

    case: Case
    good: int
    bad: int
    parent: "Span | None" = None
    findings: Findings | None = None
    is_whole: bool = False
    """It cannot be cut, since no commit inside it is usable."""
    reverted_at: int | None = None
    """For a single guilty commit, the index of the one that undid it."""

    def holds(self, other: "Span") -> bool:
        return self.case.key == other.case.key and self.good <= other.good and other.bad <= self.bad

    @property
    def commits(self) -> int:
        return self.bad - self.good

    @property
    def real(self) -> list[Finding]:
        """Its regressions, but for those that a wider span has cleared: a later commit has mended them."""
        return [each for each in regressions(self.findings or ()) if not (self.parent and self.parent.clears(each))]

    def clears(self, finding: Finding) -> bool:
        own = self.finding_like(finding)
        return bool(own and own.verdict in _CLEARED) or bool(self.parent and self.parent.clears(finding))

    def finding_like(self, finding: Finding) -> Finding | None:
        return next((each for each in self.findings or () if subject_of(each) == subject_of(finding)), None)


class CommitSearch:
    """`trees` are consecutive commits, and `reverts` gives the index of the commit that reverts another."""

    def __init__(
        self, comparer: Comparer, trees: Sequence[Tree], reverts: Mapping[int, int], say: Callable[[str], None]
    ) -> None:
        self._comparer, self._trees, self._reverts, self._say = comparer, trees, reverts, say
        self._judged: list[Span] = []
        self._waiting: list[Span] = []
        self._bracket: Bracket | None = None

    def start(self, ends: Findings) -> None:
        """Begin with the findings between the first tree and the last."""
        cases = {self._comparer.case_of(each).key: self._comparer.case_of(each) for each in regressions(ends)}
        for key, case in reversed(cases.items()):
            own = [each for each in ends if each.cell.endswith(key)]
            self._waiting.append(Span(case, 0, len(self._trees) - 1, findings=own))

    def run(self, stops_at_first: bool = False) -> bool:
        """Search, and return whether nothing is left. If this raises, what was found so far can still be read."""
        while self._waiting and not (stops_at_first and self.guilty):
            span = self._waiting[-1]
            if span.findings is None:
                span.findings = self._judge(span)
            if span.commits == 1:
                span.findings = [self._followed_up(span, each) for each in span.findings]
            parts = self._cut(span) if span.real and span.commits > 1 and not span.is_whole else []
            parts += self._around_revert(span) if span.real and span.commits == 1 else []
            self._judged.append(self._waiting.pop())
            self._waiting += reversed(parts)
            if span in self.guilty:
                self._say(f"{span.case.name}: {self._named(span.bad)} is worse than its parent")
        return not self._waiting

    @property
    def guilty(self) -> list[Span]:
        """The single commits that are worse than their parents and were not reverted, oldest first."""
        own = (span for span in self._judged if span.commits == 1 and span.real and span.reverted_at is None)
        return sorted({(span.case.key, span.bad): span for span in own}.values(), key=lambda span: span.bad)

    def unblamed(self, stopped: str | None) -> tuple[list[CommitRange], list[CommitRange]]:
        """Return the drifts, and the undecided ranges. `stopped` says why the search ended early."""
        drifts, undecided = list[CommitRange](), list(self._unfinished(stopped or ""))
        for span in self._judged:
            for finding in span.real:
                if span.is_whole and span.commits > 1:
                    undecided.append(self._range(span, finding, Reason("range_unusable")))
                elif self._is_unexplained(span, finding) and not self._is_unexplained(span.parent, finding):
                    narrowest, found, reason = self._account_for(span, finding)
                    (drifts if reason.code == "range_drift" else undecided).append(
                        self._range(narrowest, found, reason)
                    )
        return drifts, [*undecided, *self._unlisted([*drifts, *undecided], stopped)]

    def _judge(self, span: Span) -> Findings:
        assert span.parent
        good, bad = self._trees[span.good].tree, self._trees[span.bad].tree
        self._say(f"{span.case.name}: comparing {self._named(span.bad)} with {self._named(span.good)}")
        sought = [each for each in span.parent.real if not self._is_blamed(span.parent, each)]
        findings = self._comparer.insist(span.case, good, bad, set(map(subject_of, sought)), span.commits == 1)
        for failure in sought:  # one that is intermittent may not have shown yet
            for _ in range(Probe(self._comparer, failure).runs_to_show - 1):
                own = next((each for each in findings if subject_of(each) == subject_of(failure)), None)
                if own and own.verdict in ("unchanged", "flaky") and own.evidence == "timed":
                    self._comparer.run(span.case, modes_of(failure), good, bad)
                    findings = self._comparer.settle(span.case, good, bad)
        return findings

    def _followed_up(self, span: Span, finding: Finding) -> Finding:
        """Judge a suspect cost by itself, where a gross slowdown had stopped the judge from weighing it."""
        if not (
            finding.has_code("blocked_already") and (finding.change or 0) >= span.case.thresholds.of(finding.metric)
        ):
            return finding
        good, bad = self._trees[span.good].tree, self._trees[span.bad].tree
        alone = self._comparer.settle(narrowed(span.case, [finding]), good, bad)
        return next((each for each in alone if subject_of(each) == subject_of(finding)), finding)

    def _cut(self, span: Span) -> list[Span]:
        """Return the parts of a span, the suspect first."""
        lead, trees = span.real[0], [each.tree for each in self._trees[span.good : span.bad + 1]]

        def on_try(at: int, left: int) -> None:
            self._say(f"{span.case.name}: trying {self._named(span.good + at)}; {left} commits left")

        self._bracket = bracket = Bracket(trees, Probe(self._comparer, lead), on_try)
        split = bracket.narrow([each.bad - span.good for each in self.guilty], stops_between=True)
        good, bad = span.good + bracket.good, span.good + bracket.bad
        uncleared = {each.metric for each in span.findings or () if each.verdict not in _CLEARED}
        judged = {each.metric for each in span.findings or () if each.cell == lead.cell}
        unjudged = [cost for cost in span.case.metrics if cost in uncleared or cost not in judged]
        case = narrowed(span.case, span.real, unjudged)
        parts = []
        if split is not None:
            parts = [Span(case, *ends, span) for ends in pairwise((span.good, span.good + split, span.bad))]
        elif (good, bad) == (span.good, span.bad):
            span.is_whole = True
        else:
            parts = [Span(case, good, bad, span, is_whole=True)]
            parts += [Span(case, span.good, good, span), Span(case, bad, span.bad, span)]
        self._bracket = None
        return [part for part in parts if part.commits]

    def _around_revert(self, span: Span) -> list[Span]:
        """If a later commit reverts this guilty one, mark it so, and return the range after the revert.

        The revert's own gain would hide a regression as large in any range that holds both.
        """
        if (revert := self._reverts.get(span.bad)) is None:
            return []
        undoing = self._comparer.settle(span.case, self._trees[revert].tree, self._trees[revert - 1].tree)
        if not set(map(subject_of, span.real)) <= set(map(subject_of, regressions(undoing))):
            return []
        span.reverted_at, root = revert, span
        while root.parent:
            root = root.parent
        return [part for part in [Span(span.case, revert, root.bad, root)] if part.commits]

    def _is_blamed(self, span: Span, finding: Finding) -> bool:
        return any(span.holds(other) and _covers(other, finding) for other in self.guilty)

    def _is_unexplained(self, span: Span | None, finding: Finding) -> bool:
        """Return whether a span has the regression, and no culprit or undecided range inside it does."""
        if span is None or subject_of(finding) not in map(subject_of, span.real):
            return False
        inside = [other for other in self._judged if span.holds(other) and _covers(other, finding)]
        is_stuck = any(span.bad < other.reverted_at if other.reverted_at else other.is_whole for other in inside)
        return not (is_stuck or self._is_blamed(span, finding) or any(map(span.holds, self._waiting)))

    def _account_for(self, span: Span, finding: Finding) -> tuple[Span, Finding, Reason]:
        """Return the narrowest span that has most of an unexplained regression, and what to say of it."""
        inside = [(each, own) for each in self._judged if span.holds(each) and (own := each.finding_like(finding))]
        if finding.metric in (*COSTS, "gap", "stalls"):
            least = _MOST_OF * math.log1p(finding.change or 0)
            having = [(each, own) for each, own in inside if math.log1p(own.change or 0) >= least]
        else:
            having = [(each, own) for each, own in inside if own.verdict in ("real", "flaky")]
        narrowest, found = min(having, key=lambda each: each[0].commits)
        doubts = (own for each, own in inside if narrowest.holds(each) and own.verdict in ("no_result", "unstable"))
        if doubt := next(doubts, None):
            return narrowest, found, Reason("range_unjudged", why=doubt.reason)
        if narrowest.commits == 1:
            return narrowest, found, Reason("range_unconfirmed")
        return narrowest, found, Reason("range_unrepeated" if found.change is None else "range_drift")

    def _unfinished(self, why: str) -> Iterator[CommitRange]:
        """Yield the narrowest range that is known for each regression that was still being searched."""
        for span in reversed(self._waiting):
            if span.real:
                bracket = self._bracket if span is self._waiting[-1] else None
                ends = (span.good + bracket.good, span.good + bracket.bad) if bracket else (span.good, span.bad)
                yield self._range(Span(span.case, *ends), span.real[0], _stopped(span.real[0], why))
            elif span.parent and span.is_whole:
                yield self._range(span, span.parent.real[0], _stopped(span.parent.real[0], why))
            elif span.parent and not any(each.is_whole and each.parent is span.parent for each in self._waiting):
                lead = span.parent.real[0]
                code = "range_unchecked" if self._is_blamed(span.parent, lead) else "range_stopped"
                yield self._range(
                    span, lead.model_copy(update={"change": None, "interval": None}), Reason(code, why=why)
                )

    def _unlisted(self, listed: Sequence[CommitRange], stopped: str | None) -> Iterator[CommitRange]:
        """Yield the regressions of the ends whose turn had not come when the search stopped."""
        spans, known = [*self._judged, *self._waiting], {(each.case, each.mode, each.metric) for each in listed}
        for root in (span for span in spans if span.parent is None and stopped):
            for finding in root.real:
                if (finding.case, finding.mode, finding.metric) not in known and not self._is_blamed(root, finding):
                    having = (span for span in spans if root.holds(span) and _covers(span, finding))
                    yield self._range(
                        min(having, key=lambda span: span.commits), finding, _stopped(finding, stopped or "")
                    )

    def _range(self, span: Span, finding: Finding, reason: Reason) -> CommitRange:
        return range_of(self._trees[span.good : span.bad + 1], finding, reason)

    def _named(self, at: int) -> str:
        return (self._trees[at].commit or "the working tree")[:7]


def range_of(trees: Sequence[Tree], finding: Finding, reason: Reason) -> CommitRange:
    about = finding.model_dump(include={"case", "mode", "metric", "change", "interval"})
    return CommitRange(good=trees[0].commit, bad=trees[-1].commit, commits=len(trees) - 1, reason=str(reason), **about)


def _stopped(finding: Finding, why: str) -> Reason:
    """A failure has no figure to show, so its reason is given."""
    reason = Reason("range_stopped", why=why)
    return reason.then("range_stopped_failure", failure=finding.reason) if finding.change is None else reason


def _covers(span: Span, finding: Finding) -> bool:
    """Return whether the span has that regression. A wider gap and a slower unbacked mode are one.

    A commit with a failure is not timed further, so it is taken to have the costs that it seemed to.
    """
    metrics = ("latency", "gap") if finding.metric in ("latency", "gap") else (finding.metric,)
    unweighed = (each for each in span.findings or () if each.has_code("blocked_already") and span.commits == 1)
    return any(each.cell == finding.cell and each.metric in metrics for each in (*span.real, *unweighed))
