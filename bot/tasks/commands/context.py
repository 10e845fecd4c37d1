"""One command in its setting."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from drperf.bot.model.commands import Message
from drperf.bot.model.stack import StackEntry, Trunk
from drperf.bot.tasks.context import TaskContext


@dataclass(frozen=True)
class CommandContext:
    """The command at `index` among the message's."""

    context: TaskContext
    trunk: Trunk
    message: Message
    index: int
    entry: StackEntry
    stack: list[StackEntry]

    @property
    def name(self) -> str:
        """Unique. It names all that the command leaves behind."""
        return f"{self.message.name}-{self.index}"

    @property
    def login(self) -> str:
        return self.message.login

    @property
    def number(self) -> int:
        return self.entry.number

    @contextlib.contextmanager
    def taking_effect(self) -> Iterator[None]:
        """The effect is stored together with the fact that the command has run, so that it runs once."""
        store = self.context.store
        with store.database.transaction():
            yield
            store.commands.advance(self.message, self.index + 1)
            store.tasks.add("pull", self.context.clock.now(), self.number)
