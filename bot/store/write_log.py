"""An installation's recent writes to GitHub, stored so that the rate limit holds across restarts and servers."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from drperf.bot.github.rate_limiter import HOUR
from drperf.bot.store.database import Database
from drperf.bot.store.schema import writes


@dataclass(frozen=True)
class SharedWriteLog:
    database: Database
    installation: int

    def add(self, moment: float) -> None:
        old = writes.c.installation == self.installation, writes.c.at < moment - 2 * HOUR
        with self.database.transaction():
            self.database.write(writes.insert().values(installation=self.installation, at=moment))
            self.database.write(writes.delete().where(*old))

    def since(self, moment: float) -> Sequence[float]:
        query = select(writes.c.at).where(writes.c.installation == self.installation, writes.c.at > moment)
        return [row.at for row in self.database.read(query.order_by(writes.c.at))]
