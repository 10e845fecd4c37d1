"""One command in its setting."""

from dataclasses import dataclass

from bot.reconcile.desk import Desk
from bot.report.templates import render
from bot.stacks.survey import Position
from bot.stacks.trunk import Trunk
from bot.store.commands import Reply


@dataclass(frozen=True)
class Call:
    """`name` is unique, and names all that the command leaves behind, so that doing it twice is doing it once."""

    desk: Desk
    trunk: Trunk
    name: str
    login: str
    position: Position
    stack: list[Position]

    @property
    def number(self) -> int:
        return self.position.number


def reply(desk: Desk, name: str, number: int, template: str, /, **values: object) -> None:
    """Queues a comment from templates/replies/."""
    body = render(f"replies/{template}.md", bot=f"@{desk.app}", **values).strip()
    desk.records.replies.add(Reply(name=f"{name}-{number}", number=number, body=body))
    desk.records.inbox.add("commands", desk.clock.now())
