"""Collects the lines that rules matched, by the step of the job that printed them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from drperf.bot.triage.rules import LogRule, Rank

MAX_FAILURES = 1000
ERROR_MARK = "##[error]"


@dataclass(frozen=True)
class Hit:
    """A line that a rule matched. `number` is its line number, and `step` counts the failed steps before its own."""

    rule: LogRule
    rank: Rank
    number: int
    line: str
    subject: str
    message: str
    step: int = 0

    @property
    def earliest_first(self) -> bool:
        """Whether the earliest such hit matters most, as with compiler errors. For exceptions, the last one does."""
        return self.rank < Rank.CAUSE or self.rank == Rank.OUTCOME or self.rule.name == "annotation"


class Hits:
    """Hits without duplicates (the last is kept), and at most `MAX_FAILURES` of each rank."""

    def __init__(self) -> None:
        self._by_rank: dict[Rank, dict[tuple[str, str], Hit]] = defaultdict(dict)
        self.overflowed = False
        self.last_cause = 0
        """The number of the last line that was more than vague."""

    def __iter__(self) -> Iterator[Hit]:
        return (hit for same in self._by_rank.values() for hit in same.values())

    @property
    def best(self) -> Rank:
        return min(self._by_rank, default=Rank.OUTCOME)

    def add(self, hit: Hit) -> None:
        same, key = self._by_rank[hit.rank], (hit.subject, hit.message)
        same.pop(key, None)
        same[key] = hit
        if hit.rank < Rank.VAGUE:
            self.last_cause = hit.number
        if len(same) > MAX_FAILURES:
            del same[key if hit.earliest_first else next(iter(same))]
            self.overflowed |= hit.rank != Rank.OUTCOME

    def merge(self, other: "Hits", step: int) -> None:
        self.overflowed |= other.overflowed
        for hit in other:
            self.add(replace(hit, step=step))


class Steps:
    """Groups hits by whether their step failed, from the runner's `##[...]` markers. Echoed scripts are skipped."""

    def __init__(self) -> None:
        self.failed, self.passed, self.current = Hits(), Hits(), Hits()
        self.in_script = self.failing = False
        self.failures = 0
        self.explained = True
        """Whether a cause was found in the first step that failed."""

    def mark(self, line: str) -> None:
        if line.startswith(ERROR_MARK):
            self.failing, self.in_script = True, False
        elif line.startswith("##[endgroup]"):
            self.in_script = False

    def begin(self) -> None:
        self.end()
        self.in_script = True

    def end(self) -> None:
        if self.failing and not self.failures:
            self.explained = self.current.best != Rank.OUTCOME
        (self.failed if self.failing else self.passed).merge(self.current, self.failures)
        self.failures += self.failing
        self.current, self.failing = Hits(), False
