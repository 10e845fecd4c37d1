"""Orders to bisect, the moves of trunk that lead to them, the time that they took, and the commits that they blamed."""

from collections.abc import Iterable, Sequence

from pydantic import TypeAdapter

from drperf.bot.clock import DAY
from drperf.bot.model.bisections import BisectOrder, Blame, TrunkMove, UndecidedRange
from drperf.bot.store.database import RepositoryQueries
from drperf.bot.store.notes import Notes
from drperf.bot.store.schema import bisections, blames
from drperf.perf.model.bisection import CommitRange

_MOVES = TypeAdapter(list[TrunkMove])
_UNDECIDED = TypeAdapter(list[UndecidedRange])
_KEPT_UNDECIDED = 20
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

    def culprits(self, runner: str | None = None) -> list[Blame]:
        """Return the culprits of one runner class or of all, in the order that they were found."""
        rows = self._rows(blames, *([blames.c.runner == runner] if runner else []))
        return [Blame.model_validate_json(row.content) for row in rows]

    def undecided(self, runner: str) -> list[UndecidedRange]:
        """Return the latest ranges that were left undecided, oldest first."""
        return _UNDECIDED.validate_json(self._notes.get(f"undecided {runner}") or "[]")

    def note_undecided(self, runner: str, order: str, ranges: Sequence[CommitRange], now: float) -> None:
        """Replace the ranges that an order has left undecided."""
        known = self.undecided(runner)
        own = [UndecidedRange(order=order, at=now, range=each) for each in ranges]
        if (kept := [*(each for each in known if each.order != order), *own][-_KEPT_UNDECIDED:]) != known:
            self._notes.set(f"undecided {runner}", _UNDECIDED.dump_json(kept).decode())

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
