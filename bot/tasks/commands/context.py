"""What a command's handler is given."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from drperf.bot.model.commands import Message
from drperf.bot.model.github import Pull
from drperf.bot.model.stack import StackEntry, Trunk
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.enqueue import enqueue_reply
from drperf.bot.tasks.find_stacks import find_stacks


@dataclass(frozen=True)
class CommandContext:
    """The command at `index` among those of a message on `pull`."""

    context: TaskContext
    trunk: Trunk
    message: Message
    index: int
    pull: Pull
    is_last_answer: bool = False
    """The writer has no write access, and gets no more answers this hour."""

    @property
    def name(self) -> str:
        """A unique key for the rows that the command adds, which makes adding them idempotent."""
        return f"{self.message.name}-{self.index}"

    @property
    def login(self) -> str:
        return self.message.login

    @property
    def number(self) -> int:
        return self.pull.number

    @cached_property
    def stack(self) -> list[StackEntry]:
        """The open PR's whole stack, bottom first."""
        stacks, _ = find_stacks(self.context, self.trunk.branch, [self.number])
        return next(stack for stack in stacks if any(entry.number == self.number for entry in stack))

    @property
    def entry(self) -> StackEntry:
        """The PR's own place in its stack."""
        return next(entry for entry in self.stack if entry.number == self.number)

    def reply(self, template: str, /, **values: object) -> None:
        """Answer on the PR with templates/replies/TEMPLATE.md. A retry of the command does not repeat it."""
        enqueue_reply(self.context, self.name, self.number, template, **values)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a transaction that also marks the command as done, so that it runs once, and enqueues the PR."""
        store = self.context.store
        with store.database.transaction():
            yield
            store.commands.advance(self.message, self.index + 1)
            store.tasks.add("pull", self.context.clock.now(), self.number)
