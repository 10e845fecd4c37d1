"""Judges one case between a PR's base and its head, each metric independently."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.changes import change_finding
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.faults import fault_findings, machine_fault
from drperf.perf.judge.plain_loop import loop_cost_findings
from drperf.perf.judge.same_program import proof_of, same_findings, why_timed
from drperf.perf.judge.sequential import GROSS
from drperf.perf.judge.series import sides
from drperf.perf.judge.warm_start import warm_start_finding
from drperf.perf.judge.workload import input_changes, inputs_signature, may_be_volatile, same_inputs, setup_changes
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import Round, original_of
from drperf.perf.model.metrics import COSTS
from drperf.perf.model.reasons import Reason, quoted

# Enough for crash reruns plus timing rounds. It also stops a cell whose two sides seldom both run.
MAX_ROUNDS_OF_A_CELL = 120
# In a case that is blocked already, only a gross change is still followed, and for no longer than this.
ROUNDS_WHILE_BLOCKED = 3


def own_findings(compared: CaseComparison) -> list[DraftFinding]:
    case = compared.case
    drafts = [DraftFinding(mode, "status", "skipped", quoted(reason)) for mode, reason in case.skipped.items()]
    if compared.base == compared.head:
        same = Reason("same_tree")
        return drafts + [
            DraftFinding(mode, "status", "unchanged", same, evidence="same_program") for mode in case.running_modes
        ]
    for mode in case.running_modes:
        if proof := proof_of(compared, mode):
            drafts += same_findings(compared, mode, proof)
        else:
            status, *rest = _with_notes(compared, mode, [*fault_findings(compared, mode), *_costs(compared, mode)])
            drafts += [replace(status, why_timed=why_timed(compared, mode)), *rest]
    is_gap_timed = case.has_gap and not proof_of(compared, "unbacked")
    if gap := change_finding(compared, "unbacked", "gap") if is_gap_timed else None:
        drafts.append(gap)
    return [unless_stuck(compared, draft) for draft in drafts]


def unless_blocked(drafts: list[DraftFinding]) -> list[DraftFinding]:
    """Stop weighing a case's costs once it is blocked by a fault, or by a slowdown that is far past any noise.

    A waiver, or a rerun that clears the fault, opens them again.
    """
    own = [draft for draft in drafts if draft.verdict == "real" and draft.origin is None]
    cause = next((draft for draft in own if draft.estimate is None or draft.estimate.mean > GROSS), None)
    if cause is None:
        return drafts

    def is_dropped(draft: DraftFinding) -> bool:
        is_cost = draft.metric in (*COSTS, "gap", "stalls") and draft.origin is None
        is_gross = draft.estimate is not None and draft.estimate.mean > GROSS and draft.rounds < ROUNDS_WHILE_BLOCKED
        return is_cost and draft.verdict == "pending" and not is_gross

    return [
        replace(draft.because("blocked_already"), verdict="skipped", wants=frozenset()) if is_dropped(draft) else draft
        for draft in drafts
    ]


def unless_stuck(compared: CaseComparison, draft: DraftFinding) -> DraftFinding:
    """Give up on a draft after repeated machine faults or at the round limit."""
    if not draft.wants:
        return draft
    places = set(map(original_of, draft.wants))
    shared = [taken for taken in compared.rounds if places <= taken.by_place.keys()]
    if draft.needs_cold:
        shared = [taken for taken in shared if taken.cold]
    faults = [next(filter(None, (machine_fault(taken.by_place[p]) for p in places)), None) for taken in shared[-2:]]
    if len(faults) == 2 and faults[0] and faults[1]:
        return draft.given_up(Reason("runner_cannot", message=faults[1].message))
    if len(shared) < MAX_ROUNDS_OF_A_CELL:
        return draft
    if _base_fails_too_often(compared, draft, shared):
        reason = draft.reason.then("base_fails_too_often", count=len(shared))
        return replace(draft, verdict="unstable", reason=reason, wants=frozenset())
    return draft.given_up(Reason("rounds_spent", count=len(shared)))


def _base_fails_too_often(compared: CaseComparison, draft: DraftFinding, shared: Sequence[Round]) -> bool:
    """Whether the base failed in a quarter or more of the rounds, and the rest show no clear regression."""
    if draft.estimate is None or draft.estimate.interval[0] > compared.case.thresholds.of(draft.metric):
        return False
    bases = [place for place in draft.wants if place[0] == compared.base]
    return 4 * sum(any(taken.by_place[place].status != "ok" for place in bases) for taken in shared) >= len(shared)


def _with_notes(compared: CaseComparison, mode: Mode, drafts: list[DraftFinding]) -> list[DraftFinding]:
    """Attach notes on set-up changes to the cell's changed findings, or else to its status finding."""
    both = sides(compared.rounds, (compared.base, mode), (compared.head, mode))
    if not (notes := setup_changes([(old, new) for _, old, new in both])):
        return drafts
    news = [draft for draft in drafts if draft.verdict != "unchanged"] or drafts[:1]
    return [replace(draft, notes=(*draft.notes, *notes)) if draft in news else draft for draft in drafts]


def _costs(compared: CaseComparison, mode: Mode) -> Iterator[DraftFinding]:
    base, head = (compared.base, mode), (compared.head, mode)
    ran = [(r, old, new) for r, old, new in sides(compared.rounds, base, head) if old.status == new.status == "ok"]
    metric = compared.chief_metric
    if not ran or metric is None:
        return
    _, old, new = ran[-1]
    if not any(same_inputs(a, b) for _, a, b in ran):
        reason = Reason("inputs_differ", changes=input_changes(old, new))
        shown = (old.inputs, new.inputs) if old.inputs != new.inputs else (None, None)
        found = DraftFinding(mode, metric, "no_result", reason, len(ran), *shown, signature=inputs_signature(old, new))
        is_open = not compared.last and may_be_volatile(compared.rounds, old, new)
        yield replace(found, verdict="pending", wants=compared.places(mode)) if is_open else found
    elif all(a.kind != b.kind for _, a, b in ran):
        read = [r.readings[metric] for r, _, _ in ran if {base, head} <= r.readings[metric].keys()]
        before, after = (
            median([math.exp(logs[place][0]) for logs in read]) if read else None for place in (base, head)
        )
        reason = Reason("other_kind", old=old.shapes, new=new.shapes)
        yield DraftFinding(mode, metric, "skipped", reason, len(ran), before, after, new.unit_of(metric))
    else:
        for cost in compared.case.costs:
            judged = (
                warm_start_finding(compared, mode) if cost == "warm_start" else change_finding(compared, mode, cost)
            )
            yield from filter(None, [judged])
        yield from loop_cost_findings(compared, mode)
