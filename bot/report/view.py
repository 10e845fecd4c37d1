"""What a PR's comment and check show, and how much of it fits."""

from dataclasses import dataclass
from itertools import groupby

from bot.report.entries import Entry, Tally, cleared, entries_of, severity, tally, worth_listing
from bot.report.gaps import GapTable, gap_table
from bot.report.pull import PullReport, Section
from bot.report.reproduce import reproduce
from bot.report.templates import render
from perf.comparison import Tree
from perf.findings import Outcome, Verdict


@dataclass(frozen=True)
class Item:
    """An entry, with what only its section knows. `runner` is given where there is more than one."""

    entry: Entry
    command: str | None = None
    runner: str | None = None


@dataclass(frozen=True)
class Group:
    verdict: Verdict
    items: tuple[Item, ...]
    total: int


@dataclass(frozen=True)
class Room:
    """How many blocking entries, how many rows of any other list, and how many explanations are shown."""

    blocking: int
    rows: int
    explained: int


# From everything down to the verdict alone. What blocks is the last to go.
_ROOMS = (
    *(Room(400, 400, 400), Room(400, 100, 10), Room(400, 30, 5), Room(400, 10, 2)),
    *(Room(blocking, 10, 2) for blocking in (200, 150, 110, 80, 60, 45, 30, 20)),
    *(Room(12, 5, 1), Room(6, 3, 1), Room(3, 1, 0), Room(1, 0, 0)),
)


class PullView:
    """A report, sorted and counted."""

    def __init__(self, report: PullReport) -> None:
        self.report = report
        self.outcome: Outcome = report.outcome
        deciding = [section for section in report.sections if not section.informs]
        self.several_runners = len({section.comparison.runner for section in deciding}) > 1
        items = [Item(entry) for entry in entries_of(report.general)]
        items += [item for section in deciding for item in self._items(section)]
        self._deciding = sorted(items, key=lambda item: severity(item.entry))
        self.tally: Tally = tally(item.entry for item in items)
        self.worst = next((item for item in self._deciding if item.entry.blocks), None)
        self.waits = [
            item.entry.lead for item in items if item.entry.lead.verdict == "pending" and not item.entry.lead.case
        ]
        self.cleared = cleared([item.entry for item in items])
        self.tables: list[tuple[Section, GapTable]] = [
            (section, table)
            for section in deciding
            if (table := gap_table(section.cells, section.gaps, section.pair.base, section.pair.head)).rows
        ]
        self.informing = [(section, self._items(section)) for section in report.sections if section.informs]

    def fitted(self, template: str, limit: int) -> str:
        """Renders with the most that fits in `limit` bytes. Whole items go, so the markup stays well-formed."""
        for room in _ROOMS:
            text = render(template, view=self, report=self.report, room=room).strip()
            if len(text.encode()) <= limit:
                return text
        return render("comment/verdict.md", view=self, report=self.report).strip()

    def groups(self, room: Room, items: list[Item] | None = None) -> list[Group]:
        """By verdict, worst first. Blocking verdicts share their room, and each keeps at least one entry."""
        groups, left = [], room.blocking if items is None else room.rows
        listed = [item for item in (self._deciding if items is None else items) if item.entry.lead not in self.waits]
        for verdict, same in groupby(listed, key=lambda item: item.entry.lead.verdict):
            found = list(same)
            shown = found[: max(left, 1) if found[0].entry.blocks else room.rows]
            left -= len(shown)
            groups.append(Group(verdict, tuple(shown), len(found)))
        return groups

    def _items(self, section: Section) -> list[Item]:
        runner = section.comparison.runner if self.several_runners else None
        return [
            Item(entry, reproduce(entry, section.comparison, self._commits(entry), extra=bool(section.informs)), runner)
            for entry in worth_listing(entries_of(section.findings))
        ]

    def _commits(self, entry: Entry) -> list[Tree]:
        """Those of the PR at fault. Under ghstack, a neighbour's commit has the same tree but is no ancestor."""
        report = self.report
        lower = (tree for row in report.stack if row.number == entry.lead.from_pr for tree in row.commits)
        return [tree for tree in (report.merge_base, report.base, report.head, *lower) if tree and tree.commit]
