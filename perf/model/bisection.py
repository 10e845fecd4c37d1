"""What a bisection finds: culprits with their hunks, drifts, and the ranges that it could not decide."""

from collections.abc import Iterable

from pydantic import Field

from drperf.perf.model.case import Mode
from drperf.perf.model.findings import Finding, Outcome
from drperf.perf.model.metrics import Metric
from drperf.perf.value import Value


class Hunk(Value):
    """Adjacent changed lines, or a whole file where it is added, deleted or not text."""

    file: str
    line: int = Field(description="Its first line in the new file. For deleted lines, the one before them.")
    diff: str = ""


class Culprit(Value):
    """A commit that is worse than its parent in one metric of one cell."""

    commit: str | None = Field(description="None for uncommitted changes")
    parent: str | None
    title: str = ""
    case: str
    mode: Mode | None
    metric: Metric
    change: float | None
    interval: tuple[float, float] | None
    hunks: tuple[Hunk, ...] = Field(default=(), description="With only these, the parent has the regression")
    of_hunks: int = Field(default=0, description="How many hunks the whole change has")
    why_no_hunks: str | None = None
    finding: Finding = Field(description="The verdict against the parent, with its explanation")


class CommitRange(Value):
    """A regression after `good` and no later than `bad` that no one commit is blamed for."""

    good: str | None
    bad: str | None
    commits: int
    case: str
    mode: Mode | None
    metric: Metric
    change: float | None = None
    interval: tuple[float, float] | None = None
    reason: str


class Bisection(Value):
    culprits: tuple[Culprit, ...] = ()
    drifts: tuple[CommitRange, ...] = ()
    undecided: tuple[CommitRange, ...] = ()
    is_cut_short: bool = Field(default=False, description="More time would take it further")
    seconds: float = Field(default=0, ge=0, lt=1e7, description="How long a runner spent on it")

    @property
    def outcome(self) -> Outcome:
        return "blocked" if self.culprits else "no_result" if self.drifts or self.undecided else "pass"


def joined(parts: Iterable[Bisection]) -> Bisection | None:
    """Return the bisections of a job's shards as one, or None if there is none."""
    if not (every := list(parts)):
        return None
    return Bisection(
        culprits=tuple(each for part in every for each in part.culprits),
        drifts=tuple(each for part in every for each in part.drifts),
        undecided=tuple(each for part in every for each in part.undecided),
        is_cut_short=any(part.is_cut_short for part in every),
        seconds=sum(part.seconds for part in every),
    )
