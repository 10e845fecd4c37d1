"""Quarantine from the config, and from open issues labelled `unstable` and titled `UNSTABLE <case or job>`."""

import re

from pydantic import TypeAdapter

from drperf.bot.model.config import Config
from drperf.bot.tasks.context import TaskContext
from drperf.perf.model.comparison import Quarantine

_ENTRIES = TypeAdapter(tuple[Quarantine, ...])
_TITLE = re.compile(r"\s*UNSTABLE:?\s+`?(.+?)`?\s*", re.IGNORECASE)


def read_unstable_issues(context: TaskContext) -> str:
    """Read the issues from GitHub, and store and return their entries as JSON."""
    issues = sorted(context.repository.open_issues("unstable"), key=lambda issue: issue.number)
    entries = tuple(
        Quarantine(case=title[1], reason=f"issue {issue.number} marks it unstable")
        for issue in issues
        if (title := _TITLE.fullmatch(issue.title))
    )
    note = _ENTRIES.dump_json(entries).decode()
    context.store.notes.set("unstable", note)
    return note


def marked_unstable(context: TaskContext) -> tuple[Quarantine, ...]:
    return _ENTRIES.validate_json(context.store.notes.get("unstable") or read_unstable_issues(context))


def quarantine_of(context: TaskContext, config: Config) -> tuple[Quarantine, ...]:
    return (*config.quarantine_on(context.clock.today()), *marked_unstable(context))
