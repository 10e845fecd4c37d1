"""The dashboard's logins. They are in the database, so a logout holds on every server and after a restart."""

import hashlib
import secrets

from drperf.bot.store.database import Database, RepositoryQueries
from drperf.bot.store.notes import SERVER_WIDE
from drperf.bot.store.schema import notes

_PREFIX = "session "


class Sessions(RepositoryQueries):
    def __init__(self, database: Database) -> None:
        super().__init__(database, SERVER_WIDE)

    def start(self, now: float, seconds: float) -> str:
        """Return the id of a new session, and delete the expired ones."""
        session = secrets.token_urlsafe(32)
        expired = [row.id for row in self._rows(notes, notes.c.name.startswith(_PREFIX)) if float(row.value) <= now]
        with self._database.transaction():
            self._delete(notes, notes.c.id.in_(expired[:1000]))
            self._add(notes, name=_name(session), value=str(now + seconds))
        return session

    def is_live(self, session: str, now: float) -> bool:
        return any(now < float(end) for end in self._values(notes.c.value, notes.c.name == _name(session)))

    def end(self, session: str) -> None:
        self._delete(notes, notes.c.name == _name(session))


def _name(session: str) -> str:
    """Only a hash is stored, so that a backup holds no login."""
    return _PREFIX + hashlib.sha256(session.encode()).hexdigest()
