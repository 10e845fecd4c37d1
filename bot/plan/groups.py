"""Plans a merge queue's groups. They are measured only where their PRs' own results cannot answer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from drperf.bot.model.jobs import GROUP_JOB, JobRequest, given_up, next_retry
from drperf.bot.model.report import PullReport
from drperf.bot.plan.evidence import require_evidence
from drperf.bot.plan.jobs import content_of, job_for
from drperf.bot.plan.sections import judge_sections
from drperf.bot.plan.snapshot import RunnerSnapshot, StackSnapshot
from drperf.perf.model.case import CellKey
from drperf.perf.model.findings import Finding
from drperf.perf.model.metrics import COSTS, Thresholds

# Each change is only an estimate, so a sum counts from this share of the threshold.
_NEAR = 0.8


class GroupPlan(NamedTuple):
    """`findings` has, by the number of its last PR, each group that needs a measurement of its own."""

    jobs: tuple[JobRequest, ...]
    findings: Mapping[int, Sequence[Finding]]


def plan_groups(snapshot: StackSnapshot, reports: Sequence[PullReport]) -> GroupPlan:
    """Judge a queue as a stack, each of whose heads is a group. `reports` are its PRs' own, in the queue's order."""
    jobs, findings = [], defaultdict[int, list[Finding]](list)
    for on in snapshot.required:
        suspects = {report.number: _suspects(snapshot, reports[: at + 1], on) for at, report in enumerate(reports)}
        shown = {number for number, cases in suspects.items() if cases}
        if not shown:
            continue
        last = max(at for at, member in enumerate(snapshot.stack.members) if member.number in shown)
        only = frozenset().union(*suspects.values())
        comparison = replace(snapshot, only=only).comparison(snapshot.stack.members[: last + 1], on)
        key = GROUP_JOB.key(content_of(comparison))
        attempts = snapshot.attempts.get(key, ())
        ended = given_up(attempts, snapshot.now)
        judged = judge_sections(comparison, on, shown, ended)
        job = job_for(comparison, snapshot.config, on.runner, on.device)
        retry_at = next_retry(attempts) if ended else None
        jobs.append(JobRequest(key, on.runner, job, GROUP_JOB.priority, wanted=judged.wants_rounds, retry_at=retry_at))
        for section in judged.sections:
            findings[section.pair.pr or 0] += require_evidence([section], comparison.cases, {})[0].findings
    return GroupPlan(tuple(jobs), findings)


def _suspects(snapshot: StackSnapshot, reports: Sequence[PullReport], on: RunnerSnapshot) -> set[str]:
    """Return the keys of the cases for which these PRs' own results do not say what they do together."""
    numbers = {report.number for report in reports}
    if any(member.entry.landed for member in snapshot.stack.members if member.number in numbers):
        return {case.key for case in snapshot.comparison(snapshot.stack.members, on).cases}
    mended, hidden = set[str](), set[str]()
    for findings in ([f for f in report.findings if f.cell] for report in reports):
        hidden |= {f.cell for f in findings if f.cell in mended and f.verdict in ("broken_trunk", "improved", "new")}
        hidden |= {f.cell for f in findings if f.cell in mended and f.verdict == "skipped" and f.fault}
        mended |= {f.cell for f in findings if f.verdict in ("improved", "new") and not f.interval}
    return _adding_up(reports, on) | {CellKey.parse(cell).case for cell in hidden}


def _adding_up(reports: Iterable[PullReport], on: RunnerSnapshot) -> set[str]:
    """Return the keys of the cases in which the PRs' cleared changes may sum to a threshold."""
    steps, thresholds = defaultdict[tuple[str, str], list[Finding]](list), dict[str, Thresholds]()
    for section in (s for r in reports for s in r.sections if not s.advisory and s.comparison.runner == on.key):
        thresholds |= {case.key: case.thresholds for case in section.comparison.cases}
        for finding in section.findings:
            if finding.scope == "own" and finding.verdict in ("unchanged", "improved") and finding.interval:
                steps[finding.cell, finding.metric].append(finding)
    return {
        key
        for (cell, metric), findings in steps.items()
        if len(findings) > 1 and _may_reach(findings, thresholds[key := CellKey.parse(cell).case].of(metric))
    }


def _may_reach(findings: Sequence[Finding], threshold: float) -> bool:
    total = math.expm1(sum(math.log1p(finding.change or 0) for finding in findings))
    cost, old = COSTS.get(findings[0].metric), findings[0].old
    least = cost.least_change / old if cost and isinstance(old, float) and old else 0
    return total >= _NEAR * max(threshold, least)
