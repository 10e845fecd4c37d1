"""Judges a cell that was proved to be the same program, and says why any other is timed."""

from collections.abc import Iterator
from dataclasses import replace

from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.changes import change_finding
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.series import sides
from drperf.perf.judge.warm_start import warm_start_finding
from drperf.perf.model.case import Mode
from drperf.perf.model.metrics import Metric
from drperf.perf.model.reasons import WORDING, Reason
from drperf.perf.model.sameness import Sameness


def proof_of(compared: CaseComparison, mode: Mode) -> Sameness | None:
    """Return the proof that the cell is the same, if there is one and it stands."""
    found = compared.sameness(mode)
    return found if found and why_timed(compared, mode) is None else None


def why_timed(compared: CaseComparison, mode: Mode) -> Reason | None:
    """Return why the cell is timed, or None if it is proved the same or no proof has been tried."""
    case, found = compared.case, compared.sameness(mode)
    if case.always_time:
        return Reason("timed_traffic" if case.traffic else "timed_always")
    if case.cell(mode, compared.comparison.runner) in compared.comparison.distrusted:
        return Reason("timed_distrusted")
    if found is None:
        return None
    if found.difference:
        reason = found.difference.reason
        return (
            reason.then("timed_after", path=found.touched) if found.touched and not found.difference.detail else reason
        )
    if mode == "backed" and case.has_gap and not proof_of(compared, "unbacked"):
        return Reason("timed_gap")
    # Measurements overrule a proof.
    ran = [
        sample for _, *both in sides(compared.rounds, (compared.base, mode), (compared.head, mode)) for sample in both
    ]
    if any(sample.status != "ok" or sample.accurate is False for sample in ran):
        return Reason("timed_failed", detail=next((s.fault.message for s in ran if s.fault), "wrong outputs"))
    return Reason("timed_anyway") if any(sample.is_timed for sample in ran) else None


def same_findings(compared: CaseComparison, mode: Mode, proof: Sameness) -> Iterator[DraftFinding]:
    reason = Reason("same_compiled", path=proof.touched) if proof.touched else Reason("same_untouched")

    def same(metric: Metric) -> DraftFinding:
        return DraftFinding(mode, metric, "unchanged", reason, evidence="same_program")

    yield replace(same("status"), saved_s=proof.timing_s)
    if f"shapes_{proof.shapes}" in WORDING:
        flaw = Reason(f"shapes_{proof.shapes}").then("with_message", message=proof.shapes_message[:500])
        yield replace(same("shapes"), verdict="broken_trunk", reason=flaw, old=proof.shapes, new=proof.shapes)
    for metric in compared.case.metrics:
        if metric == "compile_time" and proof.judges_compile_time:
            yield from _compile_time(compared, mode)
        elif metric != "warm_start" or not proof.judges_compile_time:
            yield same(metric)
    if "warm_start" in compared.case.costs and proof.judges_compile_time:
        has_run = sides(compared.rounds, (compared.base, mode), (compared.head, mode))
        if not (has_run or "compile_time" in compared.case.metrics):
            yield DraftFinding(mode, "warm_start", "pending", Reason("no_warm_start"), wants=compared.places(mode))
        yield from filter(None, [warm_start_finding(compared, mode)])
    if mode == "unbacked" and compared.case.has_gap and proof_of(compared, "backed"):
        yield same("gap")


def _compile_time(compared: CaseComparison, mode: Mode) -> Iterator[DraftFinding]:
    if found := change_finding(compared, mode, "compile_time"):
        yield found
    elif not sides(compared.rounds, (compared.base, mode), (compared.head, mode)):
        yield DraftFinding(mode, "compile_time", "pending", Reason("no_cold_compile"), wants=compared.places(mode))
