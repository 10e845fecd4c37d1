"""Chooses what a job diagnoses once its rounds are taken, and does it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, zip_longest
from math import inf
from pathlib import Path

from drperf.perf.diagnose.case import DiagnosisOrder, Interrupted, can_survey, diagnose
from drperf.perf.diagnose.files import every_cell, failing_cells, write_cell_files
from drperf.perf.diagnose.fixes import MARKED_MODES
from drperf.perf.diagnose.inspector import Inspector
from drperf.perf.diagnose.remedies import reconciled
from drperf.perf.diagnose.verifier import fault_of
from drperf.perf.judge import judge
from drperf.perf.judge.explain import OBSTACLE_METRICS
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.case import Case, CellKey, Mode
from drperf.perf.model.diagnosis import Diagnosis, Obstacle
from drperf.perf.model.evidence import Round, Sample
from drperf.perf.model.findings import Finding, Judgement
from drperf.perf.model.job import Job

# What nobody asked for is kept small: a few cases, and as long as the rounds took, or this long.
_MOST_UNASKED = 3
_LEAST_UNASKED_S = 300
_UNASKED_FLIPS = 4


@dataclass(frozen=True)
class FollowUp:
    """What a job does once its rounds are taken. `rounds` are all that it has, and `spent_s` is how long it took."""

    job: Job
    rounds: Sequence[Round]
    runner: RoundRunner
    spent_s: float
    say: Callable[[str], None]
    _found: list[Diagnosis] = field(default_factory=list)

    def diagnose(self, on_listed: Callable[[Case, Sequence[Obstacle]], None] = lambda *_: None) -> None:
        """Diagnose every case if the job explains, and else the cases that a change newly fails."""
        job, deadline = self.job, self._deadline
        for order in self.orders:
            if job.explains or time.monotonic() < deadline:
                inspector_of = partial(Inspector, self.runner, order.case, deadline=deadline, say=self.say)
                try:
                    self._found.append(diagnose(order, inspector_of, partial(on_listed, order.case)))
                except Interrupted as interrupted:
                    self._found.append(interrupted.diagnosis)
                    raise

    @property
    def diagnoses(self) -> list[Diagnosis]:
        """Those made so far, even if `diagnose` raised."""
        return reconciled(self._found)

    @cached_property
    def orders(self) -> list[DiagnosisOrder]:
        if self.job.explains:
            return list(_asked(self.job, self.rounds, self._judgement))
        return _of_findings(self.job, self.rounds, self._judgement) if self.job.explains_failures else []

    def write_files(self, out: Path, failing_only: bool) -> None:
        """Write the cells' files. With `failing_only`, the time and the cases are limited."""
        comparison = self.job.comparison
        cells = every_cell(comparison)
        if failing_only and not self.job.explains:
            cells = failing_cells(comparison, _newly_measured(self.job, self.rounds, self._judgement))
            cases = list(dict.fromkeys(each.case.key for each in cells))[:_MOST_UNASKED]
            cells = [each for each in cells if each.case.key in cases]
        write_cell_files(out, cells, comparison, self.runner, self._deadline if failing_only else inf, self.say)

    @cached_property
    def _judgement(self) -> Judgement:
        return judge(self.job.comparison, self.rounds, "its rounds have ended")

    @cached_property
    def _deadline(self) -> float:
        left = self.job.budget - self.spent_s
        return time.monotonic() + (left if self.job.explains else min(left, max(_LEAST_UNASKED_S, self.spent_s)))


def _newly_measured(job: Job, rounds: Sequence[Round], judgement: Judgement) -> list[Finding]:
    """The changes' own failures, in the cases that this job took rounds of."""
    earlier = {taken.id for taken in job.rounds}
    measured = {taken.case for taken in rounds if taken.id not in earlier}
    real = (each for each in judgement.findings if each.verdict == "real" and each.base_tree and each.cell)
    return [each for each in real if CellKey.parse(each.cell).case in measured]


def _asked(job: Job, rounds: Sequence[Round], judgement: Judgement) -> Iterator[DiagnosisOrder]:
    tree = job.comparison.trees[0].tree
    for case in job.comparison.cases:
        samples = _samples(rounds, case, tree)
        modes = [mode for mode in MARKED_MODES if mode in case.running_modes and can_survey(case)]
        # The first mode's survey meets all that a later one would, unless the two take different paths.
        clean = {mode for mode, sample in samples.items() if not (fault_of(sample) or sample.limits)}
        modes[1:] = [mode for mode in modes[1:] if mode not in clean]
        has_gap = any(gap.case == case.name and gap.explanation and gap.change > 0 for gap in judgement.gaps)
        yield DiagnosisOrder(case, tree, None, tuple(modes), has_gap and can_survey(case), samples=samples)


def _of_findings(job: Job, rounds: Sequence[Round], judgement: Judgement) -> list[DiagnosisOrder]:
    """One order for each case that a pair newly fails. Those that fail at a new line come first."""
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in _newly_measured(job, rounds, judgement):
        change = CellKey.parse(finding.cell).case, finding.base_tree or "", finding.head_tree
        groups.setdefault(change, []).append(finding)
    orders: dict[object, list[DiagnosisOrder]] = {}
    for (key, base, head), findings in groups.items():
        case = job.comparison.every_case[key]
        order = _order(case, base, head, findings, rounds)
        if can_survey(case) and (order.obstacles_in or order.explains_gap or order.slower_compile_in):
            places = frozenset(each.fault.place for each in findings if each.fault and each.fault.place)
            orders.setdefault((head, places or key), []).append(order)
    return list(filter(None, chain(*zip_longest(*orders.values()))))[:_MOST_UNASKED]


def _order(case: Case, base: str, head: str, findings: Sequence[Finding], rounds: Sequence[Round]) -> DiagnosisOrder:
    samples = _samples(rounds, case, head)
    failing = {
        each.mode
        for each in findings
        if each.metric in OBSTACLE_METRICS
        and each.mode
        and (each.metric != "status" or _has_obstacle(samples.get(each.mode)))
    }
    slower = {each.mode for each in findings if each.metric == "latency"}
    is_gap = any(each.metric == "gap" for each in findings) or (slower == {"unbacked"} and case.has_gap)
    return DiagnosisOrder(
        case=case,
        tree=head,
        base=base,
        obstacles_in=tuple(mode for mode in MARKED_MODES if mode in failing),
        explains_gap=is_gap and "unbacked" not in failing,
        slower_compile_in=next((each.mode for each in findings if each.metric == "compile_time"), None),
        flips=_UNASKED_FLIPS,
        samples=samples,
        base_samples=_samples(rounds, case, base),
    )


def _has_obstacle(sample: Sample | None) -> bool:
    return bool(sample and sample.obstacle)


def _samples(rounds: Sequence[Round], case: Case, tree: str) -> dict[Mode, Sample]:
    """Each mode's first sample with a fault, or else its first, which is the one that was proved in full."""
    own = [sample for taken in rounds if taken.case == case.key for sample in taken.samples if sample.tree == tree]
    return {sample.mode: sample for sample in (*reversed(own), *reversed(list(filter(fault_of, own))))}
