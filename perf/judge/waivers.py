"""Which findings a maintainer's waivers cover."""

from collections.abc import Iterable
from dataclasses import replace

from drperf.perf.judge.draft import DraftFinding
from drperf.perf.model.case import Case, names_case
from drperf.perf.model.comparison import Pair, Waiver
from drperf.perf.model.findings import BLOCKING, Finding
from drperf.perf.model.metrics import BANDS, Metric
from drperf.perf.model.reasons import Reason


def waive(draft: DraftFinding, case: Case | None, pair: Pair) -> DraftFinding:
    """Apply a PR's waivers. A waived finding still asks for rounds: the PRs above need its size to divide it out."""
    if draft.verdict not in BLOCKING and draft.verdict != "pending":
        return draft
    lapsed = None
    for waiver in reversed(pair.waivers):
        is_whole = waiver.head_tree == pair.head and waiver.case is None
        if is_whole and (waiver.seen is None or _was_missing(waiver, draft, case)):
            return _waived(draft, waiver, waiver)
        for part in (waiver.seen or ()) if is_whole else (waiver,):
            if _names(part, draft, case, is_whole):
                if not (case and _outgrown(part, draft, case)):
                    return _waived(draft, waiver, part)
                lapsed = lapsed or part
    return draft.because("waiver_outgrown", limit=_limit(lapsed, draft)) if lapsed else draft


def is_waived(finding: Finding, case: Case, waivers: Iterable[Waiver]) -> bool:
    """Return whether a PR's waivers cover what the commit that landed it was found to do on trunk.

    A wider gap and a slower unbacked mode are one regression, which may show as either.
    """
    latencies = ("latency", "gap", *BANDS)
    alike = latencies if finding.metric in latencies else (finding.metric,)
    low = finding.interval[0] if finding.interval else None
    for waiver in waivers:
        if waiver.case is None and waiver.seen is None:
            return True
        for part in waiver.seen or (waiver,):
            is_named = part.case and names_case(part.case, finding.case) and part.mode in (None, finding.mode)
            is_same = part.metric in (None, *alike) and part.signature == finding.signature
            if is_named and is_same and not _exceeds(part, case, finding.metric, low, finding.new):
                return True
    return False


def _waived(draft: DraftFinding, waiver: Waiver, part: Waiver) -> DraftFinding:
    reason = draft.reason.then("waived", limit=_limit(part, draft), why=waiver.reason)
    return replace(draft, verdict="waived", reason=reason, waived_by=waiver.by)


def _was_missing(waiver: Waiver, draft: DraftFinding, case: Case | None) -> bool:
    """Return whether it has no result, and had none when the waiver was given."""
    if draft.verdict not in ("pending", "no_result"):
        return False
    return any(case is None or names_case(name, case.name) for name in waiver.missing)


def _names(waiver: Waiver, draft: DraftFinding, case: Case | None, with_inherited: bool) -> bool:
    waivable = draft.verdict in ("real", "inherited") or (draft.verdict == "no_result" and draft.signature is not None)
    return (
        waivable
        and (with_inherited or draft.origin is None)
        and waiver.case is not None
        and names_case(waiver.case, case.name if case else "")
        and waiver.mode in (None, draft.mode)
        and waiver.metric in (None, draft.metric)
        and waiver.signature == draft.signature
    )


def _outgrown(waiver: Waiver, draft: DraftFinding, case: Case) -> bool:
    return _exceeds(waiver, case, draft.metric, draft.estimate.interval[0] if draft.estimate else None, draft.new)


def _exceeds(waiver: Waiver, case: Case, metric: Metric, low: float | None, new: object) -> bool:
    """Return whether a finding is past a waiver's size. `low` is a ratio's lower bound, and `new` a count."""
    if waiver.size is None:
        return False
    if low is not None:
        threshold = case.thresholds.of(metric)
        return low > waiver.size + threshold / 2
    slack = case.thresholds.memory if metric == "memory_growth" else 0
    return isinstance(new, int | float) and new > waiver.size * (1 + slack)


def _limit(waiver: Waiver, draft: DraftFinding) -> Reason | str:
    return "" if waiver.size is None else Reason("up_to_ratio" if draft.estimate else "up_to_count", size=waiver.size)
