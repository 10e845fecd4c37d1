"""Each PR's latest report, which is kept after it closes, and the history of the bot's verdicts."""

import hashlib
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, get_args

from sqlalchemy import Select, Text, case, cast, func, literal, select

from drperf.bot.clock import DAY
from drperf.bot.model.report import PullReport
from drperf.bot.store.database import Condition, RepositoryQueries, Window
from drperf.bot.store.listing import EVERY_ROW, Expression, ListColumn, ListQuery, as_json, pull_column, time_column
from drperf.bot.store.notes import Notes
from drperf.bot.store.schema import notes, reports, tallies, verdicts
from drperf.perf.model.findings import Outcome
from drperf.perf.value import Value

PullOrder = Literal["updated", "newest", "oldest"]
Ending = Literal["closed", "merged"]
# The filter for every outcome but a pass.
CANNOT_MERGE = "cannot_merge"
_MERGED = "merged "
Resolution = Literal["standing", "pushed", "closed", "rerun", "waived", "quarantined", "policy"]


@dataclass(frozen=True)
class ListedPull:
    number: int
    title: str
    outcome: Outcome
    headline: str
    open: bool
    updated_at: float
    ending: Ending | None
    """None while it is open."""


class PullVerdict(Value):
    """The verdict on one version of a PR. If it blocked, `fate` says how that was resolved."""

    number: int
    trees: str
    outcome: Outcome
    fate: Resolution = "standing"
    at: float
    policy: str
    blocking: tuple[tuple[str, str], ...] = ()
    """Each finding's cell and metric."""
    summary: str = ""


class Reports(RepositoryQueries):
    def put(self, report: PullReport, title: str, headline: str, now: float) -> None:
        content = report.model_dump_json(exclude_defaults=True).encode()
        digest = hashlib.sha256(content + title.encode()).hexdigest()
        if self._values(reports.c.digest, reports.c.number == report.number, reports.c.open) == [digest]:
            return
        row = {"title": title, "outcome": report.outcome, "headline": headline, "updated_at": now}
        self._put(reports, {"number": report.number}, open=True, digest=digest, content=zlib.compress(content), **row)

    def close(self, number: int, now: float, ending: Ending = "closed") -> None:
        was_open = self._update(reports, reports.c.number == number, reports.c.open, open=False, updated_at=now)
        if was_open and ending == "merged":
            Notes(self._database, self._repository).set(f"{_MERGED}{number}", ending)

    def get(self, number: int) -> tuple[ListedPull, PullReport] | None:
        for row in self._database.read(self._listed(reports.c.number == number).add_columns(reports.c.content)):
            return _listed(row), PullReport.model_validate_json(zlib.decompress(row.content))
        return None

    def among(self, numbers: Collection[int]) -> dict[int, ListedPull]:
        return {row.number: _listed(row) for row in self._database.read(self._listed(reports.c.number.in_(numbers)))}

    def listing(
        self, open: bool, outcome: str | None, words: str, order: PullOrder, window: Window
    ) -> list[ListedPull]:
        """Return a page of PRs. `outcome` is an `Outcome`, `CANNOT_MERGE`, or None for any."""
        where = [reports.c.open == open, *(reports.c.title.icontains(word, autoescape=True) for word in words.split())]
        if outcome:
            where.append(reports.c.outcome != "pass" if outcome == CANNOT_MERGE else reports.c.outcome == outcome)
        by = {"updated": reports.c.updated_at.desc(), "newest": reports.c.number.desc(), "oldest": reports.c.number}
        return [_listed(row) for row in self._window(self._listed(*where).order_by(by[order]), window)]

    def _listed(self, *where: Condition) -> Select[Any]:
        return self._select_without("content", reports, *where).add_columns(ending_of_report().label("ending"))


def ending_of_report() -> Expression:
    """Return the SQL for the `Ending` of the PR in a row of `reports`, which is NULL while it is open."""
    name = literal(_MERGED) + cast(reports.c.number, Text)
    merged = select(notes.c.value).where(notes.c.repository == reports.c.repository, notes.c.name == name)
    return case((~reports.c.open, func.coalesce(merged.correlate(reports).scalar_subquery(), "closed")))


class Verdicts(RepositoryQueries):
    def latest(self, number: int) -> PullVerdict | None:
        query = self._select(verdicts, verdicts.c.number == number).order_by(verdicts.c.id.desc())
        return next((PullVerdict.model_validate_json(row.content) for row in self._window(query, Window(0, 1))), None)

    def add(self, verdict: PullVerdict) -> None:
        with self._database.transaction():
            self._add(verdicts, number=verdict.number, kind=_kind(verdict), content=verdict.model_dump_json())
            self._count(verdict, 1)

    def replace(self, latest: PullVerdict, verdict: PullVerdict) -> None:
        with self._database.transaction():
            last = max(self._values(verdicts.c.id, verdicts.c.number == latest.number))
            self._update(verdicts, verdicts.c.id == last, kind=_kind(verdict), content=verdict.model_dump_json())
            self._count(latest, -1)
            self._count(verdict, 1)

    def listing(
        self, outcome: str, fate: str | None, window: Window, asked: ListQuery = EVERY_ROW
    ) -> list[PullVerdict]:
        """Return a page of verdicts, by default newest first. A `fate` of None matches every resolution."""
        kinds = [f"{outcome} {resolution}" for resolution in ([fate] if fate else get_args(Resolution))]
        if not asked.is_plain:
            return self._search(kinds, window, asked)
        end = window.start + window.size
        rows: list[Any] = []
        for kind in kinds:
            query = self._select(verdicts, verdicts.c.kind == kind).order_by(verdicts.c.id.desc())
            rows += self._window(query, Window(0, end))
        rows.sort(key=lambda row: -row.id)
        return [PullVerdict.model_validate_json(row.content) for row in rows[window.start : end]]

    def _search(self, kinds: list[str], window: Window, asked: ListQuery) -> list[PullVerdict]:
        verdict = as_json(self._database, verdicts.c.content)
        columns = {
            "pr": pull_column(verdicts.c.number),
            "finding": ListColumn([verdict["summary"].as_string()]),
            "what-came-of-it": ListColumn([asked.label(verdict["fate"].as_string())]),
            "when-utc-": time_column(self._database, verdict["at"].as_float()),
        }
        query = asked.apply(self._select(verdicts, verdicts.c.kind.in_(kinds)), columns, verdicts.c.id.desc())
        return [PullVerdict.model_validate_json(row.content) for row in self._window(query, window)]

    def totals(self, since: float) -> dict[tuple[str, str], int]:
        """Count the verdicts by outcome and resolution, over whole days."""
        query = self._select(tallies, tallies.c.day >= int(since // DAY)).group_by(tallies.c.kind)
        rows = self._database.read(query.with_only_columns(tallies.c.kind, func.sum(tallies.c.total).label("total")))
        return {(row.kind.split()[0], row.kind.split()[1]): int(row.total) for row in rows}

    def _count(self, verdict: PullVerdict, by: int) -> None:
        """Adjust the daily tally, so that `totals` reads rows by the day and not by the verdict."""
        day, kind = int(verdict.at // DAY), _kind(verdict)
        if not self._add(tallies, day=day, kind=kind, total=by):
            self._update(tallies, tallies.c.day == day, tallies.c.kind == kind, total=tallies.c.total + by)


def _kind(verdict: PullVerdict) -> str:
    return f"{verdict.outcome} {verdict.fate}"


def _listed(row: Any) -> ListedPull:
    return ListedPull(row.number, row.title, row.outcome, row.headline, row.open, row.updated_at, row.ending)
