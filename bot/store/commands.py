"""Commands, and the run requests, waivers and merges that they create. Unique names make each insert idempotent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from sqlalchemy import Text, case, cast, func, literal, select

from drperf.bot.model.commands import Benchmark, Message, RunRequest
from drperf.bot.store.database import RepositoryQueries, Window
from drperf.bot.store.listing import EVERY_ROW, Expression, ListColumn, ListQuery, as_json, pull_column, time_column
from drperf.bot.store.notes import Notes
from drperf.bot.store.reports import Ending, ending_of_report
from drperf.bot.store.schema import commands, merges, notes, reports, requests, waivers
from drperf.perf.model.comparison import Waiver
from drperf.perf.value import Value

# What became of a waiver, by its PR's latest report. See templates/pages/labels.html for what each means.
WaiverState = Literal["holds", "waiting", "unused", "outgrown", "changed", "pushed", "replaced"]
_STATE_NOTE = "waiver "


@dataclass(frozen=True)
class GrantedWaiver:
    number: int
    name: str
    waiver: Waiver
    at: float
    state: WaiverState | Ending | Literal["withdrawn"] | None
    """None until its PR has been judged with it by a version that notes states."""


class MergeRequest(Value):
    name: str
    number: int
    login: str
    pulls: tuple[int, ...]
    commits: tuple[str, ...]
    workflow: str
    ref: str
    asked_at: float
    dispatched: bool = Field(default=False, description="GitHub has confirmed the dispatch")
    run: int | None = Field(default=None, description="The run that GitHub's reply named")


class Messages(RepositoryQueries):
    def receive(self, message: Message, now: float, *, as_written: bool) -> bool:
        """Store a message and return whether it is new. An edited one needs `as_written`: it is the first text."""
        row = {"state": "new", "login": message.login.lower(), "received_at": now, "content": message.model_dump_json()}
        edited = commands.c.name == message.name, commands.c.state == "edited"
        is_new = self._add(commands, name=message.name, **row)
        return is_new or (as_written and self._update(commands, *edited, **row) > 0)

    def mark_edited(self, name: str, now: float) -> None:
        self._add(commands, name=name, state="edited", login="", received_at=now, content="")

    def body(self, name: str) -> str:
        """Return a stored message's text, or an empty one if it was never received."""
        found = self._values(commands.c.content, commands.c.name == name, commands.c.state != "edited")
        return Message.model_validate_json(found[0]).body if found else ""

    def waiting(self) -> list[Message]:
        messages = (Message.model_validate_json(row.content) for row in self._rows(commands, commands.c.state == "new"))
        return sorted(messages, key=lambda message: (message.written_at, message.comment or 0))

    def advance(self, message: Message, done: int) -> None:
        """Record how many of a message's commands have been executed."""
        content = message.model_copy(update={"done": done}).model_dump_json()
        self._update(commands, commands.c.name == message.name, content=content)

    def finish(self, message: Message, state: Literal["obeyed", "refused", "ignored"]) -> None:
        self._update(commands, commands.c.name == message.name, state=state)

    def answered(self, login: str, since: float) -> int:
        """Count the user's messages since then that were executed or refused."""
        theirs = commands.c.login == login.lower(), commands.c.received_at > since
        return len(self._values(commands.c.id, *theirs, commands.c.state.in_(("obeyed", "refused"))))


class Requests(RepositoryQueries):
    def add(self, number: int, commit: str, request: RunRequest, now: float) -> None:
        benchmark = request.benchmark.model_dump_json() if request.benchmark else None
        row = {"command": request.command, "login": request.login, "made_at": now, "benchmark": benchmark}
        self._add(requests, number=number, commit=commit, **row)

    def count_run(self, number: int, command: str, login: str, now: float) -> None:
        """Count a command among the user's runs, though it asks for nothing on any commit of the PR."""
        self.add(number, "", RunRequest(command, login, Benchmark()), now)

    def on(self, number: int, commit: str) -> list[RunRequest]:
        return [
            RunRequest(row.command, row.login, Benchmark.model_validate_json(row.benchmark) if row.benchmark else None)
            for row in self._rows(requests, requests.c.number == number, requests.c.commit == commit)
        ]

    def runs_by(self, login: str, since: float) -> set[str]:
        """Return the names of the user's commands that started runs since then."""
        theirs = requests.c.login == login, requests.c.made_at > since
        return set(self._values(requests.c.command, *theirs, requests.c.benchmark.is_not(None)))


