"""Turns the findings that a check shows into the waivers that would accept them."""

from drperf.bot.model.report import PullReport
from drperf.perf.model.comparison import Waiver
from drperf.perf.model.findings import Finding
from drperf.perf.model.metrics import METRICS
from drperf.perf.value import digest


def waiver_of(finding: Finding, by: str, reason: str) -> Waiver:
    """Return the waiver of one finding at its present size."""
    count = finding.new if isinstance(finding.new, int | float) else None
    return Waiver(
        by=by,
        reason=reason,
        case=finding.case,
        mode=finding.mode,
        metric=finding.metric,
        signature=finding.signature,
        size=count if METRICS[finding.metric].is_count else finding.change,
    )


def is_failure(finding: Finding) -> bool:
    return finding.verdict in ("real", "inherited")


def is_missing(finding: Finding) -> bool:
    return finding.verdict in ("pending", "no_result")


def finding_key(report: PullReport, finding: Finding) -> str:
    """Return a name that a finding keeps while it is about the same trees, whatever its figures.

    All of a case's missing results share one, since those change from pending to `no_result` and back.
    """
    trees = report.head.tree, report.base and report.base.tree
    if is_missing(finding) and not finding.signature:
        return digest([trees, finding.case])[:12]
    what = finding.base_tree, finding.head_tree, finding.cell, finding.metric, finding.signature, finding.from_pr
    return digest([trees, what])[:12]


def waivable_keys(report: PullReport) -> tuple[str, ...]:
    """Return the keys of the findings that keep a PR from passing."""
    return tuple(sorted({finding_key(report, f) for f in report.findings if is_failure(f) or is_missing(f)}))
