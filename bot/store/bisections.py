"""Orders to bisect, the moves of trunk that lead to them, the time that they took, and the commits that they blamed."""

from collections.abc import Iterable

from pydantic import TypeAdapter

from drperf.bot.clock import DAY
from drperf.bot.model.bisections import BisectOrder, Blame, TrunkMove
from drperf.bot.store.database import RepositoryQueries
from drperf.bot.store.notes import Notes
from drperf.bot.store.schema import bisections, blames

_MOVES = TypeAdapter(list[TrunkMove])
_SPENT = TypeAdapter(list[tuple[float, float]])


class Bisections(RepositoryQueries):
    """Unique names make each insert idempotent."""

    def add(self, order: BisectOrder) -> None:
        self._add(bisections, name=order.name, open=True, content=order.model_dump_json(exclude_defaults=True))

    def has(self, name: str) -> bool:
        return bool(self._values(bisections.c.id, bisections.c.name == name))

    def open(self) -> list[BisectOrder]:
        """Return the orders that are not finished, oldest first."""
        return [BisectOrder.model_validate_json(row.content) for row in self._rows(bisections, bisections.c.open)]

    def revise(self, order: BisectOrder) -> None:
        content = order.model_dump_json(exclude_defaults=True)
        self._update(bisections, bisections.c.name == order.name, bisections.c.open, content=content)

    def finish(self, order: BisectOrder) -> None:
        """Close an order. Its name stays, so that it is not given again."""
        self._update(bisections, bisections.c.name == order.name, open=False, content="")

    def blame(self, blame: Blame) -> None:
        """Store a culprit, or replace what was stored of it."""
        self._put(blames, {"name": blame.name}, runner=blame.runner, content=blame.model_dump_json())

    def culprits(self, runner: str) -> list[Blame]:
        """Return a runner class's culprits, in the order that they were found."""
        return [Blame.model_validate_json(row.content) for row in self._rows(blames, blames.c.runner == runner)]

    def moves(self, runner: str) -> list[TrunkMove]:
        """Return each case's latest move for the worse, and its latest for the better."""
        return _MOVES.validate_json(self._notes.get(f"moves {runner}") or "[]")

    def note_moves(self, runner: str, moves: Iterable[TrunkMove]) -> None:
        if new := list(moves):
            latest = {(move.case, move.is_worse): move for move in (*self.moves(runner), *new)}
            self._notes.set(f"moves {runner}", _MOVES.dump_json(list(latest.values()), exclude_defaults=True).decode())

    def spent(self, runner: str, now: float) -> list[tuple[float, float]]:
        """Return when each of a class's automatic attempts of the last day ended, and how many seconds it took."""
        return [
            each for each in _SPENT.validate_json(self._notes.get(f"spent {runner}") or "[]") if each[0] > now - DAY
        ]

    def spend(self, runner: str, seconds: float, now: float) -> None:
        self._notes.set(f"spent {runner}", _SPENT.dump_json([*self.spent(runner, now), (now, seconds)]).decode())

    @property
    def _notes(self) -> Notes:
        return Notes(self._database, self._repository)
