"""The jobs that the bot wants run, and its attempts at them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from pydantic import JsonValue

from drperf.bot.model.config import RunnerClass
from drperf.perf.model.job import Job

Handle = dict[str, JsonValue]
"""Whatever a runner must remember of a job, such as its shards. The bot stores it between calls."""

JobState = Literal["queued", "starting", "running", "done", "failed", "cancelled"]
OPEN: tuple[JobState, ...] = ("queued", "starting", "running")
TRUNK = 0
"""Stands for trunk among the numbers of the PRs that need some work."""


class JobPriority(IntEnum):
    COMMAND = 0
    AUTOMATIC = 1
    TRUNK = 2
    CATCH_UP = 3
    """For a PR that was woken with many others, as by a new policy, and not by anything that its author did."""


@dataclass(frozen=True)
class Attempt:
    id: int
    work: str
    ticket: str
    runner: RunnerClass
    priority: JobPriority
    state: JobState
    handle: Handle
    received: int
    url: str | None
    reason: str
    due: float
    """When it may start, or is polled next."""
    held_until: float
    """After an error, or at GitHub's limit, it is not even cancelled before this."""
    errors: int
    """Since its last good poll."""
    started_at: float | None
    heard_at: float | None
    """When a webhook last said that a run of it had ended."""
    pulls: tuple[int, ...] = ()
    """Those that it was last planned for."""


MAX_FAILURES = 3
# A job can end settled and still leave the bot wanting more, as when a shard judged without the others' cells.
MAX_ATTEMPTS = 6


@dataclass(frozen=True)
class JobRequest:
    key: str
    runner: RunnerClass
    job: Job
    priority: JobPriority
    numbers: frozenset[int]
    """The PRs that it is for."""
    wanted: bool
    """If not, an attempt that is under way may finish, and no other starts."""
    not_before: float = 0


def given_up(attempts: Sequence[Attempt]) -> str | None:
    """Why no more attempts are made, once that is so."""
    failures = [attempt for attempt in attempts if attempt.state == "failed"]
    if any(attempt.state in OPEN for attempt in attempts):
        return None
    if len(failures) >= MAX_FAILURES:
        return f"{failures[-1].reason} (tried {len(failures)} times)"
    return f"{len(attempts)} jobs did not settle it" if len(attempts) >= MAX_ATTEMPTS else None
