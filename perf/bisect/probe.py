"""Says whether a tree has a regression that is known between two others. It is quick, and now and then wrong."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Literal

from drperf.perf.bisect.comparer import Comparer, Findings, modes_of, narrowed, subject_of
from drperf.perf.judge import signature
from drperf.perf.judge.command_cases import split
from drperf.perf.judge.series import gap_series, series, sides
from drperf.perf.model.evidence import Fault, Round, Sample
from drperf.perf.model.findings import Finding
from drperf.perf.model.metrics import COSTS, Metric

Side = Literal["good", "bad", "between", "unusable"]
"""`between` has a part of a slowdown. An `unusable` tree does not build or run, so it says nothing."""

# A sequential probability ratio test stops at these odds.
_LOG_ODDS = math.log(200)
_MOST_ROUNDS = 30
# Student's t with few degrees of freedom, so that one outlier cannot decide.
_TAIL_DF = 4
_LEAST_SD = 0.008
# A recording costs a third of a compile, which is wasted where every tree is another program.
_MOST_RECORDINGS_IN_VAIN = 3
# The chance that an intermittent failure does not show, on a tree that has it.
_MISSED_FAILURE = 0.01
_MOST_RUNS = 40
_SIGNATURES: dict[Metric, Callable[[Sample], str | None]] = {
    "status": signature.of_status,
    "shapes": signature.of_shapes,
    "accuracy": signature.of_accuracy,
}
_STAGES = {"infrastructure": 0, "missing": 0, "bad_case": 0, "load": 0, "process": 0, "eager": 1}


class Probe:
    """Looks for one real `finding` in other trees, each paired with the finding's base.

    One that `is_careful` asks for the square of the usual odds.
    """

    def __init__(self, comparer: Comparer, finding: Finding, is_careful: bool = False) -> None:
        assert finding.base_tree
        self.finding, self._comparer, self._base = finding, comparer, finding.base_tree
        self._case = narrowed(comparer.case_of(finding), [finding])
        self._sides: dict[str, Side] = {self._base: "good", finding.head_tree: "bad"}
        self._nearest: dict[Side, str] = {"good": self._base, "bad": finding.head_tree}
        self._in_vain, self._log_odds = 0, _LOG_ODDS * (1 + is_careful)

    @property
    def proves(self) -> bool:
        """Whether recording a tree still seems worth its cost."""
        return self._in_vain < _MOST_RECORDINGS_IN_VAIN

    def side(self, tree: str) -> Side:
        if tree not in self._sides:
            is_ratio = self.finding.metric in (*COSTS, "gap")
            side = self._by_proof(tree) or (self._by_ratio(tree) if is_ratio else self._by_judge(tree))
            self._sides[tree] = side
            if side in self._nearest:
                self._nearest[side] = tree
        return self._sides[tree]

    def may_cause(self, old: str, new: str) -> bool:
        """Return whether a change touches what the cell uses at either end. Where that is unknown, it may."""
        ends = (self._base, self.finding.head_tree)
        answers = [self._comparer.touches(self.finding, end, old, new) for end in ends]
        return old != new and (answers[0] is None or any(answers))

    def _by_proof(self, tree: str) -> Side | None:
        comparer, nearest = self._comparer, self._nearest.items()
        free = [(side, other) for side, other in nearest if comparer.touches(self.finding, other, other, tree) is False]
        for side, other in free or (nearest if self.proves else ()):
            if comparer.is_same(self.finding, other, tree):
                self._in_vain *= bool(free)
                return side
        self._in_vain += 1
        return None

    def _by_ratio(self, tree: str) -> Side:
        finding, cost = self.finding, COSTS.get(self.finding.metric, COSTS["latency"])
        size, known = math.log1p(finding.change or 0), self._changes(finding.head_tree)
        sd = max(stdev(known) if len(known) > 1 else 0, _LEAST_SD, size / 20)
        while True:
            changes = self._changes(tree)
            if side := _weighed(changes, size, sd, self._log_odds):
                return side
            tried = [
                (old, new)
                for taken, old, new in self._runs(tree)
                if (taken.cold or not cost.needs_cold) and (old.is_timed or new.is_timed or not cost.is_timed)
            ]
            may_be_flaky = any(sample.status in ("crash", "oom") for run in tried for sample in run)
            # The first round of a tree only fills its cache.
            if len(tried) > 2 * len(changes) + may_be_flaky + cost.needs_warm:
                return "unusable"
            self._comparer.run(self._case, modes_of(finding), self._base, tree, cost)

    def _by_judge(self, tree: str) -> Side:
        def settled() -> Findings:
            return self._comparer.settle(self._case, self._base, tree, lambda found: bool(self._read(found)), False)

        while (side := self._read(settled()) or "unusable") == "good" and len(self._runs(tree)) < self.runs_to_show:
            self._comparer.run(self._case, modes_of(self.finding), self._base, tree)
        return side

    @property
    def runs_to_show(self) -> int:
        """The runs in which the failure is all but sure to happen on a tree that has it."""
        sign, runs = _SIGNATURES.get(self.finding.metric), self._runs(self.finding.head_tree)
        rate = fmean(bool(sign(new)) for _, _, new in runs) if sign and runs else 1
        return min(math.ceil(math.log(_MISSED_FAILURE) / math.log(1 - rate)), _MOST_RUNS) if 0 < rate < 1 else 1

    def _read(self, findings: Findings) -> Side | None:
        """Return the side that these findings show, or None if they need more rounds."""
        sought, by_subject = self.finding, {subject_of(each): each for each in findings}
        own, status = by_subject.get(subject_of(sought)), by_subject.get((sought.cell, "status"))
        is_new = own and own.verdict in ("pending", "real") and own.old != own.new
        if own and is_new and sought.metric in _SIGNATURES and own.signature == sought.signature:
            return "bad"
        if status and status.new != "ok" and status.verdict in ("pending", "real") and status.fault:
            if status.verdict == "pending" and status.new in ("crash", "oom") and status.rounds < 3:
                return None
            if status.verdict == "real" or status.new not in ("crash", "oom"):
                # A tree that fails at a later stage has passed the one that is looked for.
                got_further = sought.metric == "status" and _stage(status.fault) > _stage(sought.fault)
                return "good" if got_further else "unusable"
        if own is None or own.verdict == "pending":
            return None
        return "bad" if own.verdict == "real" else "unusable" if own.verdict in ("no_result", "skipped") else "good"

    def _rounds(self, tree: str) -> Sequence[Round]:
        """The rounds with the base. For a command, they hold only the finding's benchmark."""
        parts = split(
            self._case, [taken for taken in self._comparer.shared(self._case, self._base, tree) if taken.samples]
        )
        return next((rounds for part, rounds in parts if part.name == self.finding.case), parts[0][1])

    def _runs(self, tree: str) -> list[tuple[Round, Sample, Sample]]:
        places = {(each, mode) for each in (self._base, tree) for mode in modes_of(self.finding)}
        rounds, mode = [r for r in self._rounds(tree) if places <= r.by_place.keys()], modes_of(self.finding)[-1]
        return sides(rounds, (self._base, mode), (tree, mode))

    def _changes(self, tree: str) -> list[float]:
        metric, mode = self.finding.metric, modes_of(self.finding)[-1]
        if metric == "gap":
            return gap_series(self._rounds(tree), self._base, tree).changes
        return series(self._rounds(tree), metric, (self._base, mode), (tree, mode)).changes


def _stage(fault: Fault | None) -> int:
    """How far a run got before it failed: not built, run in eager, or compiled."""
    return _STAGES.get(fault.cause, 2) if fault else 2


def _weighed(changes: Sequence[float], size: float, sd: float, log_odds: float) -> Side | None:
    """Weigh whether paired log changes are centred on 0 or on `size`. None if that needs another."""
    if not changes:
        return None
    mean, own_sd = fmean(changes), stdev(changes) if len(changes) > 1 else 0
    is_inside = min(mean, size - mean) > max(3 * max(sd, own_sd) / math.sqrt(len(changes)), size / 4)
    if is_inside:
        return "between" if len(changes) > 1 else None

    def log_likelihood(centre: float) -> float:
        return -(_TAIL_DF + 1) / 2 * sum(math.log1p(((each - centre) / sd) ** 2 / _TAIL_DF) for each in changes)

    odds = log_likelihood(size) - log_likelihood(0)
    if abs(odds) < log_odds and len(changes) < _MOST_ROUNDS:
        return None
    return "bad" if odds > 0 else "good"
