"""All that one task has at hand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from drperf.bot.clock import Clock
from drperf.bot.github.allowance import Allowance
from drperf.bot.github.repository import Repository
from drperf.bot.runners.interface import Runner
from drperf.bot.settings import Settings
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.stacks.survey import Survey
from drperf.bot.stacks.trunk import Trunk, read_trunk
from drperf.bot.store import Records


@dataclass
class Desk:
    """Made anew for each task, so that what it reads from GitHub is newer than the news that caused the task."""

    repository: Repository
    mirror: Mirror
    records: Records
    app: str
    settings: Settings
    clock: Clock
    runner: Callable[[str], Runner]
    """By kind."""
    trusts: Callable[[str], bool]
    """Whether an author may write. Unlike a commenter's access, it is remembered for a few minutes."""

    @property
    def allowance(self) -> Allowance:
        return self.repository.api.allowance

    @cached_property
    def trunk(self) -> Trunk | None:
        return read_trunk(self.mirror, self.repository.info.default_branch, self.repository.tip)

    @cached_property
    def survey(self) -> Survey:
        branch = self.trunk.branch if self.trunk else self.repository.info.default_branch
        return Survey(self.repository, self.mirror, branch)
