"""The rule that a pass needs evidence for every cell of trunk's policy."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from drperf.bot.model.report import Section
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.waivers import waive
from drperf.perf.model.case import Case
from drperf.perf.model.findings import Finding, Verdict
from drperf.perf.model.reasons import Reason

Evidence = Literal["measured", "same_program", "broken_trunk", "erratic", "waived", "skipped"]
_EXCUSES: dict[Verdict, Evidence] = {
    "waived": "waived",
    "broken_trunk": "broken_trunk",
    "flaky": "erratic",
    "unstable": "erratic",
}
_NOTHING_COMPARED = ("no_case", "nothing_ran_on_both")


class Coverage(NamedTuple):
    """How many cells were measured, how many were proved the same, and how many pass for another reason."""

    measured: int
    same: int
    excused: int


def evidence_of(findings: Sequence[Finding]) -> Evidence | None:
    """Return what one cell's verdict rests on, from its own findings. None means that there is nothing yet."""
    verdicts = {finding.verdict for finding in findings}
    if "real" in verdicts:
        return "measured"
    if verdicts & {"pending", "no_result"}:
        return None
    if "waived" not in verdicts and any(f.metric == "status" and f.evidence == "same_program" for f in findings):
        return "same_program"
    if excuse := next((evidence for verdict, evidence in _EXCUSES.items() if verdict in verdicts), None):
        return excuse
    for status in (finding for finding in findings if finding.metric == "status"):
        if status.verdict in ("skipped", "new"):
            # With a fault, it is the baseline that does not run the case.
            return "skipped" if status.verdict == "skipped" and not status.fault else "broken_trunk"
    return "measured" if verdicts & {"unchanged", "improved"} else None


def require_evidence(
    sections: Sequence[Section], policy: Sequence[Case], unjudged: Mapping[str, DraftFinding]
) -> list[Section]:
    """Return one PR's sections on one runner class, such that they pass only with evidence for each of its cells.

    This is the one place that makes exceptions to "no result is never a pass". `unjudged` says, by key, why a case
    is in no section. The path filter is the evidence for all cells of a PR that it covers.
    """
    first, findings = sections[0], [finding for section in sections for finding in section.findings]
    runner, pair, cells = first.comparison.runner, first.pair, _own_by_cell(findings)
    missing = []
    for case in () if pair.filtered else policy:
        for mode in case.modes:
            own = cells.get(case.cell(mode, runner), ())
            if not evidence_of(own) and not any(each.verdict in ("pending", "no_result") for each in own):
                why = unjudged.get(case.key) or DraftFinding(mode, "status", "no_result", Reason("no_evidence"))
                draft = waive(DraftFinding(mode, "status", why.verdict, why.reason), case, pair)
                missing.append(draft.finding(case, runner, (pair.base, pair.head), None))
    # The judge saw only one section's cases at a time.
    compared = [s for s in sections if not any(f.has_code(*_NOTHING_COMPARED) for f in s.findings)]
    is_partial = bool(compared or unjudged)
    kept = [
        tuple(f for f in section.findings if not (f.has_code(*_NOTHING_COMPARED) and (is_partial or index)))
        for index, section in enumerate(sections)
    ]
    kept[0] = (*kept[0], *missing)
    return [section.model_copy(update={"findings": own}) for section, own in zip(sections, kept, strict=True)]


def coverage_of(findings: Iterable[Finding], filtered_cells: int = 0) -> Coverage:
    counts = Counter(map(evidence_of, _own_by_cell(findings, by_pair=True).values()))
    measured, same = counts["measured"], counts["same_program"]
    return Coverage(measured, same, counts.total() - measured - same - counts[None] + filtered_cells)


def _own_by_cell(findings: Iterable[Finding], by_pair: bool = False) -> dict[str, list[Finding]]:
    cells = defaultdict(list)
    for finding in _of_policy(findings):
        cells[f"{finding.pair} {finding.cell}" if by_pair else finding.cell].append(finding)
    return cells


def _of_policy(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Yield the findings on the policy's cells, without those that only repeat a lower PR's failure."""
    for finding in findings:
        is_from_below = finding.from_tree is not None and finding.verdict != "waived"
        if finding.cell and not is_from_below and not finding.has_code("added", "removed"):
            yield finding
