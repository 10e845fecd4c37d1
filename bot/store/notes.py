"""A key-value table for single facts about a repository, such as how far its comments have been read."""

from drperf.bot.store.database import RepositoryQueries
from drperf.bot.store.schema import notes

SERVER_WIDE = 0
"""The `repository` of notes that belong to none. GitHub's ids start at 1."""


class Notes(RepositoryQueries):
    def get(self, name: str) -> str | None:
        return next(iter(self._values(notes.c.value, notes.c.name == name)), None)

    def set(self, name: str, value: str) -> None:
        self._put(notes, {"name": name}, value=value)

    def delete(self, name: str) -> None:
        self._delete(notes, notes.c.name == name)
