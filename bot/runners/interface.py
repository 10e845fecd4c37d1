"""What the bot needs of a runner: start, poll and cancel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from drperf.bot.clock import Clock
from drperf.bot.github.repository import Repository
from drperf.bot.model.config import RunnerClass
from drperf.bot.model.jobs import Handle
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending, Job


class RunnerError(Exception):
    """This attempt cannot succeed. The message is shown on the PR if the retries fail too."""


@dataclass(frozen=True)
class RunnerContext:
    """The repository that a runner works for. `folder` is the runner's own."""

    repository: Repository
    mirror: Mirror
    folder: Path
    clock: Clock


@dataclass(frozen=True)
class Submission:
    """One attempt at a job. A retry is a new ticket whose job holds the rounds taken so far."""

    key: str
    """Unique, and recorded before `start` is called."""
    job: Job
    runner: RunnerClass
    issued_at: float
    unsettled: tuple[str, ...] = ()
    """The keys of the cases that need rounds. No other case needs a shard. Given to `start` only."""
    durations: dict[str, float] = field(default_factory=dict)
    """Seconds that a round took lately, by case key. Given to `start` only."""
    stopping: bool = False
    """`cancel` follows this `poll`, so it starts nothing."""


@dataclass(frozen=True)
class Progress:
    """The job is over once it has an `ending` or a `failure`. With several shards, that is when all are."""

    handle: Handle
    rounds: tuple[Round, ...] = ()
    """What has arrived. Giving a round twice does no harm."""
    url: str | None = None
    ending: Ending | None = None
    failure: str | None = None


class Runner(Protocol):
    """Any error but `RunnerError` leaves the job as it is, and the same call is made again later."""

    poll_interval: float
    embedded: bool
    """Its jobs are processes of the server, and are stopped with it."""

    def start(self, ticket: Submission, again: bool) -> Handle:
        """`again` says that an earlier call was cut short and may have taken effect: look for that first."""

    def poll(self, ticket: Submission, handle: Handle) -> Progress: ...

    def cancel(self, ticket: Submission, handle: Handle) -> None:
        """Stops the job and frees what it holds. It is called after every job, and may get an empty handle."""


RunnerFactory = Callable[[RunnerContext], Runner]
