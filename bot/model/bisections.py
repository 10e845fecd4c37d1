"""The bisections that the bot has been asked for or has begun by itself, and the commits that they blamed."""

from typing import Literal

from pydantic import Field

from drperf.bot.model.config import RunnerClass
from drperf.perf.model.bisection import Bisection, Hunk
from drperf.perf.model.case import Mode
from drperf.perf.model.job import Job
from drperf.perf.model.metrics import Metric
from drperf.perf.value import Value, digest

MAX_COMMITS = 256
"""A job with more would not fit in a workflow's inputs."""


class Asker(Value):
    """Who commented `@bot bisect`, and on which PR."""

    login: str
    number: int


class BisectOrder(Value):
    """A job to run over a range of `trunk` or the hunks of a `pull`, or to check that trunk has made a `recovery`."""

    name: str
    purpose: Literal["trunk", "pull", "recovery"]
    runner: RunnerClass
    job: Job
    asker: Asker | None = None
    result: Bisection | None = Field(default=None, description="What its last finished attempt returned")


class Blame(Value):
    """A commit of trunk that a bisection of the range from `good` to `bad` found guilty, in one metric of one cell."""

    runner: str = Field(description="The runner class's key")
    cell: str
    commit: str
    parent: str
    title: str
    pull: int | None = Field(description="The PR that landed it")
    case: str
    mode: Mode | None
    metric: Metric
    change: float | None
    interval: tuple[float, float] | None
    hunks: tuple[Hunk, ...]
    good: str
    bad: str
    waived: bool = False
    recovered: str | None = Field(default=None, description="A later commit that is no worse than the parent")

    @property
    def name(self) -> str:
        return digest([self.commit, self.cell, self.metric])
