"""Arranges the results of one pair, or of a single tree, for a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from drperf.bot.report.entries import ReportEntry, entries_of, tally, worth_listing
from drperf.bot.report.gaps import gap_table
from drperf.bot.report.look_alikes import distinctions
from drperf.bot.report.plots import Scale
from drperf.bot.report.reproduce import reproduce
from drperf.bot.report.traffic import traffic_tables
from drperf.perf.model.case import Case, CellKey, Mode
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.findings import Cell, Finding, Gap, Verdict, outcome_of
from drperf.perf.model.metrics import COSTS, Metric, Thresholds
from drperf.perf.value import digest

# A PR's own commits under None, and those of each lower PR under its number.
Commits = Mapping[int | None, Sequence[Tree]]


@dataclass(frozen=True)
class Row:
    """A cell with its worst verdict. `rank` orders the rows, worst first."""

    cell: str
    name: str
    """The name of the case, or of one benchmark of a command."""
    case: Case
    mode: Mode
    rank: int
    lead: Finding
    """The finding that gives the verdict."""
    old: Cell | None
    new: Cell | None
    changes: Mapping[Metric, Finding]

    @property
    def verdict(self) -> Verdict:
        return self.lead.verdict

    @property
    def is_from_below(self) -> bool:
        return self.lead.from_pr is not None or self.lead.from_tree is not None

    @property
    def is_of_stack(self) -> bool:
        """Whether the verdict is on all that the stack adds up to, so that the pair's own change does not show it."""
        return self.lead.scope == "stack" and not self.is_from_below and self.verdict != "unchanged"

    def threshold(self, metric: Metric) -> float | None:
        return self.case.thresholds.of(metric) if metric in (*COSTS, "gap", "stalls") else None


class ResultsTable:
    """A page's results. `commits` override those with the same trees; `extra` marks a run outside the policy."""

    def __init__(
        self,
        comparison: Comparison,
        pair: Pair | None,
        findings: Sequence[Finding],
        cells: Sequence[Cell],
        gaps: Sequence[Gap],
        commits: Commits | None = None,
        extra: bool = False,
    ) -> None:
        self.comparison, self.pair, self._commits, self._extra = comparison, pair, commits or {}, extra
        trees = {tree.tree: tree for tree in (*comparison.trees, *self._commits.get(None, ()))}
        self.head = trees[pair.head] if pair else comparison.trees[0]
        self.base = trees[pair.base] if pair else None
        self.cells = cells
        self.outcome = outcome_of(findings)
        entries = entries_of(findings)
        self.tally = tally(entries)
        news = (
            entry
            for entry in worth_listing(entries)
            if entry.lead.verdict != "unchanged" or entry.faults or entry.notes
        )
        self.groups = [(verdict, list(same)) for verdict, same in groupby(news, key=lambda entry: entry.lead.verdict)]
        self._cases = {case.key: case for case in (pair.removed if pair else ())} | comparison.every_case
        self._distinctions = distinctions(self._cases.values())
        self.rows = self._rows(entries, findings, cells)
        metrics = dict.fromkeys(metric for row in self.rows for metric in row.changes)
        self.scales = {metric: self._scale(metric) for metric in sorted(metrics, key=lambda name: name != "latency")}
        self.gaps = gap_table(cells, gaps, pair.base if pair else "", self.head.tree)
        self.traffic = traffic_tables(cells, self.head.tree)
        ends = [end for gap in gaps for end in gap.interval]
        self.gap_scale = Scale.of_changes(ends, Thresholds().gap)

    def command(self, entry: ReportEntry) -> str | None:
        return reproduce(entry, self.comparison, self._commits.get(entry.lead.from_pr, ()), self._extra)

    def distinction(self, cell: str) -> str:
        """Return what tells a cell's case from another of the same name, or an empty text."""
        return self._distinctions.get(CellKey.parse(cell).case, "")

    def baseline(self, row: Row) -> str | None:
        """Return the tree that a row's rounds are shown against: the one that its verdict was reached against."""
        if row.is_of_stack:
            return row.lead.base_tree
        return self.base.tree if self.base else None

    @staticmethod
    def anchor(cell: str) -> str:
        """Return a URL-safe identifier for a cell."""
        return digest(cell)[:12]

    def _rows(self, entries: Sequence[ReportEntry], findings: Sequence[Finding], cells: Sequence[Cell]) -> list[Row]:
        at = {(cell.cell, cell.tree): cell for cell in cells}
        changes: dict[str, dict[Metric, Finding]] = {}
        for finding in findings:
            if finding.interval and finding.change is not None and finding.scope == "own" and not finding.from_tree:
                changes.setdefault(finding.cell, {})[finding.metric] = finding
        base = self.base.tree if self.base else ""
        rows: dict[str, Row] = {}
        for lead in (entry.lead for entry in entries):
            case = self._cases.get(CellKey.parse(lead.cell).case)
            if case and lead.mode and lead.cell not in rows:
                rows[lead.cell] = Row(
                    cell=lead.cell,
                    name=lead.case,
                    case=case,
                    mode=lead.mode,
                    rank=len(rows),
                    lead=lead,
                    old=at.get((lead.cell, base)),
                    new=at.get((lead.cell, self.head.tree)),
                    changes=changes.get(lead.cell, {}),
                )
        return list(rows.values())

    def _scale(self, metric: Metric) -> Scale:
        rows = [row for row in self.rows if metric in row.changes]
        ends = (end for row in rows for end in row.changes[metric].interval or ())
        return Scale.of_changes(ends, max(row.threshold(metric) or Thresholds().latency for row in rows))