class Waivers(RepositoryQueries):
    def add(self, number: int, name: str, waiver: Waiver, now: float) -> None:
        self._add(waivers, number=number, name=name, waiver=waiver.model_dump_json(), made_at=now)

    def of(self, number: int) -> dict[str, Waiver]:
        """Return a PR's waivers that are in force, by name, oldest first."""
        rows = self._rows(waivers, waivers.c.number == number, waivers.c.withdrawal.is_(None))
        return {row.name: Waiver.model_validate_json(row.waiver) for row in rows}

    def listing(self, window: Window, asked: ListQuery = EVERY_ROW) -> list[GrantedWaiver]:
        """Return a page of all waivers, by default newest first."""
        waiver = as_json(self._database, waivers.c.waiver)
        name, mode, metric, tree, by, reason = (
            waiver[key].as_string() for key in ("case", "mode", "metric", "head_tree", "by", "reason")
        )
        state = self._state()
        columns = {
            "pr": pull_column(waivers.c.number),
            "state": ListColumn([asked.label(state)]),
            "covers": ListColumn(
                [func.coalesce(name, asked.label(literal("all"))), mode, asked.label(metric), func.substr(tree, 1, 7)]
            ),
            "up-to": ListColumn([], waiver["size"].as_float()),
            "by": ListColumn([by]),
            "why": ListColumn([reason]),
            "when-utc-": time_column(self._database, waivers.c.made_at),
        }
        query = asked.apply(self._select(waivers).add_columns(state.label("state")), columns, waivers.c.id.desc())
        return [
            GrantedWaiver(row.number, row.name, Waiver.model_validate_json(row.waiver), row.made_at, row.state)
            for row in self._window(query, window)
        ]

    def note_states(self, number: int, states: Mapping[str, WaiverState]) -> None:
        """Store the state of each of a PR's waivers, by name, so that lists can filter and sort by it."""
        stored = Notes(self._database, self._repository)
        for name, state in states.items():
            if stored.get(key := f"{_STATE_NOTE}{number} {name}") != state:
                stored.set(key, state)

    def _state(self) -> Expression:
        """Return the SQL for a waiver's state. One that had not lapsed when its PR ended takes the PR's ending."""
        key = literal(_STATE_NOTE) + cast(waivers.c.number, Text) + " " + waivers.c.name
        note = select(notes.c.value).where(notes.c.repository == self._repository, notes.c.name == key)
        pull = self._select(reports, reports.c.number == waivers.c.number).with_only_columns(ending_of_report())
        noted, ending = (query.correlate(waivers).scalar_subquery() for query in (note, pull))
        return case(
            (waivers.c.withdrawal.is_not(None), "withdrawn"),
            (noted.not_in(("holds", "waiting")), noted),
            else_=func.coalesce(ending, noted),
        )

    def withdraw(self, number: int, names: list[str], command: str) -> None:
        self._update(waivers, waivers.c.number == number, waivers.c.name.in_(names), withdrawal=command)


class Merges(RepositoryQueries):
    def add(self, merge: MergeRequest) -> None:
        self._add(merges, name=merge.name, state="open", content=merge.model_dump_json())

    def open(self) -> list[tuple[MergeRequest, float | None]]:
        """Return each open merge with the time of its last dispatch, which may not have reached GitHub."""
        rows = self._rows(merges, merges.c.state == "open")
        return [(MergeRequest.model_validate_json(row.content), row.dispatched_at) for row in rows]

    def mark_dispatching(self, merge: MergeRequest, at: float) -> None:
        self._update(merges, merges.c.name == merge.name, content=merge.model_dump_json(), dispatched_at=at)

    def finish(self, merge: MergeRequest, state: Literal["landed", "failed"]) -> None:
        self._update(merges, merges.c.name == merge.name, state=state)
