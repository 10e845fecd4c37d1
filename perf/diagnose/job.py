"""Chooses what a job diagnoses once its rounds are taken, and does it."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from drperf.perf.diagnose.case import DiagnosisOrder, can_survey, diagnose
from drperf.perf.diagnose.inspector import Inspector
from drperf.perf.diagnose.verifier import fault_of
from drperf.perf.judge.explain import OBSTACLE_METRICS
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.case import Case, CellKey, Mode
from drperf.perf.model.diagnosis import Diagnosis, Obstacle
from drperf.perf.model.evidence import Round, Sample
from drperf.perf.model.findings import Finding, Judgement
from drperf.perf.model.job import Job

_DYNAMIC: tuple[Mode, ...] = ("unbacked", "backed")
# What nobody asked for is kept small: a few cases, and as long as the rounds took, or this long.
_MOST_UNASKED = 3
_LEAST_UNASKED_S = 300
_UNASKED_FLIPS = 4


def diagnose_job(
    job: Job,
    rounds: Sequence[Round],
    judgement: Judgement,
    runner: RoundRunner,
    spent_s: float,
    say: Callable[[str], None],
    on_listed: Callable[[Case, Sequence[Obstacle]], None] = lambda *_: None,
) -> Iterator[Diagnosis]:
    """Yield a diagnosis of every case if the job explains, and else of the cases that a change newly fails."""
    left = job.budget - spent_s
    deadline = time.monotonic() + (left if job.explains else min(left, max(_LEAST_UNASKED_S, spent_s)))
    orders = _asked(job, rounds, judgement) if job.explains else _of_findings(job, rounds, judgement)
    for order in orders:
        if job.explains or time.monotonic() < deadline:
            inspector_of = partial(Inspector, runner, order.case, deadline=deadline, say=say)
            yield diagnose(order, inspector_of, partial(on_listed, order.case))


def _asked(job: Job, rounds: Sequence[Round], judgement: Judgement) -> Iterator[DiagnosisOrder]:
    tree = job.comparison.trees[0].tree
    for case in job.comparison.cases:
        samples = _samples(rounds, case, tree)
        modes = [mode for mode in _DYNAMIC if mode in case.running_modes and can_survey(case)]
        backed = samples.get("backed")
        # An unbacked survey meets all that a backed one would, unless the two take different paths.
        if len(modes) > 1 and backed and not (fault_of(backed) or backed.limits):
            modes.remove("backed")
        has_gap = any(gap.case == case.name and gap.explanation and gap.change > 0 for gap in judgement.gaps)
        yield DiagnosisOrder(case, tree, None, tuple(modes), has_gap and can_survey(case), samples=samples)


def _of_findings(job: Job, rounds: Sequence[Round], judgement: Judgement) -> list[DiagnosisOrder]:
    """One order for each case that a pair newly fails. Cases that fail at one line are explained by the first."""
    earlier = {taken.id for taken in job.rounds}
    measured = {taken.case for taken in rounds if taken.id not in earlier}
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in judgement.findings:
        key = CellKey.parse(finding.cell).case
        if finding.verdict == "real" and finding.base_tree and key in measured:
            groups.setdefault((key, finding.base_tree, finding.head_tree), []).append(finding)
    orders: dict[object, DiagnosisOrder] = {}
    for (key, base, head), findings in groups.items():
        case = job.comparison.every_case[key]
        order = _order(case, base, head, findings, rounds)
        if can_survey(case) and (order.obstacles_in or order.explains_gap or order.slower_compile_in):
            places = frozenset(each.fault.place for each in findings if each.fault and each.fault.place)
            orders.setdefault((head, places or key), order)
    return list(orders.values())[:_MOST_UNASKED]


def _order(case: Case, base: str, head: str, findings: Sequence[Finding], rounds: Sequence[Round]) -> DiagnosisOrder:
    samples = _samples(rounds, case, head)
    failing = {
        each.mode
        for each in findings
        if each.metric in OBSTACLE_METRICS and each.mode and (each.metric != "status" or samples[each.mode].obstacle)
    }
    slower = {each.mode for each in findings if each.metric == "latency"}
    is_gap = any(each.metric == "gap" for each in findings) or (slower == {"unbacked"} and case.has_gap)
    return DiagnosisOrder(
        case=case,
        tree=head,
        base=base,
        obstacles_in=tuple(mode for mode in _DYNAMIC if mode in failing),
        explains_gap=is_gap and not failing,
        slower_compile_in=next((each.mode for each in findings if each.metric == "compile_time"), None),
        flips=_UNASKED_FLIPS,
        samples=samples,
        base_samples=_samples(rounds, case, base),
    )


def _samples(rounds: Sequence[Round], case: Case, tree: str) -> dict[Mode, Sample]:
    """Each mode's first sample with a fault, or else its first, which is the one that was proved in full."""
    own = [sample for taken in rounds if taken.case == case.key for sample in taken.samples if sample.tree == tree]
    return {sample.mode: sample for sample in (*reversed(own), *reversed(list(filter(fault_of, own))))}
