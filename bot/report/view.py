"""Selects what a PR's comment and check show, and truncates it to GitHub's size limits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

from jinja2.runtime import Macro

from drperf.bot.model.report import PullReport, Section
from drperf.bot.report.device_time import device_time_of
from drperf.bot.report.entries import ReportEntry, Tally, cleared, entries_of, severity, tally, worth_listing
from drperf.bot.report.gaps import GapRow, GapTable, gap_table
from drperf.bot.report.remarks import explained_cases
from drperf.bot.report.reproduce import reproduce
from drperf.bot.report.templates import render
from drperf.bot.report.traffic import traffic_tables
from drperf.perf.model.findings import Outcome, Verdict


@dataclass(frozen=True)
class Item:
    """A report entry with its section's context. `runner` is set only if there are several runners."""

    entry: ReportEntry
    runner: str | None = None
    reproduce: Callable[[], str | None] | None = None

    @cached_property
    def command(self) -> str | None:
        """The command that reproduces the entry, built lazily since few entries show it."""
        return self.reproduce() if self.reproduce else None


@dataclass(frozen=True)
class Group:
    verdict: Verdict
    items: tuple[Item, ...]
    total: int


@dataclass(frozen=True)
class TruncationLevel:
    """How many blocking entries, how many rows of any other list, and how many explanations are shown."""

    blocking: int
    rows: int
    explained: int


# From least to most truncated. Blocking entries are dropped last.
_TRUNCATION_LEVELS = (
    *(
        TruncationLevel(400, 400, 400),
        TruncationLevel(400, 100, 10),
        TruncationLevel(400, 30, 5),
        TruncationLevel(400, 10, 2),
    ),
    *(TruncationLevel(blocking, 10, 2) for blocking in (200, 150, 110, 80, 60, 45, 30, 20)),
    *(TruncationLevel(12, 5, 1), TruncationLevel(6, 3, 1), TruncationLevel(3, 1, 0), TruncationLevel(1, 0, 0)),
)


class PullView:
    """A PR's report, sorted and counted for the templates."""

    def __init__(self, report: PullReport) -> None:
        self.report = report
        self._rendered: dict[tuple[object, ...], str] = {}
        self.outcome: Outcome = report.outcome
        deciding = [section for section in report.sections if not section.advisory]
        self.several_runners = len({section.comparison.runner for section in deciding}) > 1
        items = [Item(entry) for entry in entries_of(report.general)]
        items += [item for section in deciding for item in self._items(section)]
        self._deciding = sorted(items, key=lambda item: severity(item.entry))
        self.tally: Tally = tally_of(report)
        self.worst = next((item for item in self._deciding if item.entry.blocks), None)
        self.has_fix = any(each.is_good_news for item in items if item.entry.blocks for each in item.entry.remarks)
        self.waits = [item.entry.lead for item in items if _is_wait(item)]
        self.cleared = cleared([item.entry for item in items])
        self.tables: list[tuple[Section, GapTable]] = [
            (section, table)
            for section in deciding
            if (table := gap_table(section.cells, section.gaps, section.pair.base, section.pair.head)).rows
        ]
        self.traffic = [table for section in deciding for table in traffic_tables(section.cells, section.pair.head)]
        self.versus = [change for section in deciding for change in section.versus]
        self.device_time = device_time_of(report)
        self.explained = [(run, explained_cases(run.diagnoses, run.gaps)) for run in report.explained]
        self.informing = [(section, self._items(section)) for section in report.sections if section.advisory]

    def fitted(self, template: str, limit: int) -> str:
        """Render as much as fits in `limit` bytes. Whole items are dropped, so the markup stays well-formed."""
        for level in _TRUNCATION_LEVELS:
            text = render(template, view=self, report=self.report, room=level).strip()
            if len(text.encode()) <= limit:
                return text
        return render("comment/verdict.md", view=self, report=self.report).strip()

    def once(self, macro: Macro, row: Item | GapRow, *flags: bool) -> str:
        """Render a row, cached across truncation levels and between the comment and the check."""
        key = (macro.name, id(row), *flags)
        if key not in self._rendered:
            self._rendered[key] = macro(row, *flags)
        return self._rendered[key]

    def groups(self, level: TruncationLevel, items: list[Item] | None = None) -> list[Group]:
        """Group items by verdict, worst first. Blocking verdicts share one limit, but each keeps an entry."""
        groups, left = [], level.blocking if items is None else level.rows
        listed = [item for item in (self._deciding if items is None else items) if not _is_wait(item)]
        for verdict, same in groupby(listed, key=lambda item: item.entry.lead.verdict):
            found = list(same)
            shown = found[: max(left, 1) if found[0].entry.blocks else level.rows]
            left -= len(shown)
            groups.append(Group(verdict, tuple(shown), len(found)))
        return groups

    def _items(self, section: Section) -> list[Item]:
        runner = section.comparison.runner if self.several_runners else None
        return [
            Item(entry, runner, partial(_command, self.report, section, entry))
            for entry in worth_listing(entries_of(section.findings))
        ]


def tally_of(report: PullReport) -> Tally:
    parts = (report.general, *(section.findings for section in report.sections if not section.advisory))
    return tally([entry for findings in parts for entry in entries_of(findings)], report.filtered_cells)


_latest: list[PullView] = []


def view_of(report: PullReport) -> PullView:
    """Return the report's view, caching the latest so that its comment and check share it."""
    view = next((known for known in _latest if known.report is report), None) or PullView(report)
    _latest[:] = [view]
    return view


def _is_wait(item: Item) -> bool:
    return item.entry.lead.verdict == "pending" and not item.entry.lead.case


def _command(report: PullReport, section: Section, entry: ReportEntry) -> str | None:
    """Reproduce with the faulty PR's commits: under ghstack, a neighbour has the same tree but other ancestry."""
    lower = (tree for row in report.stack if row.number == entry.lead.from_pr for tree in row.commits)
    commits = [tree for tree in (report.merge_base, report.base, report.head, *lower) if tree and tree.commit]
    return reproduce(entry, section.comparison, commits, extra=bool(section.advisory))
