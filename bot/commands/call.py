"""One command in its setting."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from drperf.bot.desk import Desk
from drperf.bot.stacks.survey import Position
from drperf.bot.stacks.trunk import Trunk
from drperf.bot.store.commands import Message


@dataclass(frozen=True)
class Call:
    """The command at `index` among the message's."""

    desk: Desk
    trunk: Trunk
    message: Message
    index: int
    position: Position
    stack: list[Position]

    @property
    def name(self) -> str:
        """Unique. It names all that the command leaves behind."""
        return f"{self.message.name}-{self.index}"

    @property
    def login(self) -> str:
        return self.message.login

    @property
    def number(self) -> int:
        return self.position.number

    @contextlib.contextmanager
    def taking_effect(self) -> Iterator[None]:
        """The effect is stored together with the fact that the command has run, so that it runs once."""
        records = self.desk.records
        with records.database.transaction():
            yield
            records.commands.advance(self.message, self.index + 1)
            records.inbox.add("pull", self.desk.clock.now(), self.number)
