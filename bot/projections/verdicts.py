"""Updates a PR's verdict history from a new report. Pure."""

from collections.abc import Sequence

from drperf.bot.model.report import PullReport
from drperf.bot.store.reports import PullVerdict, Resolution
from drperf.perf.model.case import names_case
from drperf.perf.model.findings import Finding, outcome_of

_KEPT_FINDINGS = 50


def revise(latest: PullVerdict | None, report: PullReport, now: float) -> tuple[PullVerdict | None, PullVerdict | None]:
    """Return a replacement for the PR's latest verdict and a new verdict to append. Either may be None.

    Only the PR's own findings count, so a fault in a stack is recorded once. An unmeasured PR gets no verdict.
    """
    own = [finding for finding in report.findings if finding.from_pr is None]
    fresh = _verdict(report, own, now)
    judged = fresh.outcome != "pending" and bool(own) and (fresh.outcome != "pass" or _ran(report))
    if latest is None:
        return None, fresh if judged else None
    unresolved = latest.outcome != "pass" and latest.fate == "standing"
    if latest.trees != fresh.trees:
        return _ended(latest, "pushed") if unresolved else None, fresh if judged else None
    if fresh.outcome == "pass" and unresolved:
        return _ended(latest, _resolution(latest, report, own)), None
    if judged and fresh.outcome != "pass":
        # Keep one verdict per PR version, even if a waiver is withdrawn or a later round finds more.
        again = fresh.model_copy(update={"at": latest.at})
        return again if again != latest else None, None
    return None, None


def _verdict(report: PullReport, own: Sequence[Finding], now: float) -> PullVerdict:
    blocking = sorted((finding for finding in own if finding.blocks), key=lambda finding: finding.verdict != "real")
    return PullVerdict(
        number=report.number,
        trees=f"{report.head.tree} {report.base.tree if report.base else ''}",
        outcome=outcome_of(own),
        at=now,
        policy=report.policy,
        blocking=tuple((finding.cell, finding.metric) for finding in blocking[:_KEPT_FINDINGS]),
        summary=next((f"{f.case} {f.mode or ''}: {f.reason}".lstrip(": ")[:300] for f in blocking), ""),
    )


def _ran(report: PullReport) -> bool:
    return any(section.ran and not section.pair.filtered for section in report.sections)


def _ended(verdict: PullVerdict, resolution: Resolution) -> PullVerdict:
    return verdict.model_copy(update={"fate": resolution})


def _resolution(block: PullVerdict, report: PullReport, own: Sequence[Finding]) -> Resolution:
    now = {finding.verdict for finding in own if (finding.cell, finding.metric) in block.blocking}
    if "waived" in now:
        return "waived"
    if report.policy != block.policy:
        return "policy"
    marked = [entry.case for section in report.sections for entry in section.comparison.quarantine]
    excused = (f.case for f in own if f.has_code("quarantined") and (f.cell, f.metric) in block.blocking)
    return "quarantined" if any(names_case(pattern, case) for case in excused for pattern in marked) else "rerun"
