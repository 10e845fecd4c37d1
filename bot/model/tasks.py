"""The kinds of task that wait in a repository's queue."""

from typing import Literal

TaskKind = Literal[
    "withdrawals",
    "commands",
    "merges",
    "branch",
    "trunk",
    "run",
    "sweep",
    "pull",
    "verdicts",
    "queue",
    "jobs",
    "comments",
    "later",
    "prune",
]
"""Of the tasks that are due, the earlier kind goes first. `bot.tasks.dispatch` has each kind's handler."""
