"""The commands, as values."""

import shlex
from typing import Literal

from drperf.perf.case import Metric, Mode
from drperf.perf.config import Selection
from drperf.perf.value import Value


class Mistake(Exception):
    """A command that cannot be carried out. `reply` picks the wording in templates/replies/refusal.md."""

    def __init__(self, reply: str, /, **values: object) -> None:
        super().__init__(reply)
        self.reply = reply
        self.values = values


class Benchmark(Value):
    verb: Literal["benchmark"] = "benchmark"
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
        return not self.options

    @property
    def options(self) -> str:
        """What sets it apart from the automatic run, as it could be typed."""
        given = {
            "--suite": ",".join(self.suites),
            "--only": ",".join(self.only),
            "-k": self.pattern,
            "--modes": ",".join(self.modes),
            "--backend": self.backend,
            "--runner": self.runner,
            "--against": self.against,
        }
        words = [word for option, value in given.items() if value for word in (option, value)]
        return shlex.join([*words, *["--training"] * self.training])


class Waive(Value):
    """With no `case`, it is `--all`."""

    verb: Literal["waive", "unwaive"]
    case: str | None = None
    mode: Mode | None = None
    metric: Metric | None = None
    reason: str = ""


class Plain(Value):
    verb: Literal["cancel", "merge", "help"]


Command = Benchmark | Waive | Plain
