"""The interface that a runner implements: start, poll and cancel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from drperf.bot.clock import Clock
from drperf.bot.github.repository import Repository
from drperf.bot.model.config import RunnerClass
from drperf.bot.model.jobs import Handle
from drperf.bot.runners.isolation import Exposure
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending, Job


class RunnerError(Exception):
    """This attempt cannot succeed. The message is shown on the PR if the retries fail too."""


@dataclass(frozen=True)
class RunnerContext:
    """What a runner is built with. `folder` is its private working directory."""

    repository: Repository
    mirror: Mirror
    folder: Path
    clock: Clock
    exposure: Exposure | None
    """What jobs on this machine may and may not see. None if the operator has turned isolation off."""


@dataclass(frozen=True)
class Submission:
    """One attempt at a job. A retry is a new submission, whose job holds the rounds taken so far."""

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
    """The job is about to be cancelled, so `poll` must start nothing."""


@dataclass(frozen=True)
class Progress:
    """The result of a poll. `ending` or `failure` is set once every shard of the job has finished."""

    handle: Handle
    rounds: tuple[Round, ...] = ()
    """The rounds received. Duplicates are ignored."""
    url: str | None = None
    ending: Ending | None = None
    failure: str | None = None
    diagnoses: tuple[Diagnosis, ...] = ()
    files: bytes | None = None
    """A zip of the failing cells' files, from a runner that has nowhere else to keep them."""


class Runner(Protocol):
    """Executes jobs. `RunnerError` fails the attempt; after any other exception, the same call is retried later."""

    poll_interval: float
    embedded: bool
    """Whether its jobs are child processes of the server, which stop when it does."""

    def start(self, submission: Submission, again: bool) -> Handle:
        """Start a job. `again` means that an interrupted call may have started it already, so look for it first."""

    def poll(self, submission: Submission, handle: Handle) -> Progress: ...

    def cancel(self, submission: Submission, handle: Handle) -> None:
        """Stop the job and free its resources. Called after every job, possibly with an empty handle."""


RunnerFactory = Callable[[RunnerContext], Runner]
