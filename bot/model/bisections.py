"""The bisections that the bot has been asked for or has begun by itself, and the commits that they blamed."""

from typing import Literal

from pydantic import Field

from drperf.bot.model.config import RunnerClass
from drperf.bot.model.jobs import BISECT_JOB
from drperf.perf.model.bisection import Bisection, CommitRange, Hunk
from drperf.perf.model.case import Mode
from drperf.perf.model.comparison import Tree
from drperf.perf.model.job import Job
from drperf.perf.model.metrics import Metric
from drperf.perf.value import Value, digest

MAX_COMMITS = 256
"""A job with more would not fit in a workflow's inputs."""


class TrunkMove(Value):
    """A case, by its key, seems to have got worse or better between two measured commits. `run` measured `new`."""

    case: str
    is_worse: bool
    old: Tree
    new: Tree
    run: int
    is_intermittent: bool = Field(default=False, description="It is a failure that only some of the run's rounds had")
    is_followed_up: bool = False


class Asker(Value):
    """Who commented `@bot bisect`, and on which PR."""

    login: str
    number: int
    options: str = Field(default="", description="Those of the command, as they could be typed")


class UndecidedRange(Value):
    """Commits of trunk that have a regression, for which the order named `order` could blame none of them."""

    order: str
    at: float
    range: CommitRange


class BisectOrder(Value):
    """A job to run. Its `purpose` is one of:

    - `trunk`: a range with a regression that trunk still has. The culprits' authors are told.
    - `range`: any other range. Only the asker is told.
    - `pull`: the hunks of a blocked PR.
    - `recovery`: an ordinary comparison of a later commit with a culprit's parent.
    """

    name: str
    purpose: Literal["trunk", "range", "pull", "recovery"]
    runner: RunnerClass
    job: Job
    made_at: float
    asker: Asker | None = None
    pull_tree: str | None = Field(default=None, description="The head of the asker's PR. A push ends a `pull` order.")
    result: Bisection | None = Field(default=None, description="What an attempt returned, until it is acted on")

    @property
    def key(self) -> str:
        """The key of its job."""
        return BISECT_JOB.key(self.name)

    @property
    def is_exact_revert(self) -> bool:
        """It checks a recovery to the very tree that the culprit's parent had, so it needs no job."""
        return self.purpose == "recovery" and len({each.tree for each in self.job.comparison.trees}) == 1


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
    signature: str | None = None
    good: str
    bad: str
    waived: bool = False
    is_told: bool = Field(default=False, description="Its PR, or else the commit, has a comment about it")
    recovered: str | None = Field(default=None, description="A later commit that is no worse than the parent")

    @property
    def name(self) -> str:
        return digest([self.commit, self.cell, self.metric])
