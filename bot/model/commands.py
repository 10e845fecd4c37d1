"""The commands, as values."""

import shlex
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from drperf.perf.config import Selection
from drperf.perf.model.case import Mode
from drperf.perf.value import Value

Place = Literal["comment", "edit", "review", "description"]
"""Where a command was written. Only a comment's first text is run, since others can edit the rest unseen."""


class CommandError(Exception):
    """A command that cannot be carried out. `reply` picks the wording in templates/replies/refusal.md."""

    def __init__(self, reply: str, /, **values: object) -> None:
        super().__init__(reply)
        self.reply = reply
        self.values = values


class Command(Value):
    """A command as it was read. One that takes arguments has a subclass."""

    verb: str


class Benchmark(Command):
    """A command that starts a run. `added` names cases that only the PR's own config has, which `explain` can run."""

    verb: Literal["benchmark", "explain"] = "benchmark"
    suites: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    pattern: str | None = None
    modes: tuple[Mode, ...] = ()
    backend: str | None = None
    training: bool = False
    runner: str | None = None
    against: str | None = None
    against_commit: str | None = None
    stack: bool = False
    added: tuple[str, ...] = ()

    @property
    def selection(self) -> Selection:
        return Selection(
            suites=self.suites,
            only=self.only,
            pattern=self.pattern,
            modes=self.modes or None,
            backend=self.backend,
            phase="training" if self.training else None,
        )

    @property
    def plain(self) -> bool:
        """It asks for just what the automatic run measures."""
        return self.verb == "benchmark" and not self.options

    @property
    def options(self) -> str:
        """What sets it apart from the automatic run, as it could be typed."""
        given = {
            "--suite": ",".join(self.suites),
            "--only": ",".join((*self.only, *self.added)),
            "-k": self.pattern,
            "--modes": ",".join(self.modes),
            "--backend": self.backend,
            "--runner": self.runner,
            "--against": self.against,
        }
        words = [word for option, value in given.items() if value for word in (option, value)]
        return shlex.join([*words, *["--training"] * self.training])


class Message(Value):
    """A text that may hold commands, or a press of the re-run button."""

    name: str
    number: int
    login: str
    body: str
    comment: int | None = None
    place: Place = "comment"
    source: str | None = Field(default=None, description="For text that can change: the name that its versions share")
    written_at: float = Field(default=0, description="By GitHub's clock")
    commit: str | None = Field(default=None, description="Where the event itself names the commit")
    last_head: int | None = Field(default=None, description="The last of the PR's heads known when its webhook came")
    done: int = Field(default=0, description="How many of its commands have been carried out")


@dataclass(frozen=True)
class RunRequest:
    """A `benchmark` or an `explain` on one commit of a PR, or with None a `cancel`."""

    command: str
    login: str
    benchmark: Benchmark | None
