"""Compares any two trees on demand, and never takes a round that it already has.

A search decides only from what this returns. So one that is given the rounds of an interrupted search resumes it.
"""

import math
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from drperf.perf.judge import judge
from drperf.perf.judge.plan import order_for
from drperf.perf.judge.sequential import CLOSE_LEVELS_ROUNDS, CONFIRM_ROUNDS, DESIGN, GROSS, MAX_ROUNDS
from drperf.perf.model.case import Case, CellKey, Mode
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.evidence import Round, RoundSpec
from drperf.perf.model.findings import Finding
from drperf.perf.model.job import Job
from drperf.perf.model.metrics import BANDS, COSTS, METRICS, Cost, CostSpec, Metric
from drperf.perf.model.sameness import Dependencies, Sameness
from drperf.perf.sameness.prover import Prover

Findings = Sequence[Finding]
# A slowdown that is being looked for is ruled out at this many times its 95% margin, since every round is a look.
_MARGINS_TO_RULE_OUT = 2.8
# A culprit is timed on until it is this many margins slower, since its suspect was picked for looking slow.
_MARGINS_TO_BLAME = 2.8
# Timings with two levels can hide a step for several rounds in a row, and look quiet meanwhile.
_ROUNDS_TO_RULE_OUT = CONFIRM_ROUNDS + CLOSE_LEVELS_ROUNDS
_NEEDS_COST: dict[Metric, Metric] = {"gap": "latency", "stalls": "latency", "memory_growth": "memory"}
_NEEDS_COST |= dict.fromkeys(BANDS, "latency")


class BudgetEnded(Exception):
    """The job's budget has ended."""


class NarrowedCase(Case):
    """A case that is judged in only some modes and metrics. It shares the whole case's rounds."""

    whole: str

    @cached_property
    def key(self) -> str:
        return self.whole


def narrowed(case: Case, findings: Iterable[Finding], also: Collection[Cost] = ()) -> Case:
    """Return the case with only the modes and metrics that these findings need, and the metrics in `also`."""
    own = list(findings)
    modes = {mode for finding in own for mode in modes_of(finding)}
    metrics = {*also, *(_NEEDS_COST.get(finding.metric, finding.metric) for finding in own)}
    fields = {name: getattr(case, name) for name in Case.model_fields}
    fields["modes"] = tuple(mode for mode in case.running_modes if mode in modes)
    fields["metrics"] = tuple(metric for metric in case.costs if metric in metrics and metric not in BANDS)
    return NarrowedCase.model_construct(**{**fields, "skipped": {}, "whole": case.key})


def modes_of(finding: Finding) -> tuple[Mode, ...]:
    return ("backed", "unbacked") if finding.metric == "gap" else (finding.mode,) if finding.mode else ()


def subject_of(finding: Finding) -> tuple[str, Metric]:
    """Return what stays the same when a finding is looked for between other trees."""
    return finding.cell, finding.metric


def regressions(findings: Iterable[Finding]) -> list[Finding]:
    """Return the real findings, causes before their effects and then the largest first."""
    real = (each for each in findings if each.verdict == "real" and each.cell and each.scope == "own")
    return sorted(real, key=lambda each: (list(METRICS).index(each.metric), -(each.change or 0)))


