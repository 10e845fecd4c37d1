"""Groups findings into report entries, so that one fault counts once."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from drperf.bot.plan.evidence import Coverage, coverage_of
from drperf.bot.report.remarks import Remark, remarks_of
from drperf.perf.model.evidence import Fault
from drperf.perf.model.findings import BLOCKING, Explanation, Finding, Verdict
from drperf.perf.model.metrics import METRICS

_VERDICTS: tuple[Verdict, ...] = (
    *("real", "inherited", "no_result", "flaky", "broken_trunk", "unstable", "waived"),
    *("pending", "improved", "new", "removed", "skipped", "unchanged"),
)
_METRIC_ORDER = tuple(METRICS)


@dataclass(frozen=True)
class ReportEntry:
    """One cell's findings that share a verdict, most informative first."""

    findings: tuple[Finding, ...]

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def blocks(self) -> bool:
        return self.lead.verdict in BLOCKING

    @property
    def from_below(self) -> bool:
        return self.lead.from_pr is not None or self.lead.from_tree is not None

    @property
    def timing(self) -> Finding | None:
        """The first finding with a confidence interval, for layouts that show only one."""
        return next((finding for finding in self.findings if finding.interval), None)

    @property
    def faults(self) -> tuple[Fault, ...]:
        """The faults, deduplicated by source location, since one line often causes several findings."""
        first: dict[str, Fault] = {}
        for finding in self.findings:
            if finding.fault:
                first.setdefault(finding.fault.place or finding.fault.message, finding.fault)
        return tuple(first.values())

    @property
    def remarks(self) -> list[Remark]:
        return remarks_of(finding.explanation for finding in self.findings)

    @property
    def unexplained_faults(self) -> tuple[Fault, ...]:
        """The faults at lines that no remark is about."""
        places = {remark.place for remark in self.remarks if remark.place}
        return tuple(fault for fault in self.faults if fault.place not in places)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for finding in self.findings for note in finding.notes))

    @property
    def explanation(self) -> Explanation | None:
        """How the two programs differ."""
        every = (finding.explanation for finding in self.findings if finding.explanation)
        return next((each for each in every if each.changes or each.diff or each.identical or each.operators), None)


@dataclass(frozen=True)
class Tally:
    """The counts shown in a headline. `pending` counts cells."""

    real: int
    inherited: int
    no_result: int
    pending: int
    unrelated: int
    waived: int
    coverage: Coverage


def entries_of(findings: Iterable[Finding]) -> list[ReportEntry]:
    """Group findings into entries, sorted worst first: by verdict, then metric, then size of change."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        source = (finding.from_pr, finding.from_tree) if finding.verdict != "pending" else None
        subject = finding.cell or (finding.case, finding.mode, finding.reason)
        groups.setdefault((subject, finding.verdict, finding.pair, source), []).append(finding)
    return sorted((ReportEntry(tuple(sorted(group, key=_relevance))) for group in groups.values()), key=severity)


def severity(entry: ReportEntry) -> tuple[object, ...]:
    lead = entry.lead
    size = abs(lead.change) if lead.change and math.isfinite(lead.change) else 0
    return _VERDICTS.index(lead.verdict), _METRIC_ORDER.index(lead.metric), -size, lead.case, lead.mode or "", lead.cell


def tally(entries: Sequence[ReportEntry], filtered_cells: int = 0) -> Tally:
    counts = Counter(entry.lead.verdict for entry in entries if entry.lead.verdict != "pending" or entry.lead.case)
    return Tally(
        real=counts["real"],
        inherited=counts["inherited"],
        no_result=counts["no_result"],
        pending=counts["pending"],
        unrelated=counts["flaky"] + counts["broken_trunk"] + counts["unstable"],
        waived=counts["waived"],
        coverage=coverage_of((finding for entry in entries for finding in entry.findings), filtered_cells),
    )


def tally_of_stack(entries: Iterable[ReportEntry], pairs: int) -> Tally:
    """Count a stack's entries, each fault only on the commit that introduced it."""
    return tally([entry for entry in entries if pairs < 2 or not entry.from_below])


def cleared(entries: Sequence[ReportEntry]) -> set[str]:
    """Return the cells whose findings are all `unchanged`."""
    leads = [entry.lead for entry in entries if entry.lead.cell]
    return {lead.cell for lead in leads} - {lead.cell for lead in leads if lead.verdict != "unchanged"}


def worth_listing(entries: Sequence[ReportEntry]) -> list[ReportEntry]:
    """Drop `unchanged` entries of cells that have other verdicts, unless the entry has a fault to show."""
    quiet = cleared(entries)
    return [entry for entry in entries if entry.lead.verdict != "unchanged" or entry.lead.cell in quiet or entry.faults]


def _relevance(finding: Finding) -> tuple[bool, bool, int]:
    return finding.scope != "own", finding.from_scope != "own", _METRIC_ORDER.index(finding.metric)
