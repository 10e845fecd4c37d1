"""Sums up which cells were timed and why, and the device time that was spent and saved."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from drperf.bot.model.report import PullReport
from drperf.bot.plan.evidence import Coverage, coverage_of
from drperf.perf.model.findings import Finding
from drperf.perf.model.results import Results


@dataclass(frozen=True)
class DeviceTime:
    """`saved_s` is an estimate. `reasons` has the timed cells' findings by why they were timed."""

    coverage: Coverage
    unfinished: int
    spent_s: float
    saved_s: float
    reasons: dict[str, list[Finding]]


def device_time_of(report: PullReport | Results) -> DeviceTime:
    if isinstance(report, Results):
        return _device_time(report.findings, sum(taken.seconds for taken in report.rounds))
    deciding = (section.ran for section in report.sections if not section.advisory)
    return _device_time(report.findings, sum(ran.seconds for ran in deciding if ran))


def _device_time(findings: Iterable[Finding], spent_s: float) -> DeviceTime:
    own = [finding for finding in findings if finding.from_tree is None]
    reasons = defaultdict(list)
    for finding in own:
        if finding.why_timed:
            reasons[finding.why_timed].append(finding)
    coverage = coverage_of(own)
    cells = {(finding.pair, finding.cell) for finding in own if finding.why_timed}
    blocked = {(finding.pair, finding.cell) for finding in own if finding.verdict == "real"}
    unsettled = {(finding.pair, finding.cell) for finding in own if finding.verdict in ("pending", "no_result")}
    return DeviceTime(
        coverage, len(cells & unsettled - blocked), spent_s, sum(finding.saved_s for finding in own), dict(reasons)
    )