class Comparer:
    """`take` takes a round, and `save` is given each new one. With no `prover`, every tree is run."""

    def __init__(
        self,
        job: Job,
        take: Callable[[RoundSpec], Round],
        save: Callable[[Round], None],
        prover: Prover | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.job, self.prover, self.rounds = job, prover, list(job.rounds)
        self._take, self._save, self._clock, self._deadline = take, save, clock, clock() + job.budget
        self._cases, self._trees = job.comparison.every_case, {each.tree: each for each in job.comparison.trees}

    def case_of(self, finding: Finding) -> Case:
        return self._cases[CellKey.parse(finding.cell).case]

    @property
    def seconds_left(self) -> float:
        return self._deadline - self._clock()

    def add(self, taken: Round) -> None:
        self.rounds.append(taken)
        self._save(taken)

    def shared(self, case: Case | None, base: str, head: str) -> list[Round]:
        """Return the rounds that hold both trees: those of one case, or with None of all."""
        return [r for r in self.rounds if (case is None or r.case == case.key) and {base, head} <= r.trees]

    def comparison(self, case: Case, base: str, head: str) -> Comparison:
        """Return the comparison of two trees. A narrowed case is held to the error rate of the whole one."""
        whole = self._cases[case.key]
        cells = math.ceil(len(whole.running_modes) * whole.tests / case.tests)
        trees = tuple(self._trees.get(tree) or Tree(tree=tree) for tree in (base, head))
        own = {"trees": trees, "pairs": (Pair(base=base, head=head, merge_base=base),), "cases": (case,)}
        return self.job.comparison.model_copy(update={**own, "cells": cells, "outside": (), "versus": ()})

    def settle(
        self, case: Case, base: str, head: str, until: Callable[[Findings], bool] = lambda _: False, proves: bool = True
    ) -> Findings:
        """Return the usual judge's findings, once it wants no more rounds or `until` is true of them."""
        if proves:
            self._proofs(case, case.running_modes, base, head)
        comparison = self.comparison(case, base, head)
        while True:
            judgement = judge(comparison, self.shared(case, base, head))
            if not judgement.wanted or until(judgement.findings):
                return judgement.findings
            self._run(judgement.wanted[0])

    def insist(
        self, case: Case, base: str, head: str, sought: Collection[tuple[str, Metric]], blames: bool = False
    ) -> Findings:
        """Like `settle`, but time on until each slowdown that is `sought` is real, or is ruled out more surely.

        Where a real one `blames` a commit, it must be surer too.
        """
        while True:
            findings = self.settle(case, base, head)
            doubtful = [each for each in findings if subject_of(each) in sought and _may_hide_a_step(each, case)]
            doubtful += [each for each in findings if blames and _is_barely_real(each)]
            if not doubtful or sum(bool(r.samples) for r in self.shared(case, base, head)) >= MAX_ROUNDS:
                return findings
            self.run(case, {mode for each in doubtful for mode in modes_of(each)}, base, head)

    def run(self, case: Case, modes: Iterable[Mode], base: str, head: str, cost: CostSpec | None = None) -> None:
        """Take one more round of the two trees, of a kind that measures `cost`."""
        earlier = [taken for taken in self.shared(case, base, head) if taken.samples]
        places = [(tree, mode) for mode in modes for tree in (base, head)]
        self._run(order_for(case, earlier, places, bool(cost and cost.needs_cold), warm=bool(cost and cost.needs_warm)))

    def is_same(self, like: Finding, base: str, head: str) -> bool:
        """Return whether two trees are proved alike in all that the finding depends on. It may record them."""
        proofs = self._proofs(self.case_of(like), modes_of(like), base, head)
        is_compile_time = like.metric in ("compile_time", "warm_start")
        return base == head or all(
            proof and not proof.difference and not (is_compile_time and proof.judges_compile_time) for proof in proofs
        )

    def touches(self, like: Finding, recorded: str, old: str, new: str) -> bool | None:
        """Return whether a change touches what the finding's cell uses on a tree. None if that tree has no record."""
        case = self.case_of(like)
        used: list[Dependencies] = []
        for mode in modes_of(like):
            if not (self.prover and self._may_prove(case, mode)):
                return None
            if (dependencies := self.prover.dependencies(case, mode, recorded)) is None:
                return None
            used.append(dependencies)
        assert self.prover
        return any(any(self.prover.changes.touches(each, case.environment, old, new)) for each in used)

    def _may_prove(self, case: Case, mode: Mode) -> bool:
        comparison = self.job.comparison
        return self.job.proves and not (case.always_time or case.cell(mode, comparison.runner) in comparison.distrusted)

    def _proofs(self, case: Case, modes: Sequence[Mode], base: str, head: str) -> list[Sameness | None]:
        def known() -> dict[Mode, Sameness]:
            proofs = (proof for taken in self.shared(case, base, head) for proof in taken.proofs)
            return {proof.mode: proof for proof in proofs if (proof.base, proof.head) == (base, head)}

        missing = [mode for mode in modes if mode not in known() and self._may_prove(case, mode)]
        if missing and self.prover and base != head:
            self._require_time()
            for taken in self.prover.between(self._cases[case.key], missing, base, head):
                self.add(taken)
        return [known().get(mode) for mode in modes]

    def _run(self, spec: RoundSpec) -> None:
        self._require_time()
        self.add(self._take(spec.model_copy(update={"case": self._cases[spec.case.key]})))

    def _require_time(self) -> None:
        if self.seconds_left <= 0:
            raise BudgetEnded


def _may_hide_a_step(finding: Finding, case: Case) -> bool:
    """Return whether a timing that does not block is still too unsure to say that no slowdown is there."""
    is_timed = finding.metric in COSTS and COSTS[finding.metric].is_timed
    if not (is_timed and finding.interval and finding.change is not None) or finding.has_code("quarantined"):
        return False
    mean, high = math.log1p(finding.change), math.log1p(finding.interval[1])
    size = DESIGN * math.log1p(case.thresholds.of(finding.metric))
    is_unsure = finding.rounds < _ROUNDS_TO_RULE_OUT or mean + _MARGINS_TO_RULE_OUT * (high - mean) > size
    return finding.verdict in ("unchanged", "unstable") and is_unsure


def _is_barely_real(finding: Finding) -> bool:
    if not (finding.verdict == "real" and finding.metric in ("latency", "gap") and finding.interval and finding.change):
        return False
    mean, low = math.log1p(finding.change), math.log1p(finding.interval[0])
    return mean < GROSS and mean < _MARGINS_TO_BLAME * (mean - low)
