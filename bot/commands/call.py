"""One command in its setting."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from bot.reconcile.desk import Desk
from bot.report.templates import render
from bot.stacks.survey import Position
from bot.stacks.trunk import Trunk
from bot.store.commands import Message, Reply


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


def reply(desk: Desk, name: str, number: int, template: str, /, **values: object) -> None:
    """Queues a comment from templates/replies/."""
    body = render(f"replies/{template}.md", bot=f"@{desk.app}", **values).strip()
    desk.records.replies.add(Reply(name=f"{name}-{number}", number=number, body=body))
    desk.records.inbox.add("commands", desk.clock.now())
