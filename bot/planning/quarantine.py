"""Quarantine from the config, and from open issues labelled `unstable` and titled `UNSTABLE <case or job>`."""

import re

from pydantic import TypeAdapter

from drperf.bot.config import Config
from drperf.bot.desk import Desk
from drperf.perf.comparison import Quarantine

_ENTRIES = TypeAdapter(tuple[Quarantine, ...])
_TITLE = re.compile(r"\s*UNSTABLE:?\s+`?(.+?)`?\s*", re.IGNORECASE)


def read_unstable_issues(desk: Desk) -> str:
    issues = sorted(desk.repository.open_issues("unstable"), key=lambda issue: issue.number)
    entries = tuple(
        Quarantine(case=title[1], reason=f"issue {issue.number} marks it unstable")
        for issue in issues
        if (title := _TITLE.fullmatch(issue.title))
    )
    note = _ENTRIES.dump_json(entries).decode()
    desk.records.notes.set("unstable", note)
    return note


def marked_unstable(desk: Desk) -> tuple[Quarantine, ...]:
    return _ENTRIES.validate_json(desk.records.notes.get("unstable") or read_unstable_issues(desk))


def quarantine_of(desk: Desk, config: Config) -> tuple[Quarantine, ...]:
    return (*config.quarantine_on(desk.clock.today()), *marked_unstable(desk))
