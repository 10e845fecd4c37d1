"""Grades the judge's findings against what was planted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from drperf.perf.calibrate.calibration import Grade, GradedVerdict, Plant
from drperf.perf.calibrate.plants import slowdown_for
from drperf.perf.calibrate.trials import PlantTrial
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import OBSTACLE_CAUSES
from drperf.perf.model.findings import Finding
from drperf.perf.model.metrics import Metric

# The metrics that must block. Needing an unbacked size's value is an error, where graph breaks are forbidden.
_EXPECTED: dict[Plant, tuple[Metric, ...]] = {
    "slowdown": ("latency",),
    "wrong_output": ("accuracy",),
    "pinned_size": ("shapes", "status"),
}
_UNDECIDED = ("no_result", "pending", "unstable", "flaky")


def answers_of(trial: PlantTrial) -> Iterator[GradedVerdict]:
    """An answer for each cell of the trial, and for each that it left out."""
    by_cell: dict[tuple[str, Mode], list[Finding]] = defaultdict(list)
    for finding in trial.judged().findings:
        if finding.mode:
            by_cell[finding.case, finding.mode].append(finding)
    planted = {case.name: slowdown_for(case) for case in trial.comparison.cases if trial.plant == "slowdown"}
    for (case, mode), findings in by_cell.items():
        grade, lead = _of_nothing(findings) if trial.plant == "nothing" else _of_a_fault(trial.plant, findings)
        yield GradedVerdict(
            case=case,
            mode=mode,
            plant=trial.plant,
            grade=grade,
            metric=lead.metric,
            verdict=lead.verdict,
            reason=lead.fault.worded if lead.fault and grade != "right" else lead.reason,
            skipped_for="skipped" if grade == "skipped" else None,
            rounds=lead.rounds,
            planted=planted.get(case),
            change=lead.change if lead.metric == "latency" else None,
        )
    for (case, mode), why in trial.skipped.items():
        yield GradedVerdict(case=case, mode=mode, plant=trial.plant, grade="skipped", skipped_for=why)


def _of_nothing(findings: Sequence[Finding]) -> tuple[Grade, Finding]:
    """Nothing may block, and nothing may seem faster. A cell that never runs shows nothing about the machine."""
    for finding in findings:
        if finding.verdict == "real" or (finding.metric, finding.verdict) == ("latency", "improved"):
            return "wrong", finding
    for finding in findings:
        if finding.verdict in _UNDECIDED or (finding.metric, finding.verdict) == ("status", "broken_trunk"):
            return "undecided", finding
    lead = next((finding for finding in findings if finding.metric == "latency"), findings[0])
    return "skipped" if all(finding.verdict == "skipped" for finding in findings) else "right", lead


def _of_a_fault(plant: Plant, findings: Sequence[Finding]) -> tuple[Grade, Finding]:
    """The planted metric must block. It is wrong only if that was cleared: any other end decides nothing."""
    own = [finding for metric in _EXPECTED[plant] for finding in findings if finding.metric == metric]
    if blocked := [finding for finding in own if finding.verdict == "real" and not _is_another_error(finding)]:
        return "right", blocked[0]
    unclear = [finding for finding in (*own, *findings) if finding.verdict not in ("unchanged", "improved")]
    if own and own[0].metric == _EXPECTED[plant][0] and not any(finding in unclear for finding in own):
        return "wrong", own[0]
    return "undecided", (unclear or findings)[0]


def _is_another_error(finding: Finding) -> bool:
    """Whether the planted code broke the case in a way that was not meant."""
    return finding.metric == "status" and not (finding.fault and finding.fault.cause in OBSTACLE_CAUSES)
