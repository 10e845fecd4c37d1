"""Judges a cell's graph breaks."""

from collections.abc import Sequence
from dataclasses import replace

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.repeats import Signatures, weigh, worst
from drperf.perf.judge.signature import GRAPH_BREAK
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import Sample
from drperf.perf.model.findings import Verdict
from drperf.perf.model.reasons import Reason, in_rounds


def breaks_finding(compared: CaseComparison, mode: Mode, ran: Sequence[tuple[Sample, Sample]]) -> DraftFinding | None:
    """Compare graph break counts. Each head count above the base's minimum is tested like a failure."""
    counted = [(old, new) for old, new in ran if old.graph_breaks is not None and new.graph_breaks is not None]
    if not counted:
        return None
    base, head = [old.graph_breaks or 0 for old, _ in counted], [new.graph_breaks or 0 for _, new in counted]
    changed = Reason("breaks_changed", old=max(base), new=max(head))
    reason, rounds = changed if base != head else Reason("breaks_same", count=head[0]), in_rounds(len(counted))
    levels = sorted({count for count in head if count > min(base)})
    if not levels:
        verdict: Verdict = "improved" if max(head) < min(base) else "unchanged"
        return DraftFinding(mode, "graph_breaks", verdict, reason, len(counted), max(base), max(head))

    history = compared.history(mode)
    weighed = worst(weigh(_reaching(level, base), _reaching(level, head), history) for level in levels)
    if min(head) > max(base):
        old, reason = max(base), reason.then("breaks_confirmed", rounds=rounds)
    else:
        old = min(base)
        reason = Reason("breaks_vary", head=_span(head), base=_span(base), rounds=rounds)
    fault = counted[head.index(max(head))][1].break_fault
    draft = DraftFinding(mode, "graph_breaks", weighed.verdict, reason, len(counted), old, max(head), fault=fault)
    quarantine = compared.quarantine(mode, "graph_breaks")
    is_excused = compared.policy_quarantine(mode, "graph_breaks") and min(head) <= 2 * max(base) + 2
    if quarantine and (is_excused or weighed.verdict == "flaky"):
        return draft.quarantined(quarantine)
    return replace(draft, wants=compared.places(mode)) if weighed.is_open else draft


def _reaching(level: int, counts: Sequence[int]) -> Signatures:
    return [GRAPH_BREAK if count >= level else None for count in counts]


def _span(counts: Sequence[int]) -> str:
    return f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])
