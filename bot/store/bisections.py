"""Orders to bisect, and the commits that were blamed. Unique names make each insert idempotent."""

from drperf.bot.model.bisections import BisectOrder, Blame
from drperf.bot.store.database import RepositoryQueries
from drperf.bot.store.schema import bisections, blames


class Bisections(RepositoryQueries):
    def add(self, order: BisectOrder) -> bool:
        """Store an order, and return whether it is new."""
        return self._add(bisections, name=order.name, open=True, content=order.model_dump_json(exclude_defaults=True))

    def open(self) -> list[BisectOrder]:
        """Return the orders that are not finished, oldest first."""
        return [BisectOrder.model_validate_json(row.content) for row in self._rows(bisections, bisections.c.open)]

    def revise(self, order: BisectOrder) -> None:
        content = order.model_dump_json(exclude_defaults=True)
        self._update(bisections, bisections.c.name == order.name, bisections.c.open, content=content)

    def finish(self, order: BisectOrder) -> None:
        """Close an order. Its name stays, so that it is not given again."""
        self._update(bisections, bisections.c.name == order.name, open=False, content="")

    def blame(self, blame: Blame) -> bool:
        """Store a culprit, and return whether it is new."""
        return self._add(blames, name=blame.name, runner=blame.runner, content=blame.model_dump_json())

    def recover(self, blame: Blame, commit: str) -> None:
        content = blame.model_copy(update={"recovered": commit}).model_dump_json()
        self._update(blames, blames.c.name == blame.name, content=content)

    def culprits(self, runner: str) -> list[Blame]:
        """Return a runner class's culprits, in the order that they were found."""
        return [Blame.model_validate_json(row.content) for row in self._rows(blames, blames.c.runner == runner)]
