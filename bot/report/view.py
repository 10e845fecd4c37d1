"""What a PR's comment and check show, and how much of it fits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

from jinja2.runtime import Macro

from drperf.bot.model.report import PullReport, Section
from drperf.bot.report.entries import ReportEntry, Tally, cleared, entries_of, severity, tally, worth_listing
from drperf.bot.report.gaps import GapRow, GapTable, gap_table
from drperf.bot.report.reproduce import reproduce
from drperf.bot.report.templates import render
from drperf.perf.model.findings import Outcome, Verdict


@dataclass(frozen=True)
class Item:
    """An entry, with what only its section knows. `runner` is given where there is more than one."""

    entry: ReportEntry
    runner: str | None = None
    reproduce: Callable[[], str | None] | None = None

    @cached_property
    def command(self) -> str | None:
        """Made only for the few entries that show it."""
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


# From everything down to the verdict alone. What blocks is the last to go.
_ROOMS = (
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
    """A report, sorted and counted."""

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
        self.waits = [item.entry.lead for item in items if _is_wait(item)]
        self.cleared = cleared([item.entry for item in items])
        self.tables: list[tuple[Section, GapTable]] = [
            (section, table)
            for section in deciding
            if (table := gap_table(section.cells, section.gaps, section.pair.base, section.pair.head)).rows
        ]
        self.informing = [(section, self._items(section)) for section in report.sections if section.advisory]

    def fitted(self, template: str, limit: int) -> str:
        """Renders with the most that fits in `limit` bytes. Whole items go, so the markup stays well-formed."""
        for room in _ROOMS:
            text = render(template, view=self, report=self.report, room=room).strip()
            if len(text.encode()) <= limit:
                return text
        return render("comment/verdict.md", view=self, report=self.report).strip()

    def once(self, macro: Macro, row: Item | GapRow, *flags: bool) -> str:
        """A row's text is the same in every room that is tried, and in the comment as in the check."""
        key = (macro.name, id(row), *flags)
        if key not in self._rendered:
            self._rendered[key] = macro(row, *flags)
        return self._rendered[key]

    def groups(self, room: TruncationLevel, items: list[Item] | None = None) -> list[Group]:
        """By verdict, worst first. Blocking verdicts share their room, and each keeps at least one entry."""
        groups, left = [], room.blocking if items is None else room.rows
        listed = [item for item in (self._deciding if items is None else items) if not _is_wait(item)]
        for verdict, same in groupby(listed, key=lambda item: item.entry.lead.verdict):
            found = list(same)
            shown = found[: max(left, 1) if found[0].entry.blocks else room.rows]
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
    """A report's comment and check are rendered one after the other, and share their view."""
    view = next((known for known in _latest if known.report is report), None) or PullView(report)
    _latest[:] = [view]
    return view


def _is_wait(item: Item) -> bool:
    return item.entry.lead.verdict == "pending" and not item.entry.lead.case


def _command(report: PullReport, section: Section, entry: ReportEntry) -> str | None:
    """With the commits of the PR at fault. Under ghstack, a neighbour's commit has the same tree but is no ancestor."""
    lower = (tree for row in report.stack if row.number == entry.lead.from_pr for tree in row.commits)
    commits = [tree for tree in (report.merge_base, report.base, report.head, *lower) if tree and tree.commit]
    return reproduce(entry, section.comparison, commits, extra=bool(section.advisory))
