"""The jobs that the bot wants run, and its attempts at them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from pydantic import JsonValue

from drperf.bot.clock import retry_delay
from drperf.bot.model.config import RunnerClass
from drperf.bot.model.tasks import TaskKind
from drperf.perf.model.job import Job
from drperf.perf.model.reasons import Reason

Handle = dict[str, JsonValue]
"""Whatever a runner must remember of a job, such as its shards. The bot stores it between calls."""

JobState = Literal["queued", "starting", "running", "done", "failed", "cancelled"]
OPEN: tuple[JobState, ...] = ("queued", "starting", "running")
MAX_FAILURES = 3
# A job can end settled and still leave the bot wanting more, as when a shard judged without the others' cells.
MAX_ATTEMPTS = 6
# Where the runner answers but cannot measure, as with a full disk. With the backoff, this lasts two weeks.
MAX_UNABLE = 20
# The backoff after a job is given up on.
FIRST_RETRY, LONGEST_RETRY = 1800, 86_400


class JobPriority(IntEnum):
    """The order in which queued jobs start. From BACKGROUND on, a job can be preempted."""

    COMMAND = 0
    AUTOMATIC = 1
    BACKGROUND = 2
    CATCH_UP = 3
    """For a PR that was queued with many others, as by a new policy, and not by anything that its author did."""
    BISECT = 4
    """For a bisection that nobody asked for."""


@dataclass(frozen=True)
class JobKind:
    """One reason to measure, with all that the scheduler and the store do differently for it."""

    name: str
    priority: JobPriority
    task: TaskKind = "pull"
    """Runs when such a job ends."""
    owner: int = 0
    """Stands in for a PR's number where `task` is not "pull". Each such kind has its own, 0 or less."""
    feeds_history: bool = False
    """Its rounds are trunk's history, so it starts from no stored rounds."""
    is_retried: bool = False
    """After an outage it is tried again with backoff, and `@bot benchmark` gives it all its tries again."""
    is_evidence: bool = True
    """Verdicts use its rounds. If not, they are found only by its key, and it starts from those that it is given."""

    def key(self, content: str) -> str:
        """Return the key of the job that measures `content`. The kind is stored as the key's first word."""
        return f"{self.name}-{content}"


AUTOMATIC_JOB = JobKind("auto", JobPriority.AUTOMATIC, is_retried=True)
TIP_JOB = JobKind("tip", JobPriority.AUTOMATIC, is_retried=True)
GROUP_JOB = JobKind("group", JobPriority.AUTOMATIC, task="queue", owner=-1, is_retried=True)
COMMAND_JOB = JobKind("asked", JobPriority.COMMAND)
EXPLAIN_JOB = JobKind("explain", JobPriority.COMMAND, is_evidence=False)
TRUNK_JOB = JobKind("trunk", JobPriority.BACKGROUND, task="trunk", feeds_history=True)
BISECT_JOB = JobKind("bisect", JobPriority.BISECT, task="bisect", owner=-2, is_retried=True, is_evidence=False)
JOB_KINDS = {
    kind.name: kind for kind in (AUTOMATIC_JOB, TIP_JOB, GROUP_JOB, COMMAND_JOB, EXPLAIN_JOB, TRUNK_JOB, BISECT_JOB)
}


def kind_of(key: str) -> JobKind:
    """Return the kind that made this key."""
    return JOB_KINDS[key.partition("-")[0]]


@dataclass(frozen=True)
class Attempt:
    """One try at the job whose key is `work`. A runner knows it by its `ticket`."""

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
    """The PRs that it was last planned for."""
    ended_at: float = 0

    @property
    def kind(self) -> JobKind:
        return kind_of(self.work)

    @property
    def awaits(self) -> str:
        """The wheel that a queued attempt waits for, in words. Empty if it waits only for its turn."""
        return self.reason if self.state == "queued" else ""


@dataclass(frozen=True)
class JobRequest:
    """A job that should be run. Equal keys measure the same, whichever PRs ask for them."""

    key: str
    runner: RunnerClass
    job: Job
    priority: JobPriority
    numbers: frozenset[int] = frozenset()
    """The PRs that it is for."""
    wanted: bool = True
    """If not, an attempt that is under way may finish, and no other starts."""
    not_before: float = 0
    retry_at: float | None = None
    """When to plan again, since it has failed for now and will then be tried once more."""
    is_retry: bool = False
    """That time has come, so it starts however many attempts it has had."""


def given_up(attempts: Sequence[Attempt], now: float) -> str | None:
    """Return why a job with these attempts is not tried again now, or None if it may be."""
    failures = [attempt for attempt in attempts if attempt.state == "failed"]
    if any(attempt.state in OPEN for attempt in attempts):
        return None
    if len(failures) >= MAX_FAILURES and attempts[-1].state == "failed":
        is_due = (retry_at := next_retry(attempts)) is not None and retry_at <= now
        return None if is_due else str(Reason("retries_spent", failure=failures[-1].reason, count=len(failures)))
    return str(Reason("jobs_spent", count=len(attempts))) if _is_spent(attempts) else None


def next_retry(attempts: Sequence[Attempt], was_unable: bool = False) -> float | None:
    """Return when to try a failed job again, or None for never. `was_unable` counts a finished one as failed too."""
    last = attempts[-1] if attempts else None
    if not (last and last.kind.is_retried) or last.state in OPEN:
        return None
    if last.state == "failed":
        doublings, is_over = len(attempts) - MAX_FAILURES, _is_spent(attempts)
    else:
        doublings, is_over = len(attempts) - 1, not was_unable or len(attempts) >= MAX_UNABLE
    return None if is_over else last.ended_at + retry_delay(max(doublings, 0), FIRST_RETRY, LONGEST_RETRY)


def _is_spent(attempts: Sequence[Attempt]) -> bool:
    """Return whether it has had its share of the machines. An attempt that died with no result used none."""
    return sum(attempt.state != "failed" or attempt.received > 0 for attempt in attempts) >= MAX_ATTEMPTS
