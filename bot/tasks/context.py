"""What a task's handler is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from drperf.bot.clock import Clock
from drperf.bot.github.rate_limiter import RateLimiter
from drperf.bot.github.repository import Repository
from drperf.bot.model.stack import Trunk
from drperf.bot.runners.interface import Runner
from drperf.bot.settings import ServerSettings
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.stacks.resolver import StackResolver
from drperf.bot.stacks.trunk import read_trunk
from drperf.bot.store import Store


@dataclass
class TaskContext:
    """Created for each task, so that what it caches from GitHub is newer than the event that caused the task."""

    repository: Repository
    mirror: Mirror
    store: Store
    app: str
    settings: ServerSettings
    clock: Clock
    added_at: float
    """When the App was installed on the repository."""
    serving_since: float
    """When this server first worked on the repository. Webhooks from before then may have been missed."""
    runner: Callable[[str], Runner]
    """Returns the runner of a kind."""
    trusts: Callable[[str], bool]
    """Whether a user has write access. Unlike the check on commands, it is cached for a few minutes."""

    @property
    def rate_limiter(self) -> RateLimiter:
        return self.repository.api.rate_limiter

    @cached_property
    def trunk(self) -> Trunk | None:
        return read_trunk(self.mirror, self.repository.info.default_branch, self.repository.tip)

    @cached_property
    def resolver(self) -> StackResolver:
        branch = self.trunk.branch if self.trunk else self.repository.info.default_branch
        return StackResolver(self.repository, self.mirror, branch)
