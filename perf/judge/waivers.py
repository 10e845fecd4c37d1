"""Which rulings a maintainer's waivers cover."""

from dataclasses import replace

from drperf.perf.judge.draft import DraftFinding
from drperf.perf.model.case import Case, names_case
from drperf.perf.model.comparison import Pair, Waiver
from drperf.perf.model.findings import BLOCKING


def waive(ruling: DraftFinding, case: Case | None, pair: Pair) -> DraftFinding:
    """A waived ruling keeps what it wants measured: the PRs above need its size to divide it out."""
    if ruling.verdict not in BLOCKING and ruling.verdict != "pending":
        return ruling
    lapsed = None
    for waiver in reversed(pair.waivers):
        whole = waiver.head_tree == pair.head and waiver.case is None
        if whole or (case and _names(waiver, ruling, case)):
            if whole or (case and not _outgrown(waiver, ruling, case)):
                reason = f"{ruling.reason}; waived{_limit(waiver, ruling)}: {waiver.reason}"
                return replace(ruling, verdict="waived", reason=reason, waived_by=waiver.by)
            lapsed = lapsed or waiver
    return replace(ruling, reason=f"{ruling.reason}; it was waived only{_limit(lapsed, ruling)}") if lapsed else ruling


def _names(waiver: Waiver, ruling: DraftFinding, case: Case) -> bool:
    waivable = ruling.verdict == "real" or (ruling.verdict == "no_result" and ruling.signature is not None)
    return (
        waivable
        and ruling.origin is None
        and waiver.case is not None
        and names_case(waiver.case, case.name)
        and waiver.mode in (None, ruling.mode)
        and waiver.metric in (None, ruling.metric)
        and waiver.signature == ruling.signature
    )


def _outgrown(waiver: Waiver, ruling: DraftFinding, case: Case) -> bool:
    if waiver.size is None:
        return False
    if ruling.estimate:
        threshold: float = getattr(case.thresholds, ruling.metric)
        return ruling.estimate.interval[0] > waiver.size + threshold / 2
    slack = case.thresholds.memory if ruling.metric == "memory_growth" else 0
    return isinstance(ruling.new, int | float) and ruling.new > waiver.size * (1 + slack)


def _limit(waiver: Waiver, ruling: DraftFinding) -> str:
    if waiver.size is None:
        return ""
    return f" up to {waiver.size:.1%}" if ruling.estimate else f" up to {waiver.size:g}"
