"""Triage's cache and state, as typed values in the `notes` table. All of it can be read from GitHub again."""

from typing import Literal, TypeVar

from pydantic import ValidationError

from drperf.bot.store.database import Scoped
from drperf.bot.store.schema import notes
from drperf.perf.value import Value

V = TypeVar("V", bound=Value)
Shelf = Literal["pull", "news", "awaited", "run", "log", "retry", "watch", "spent"]


class CiNotes(Scoped):
    def get(self, shelf: Shelf, key: object, kind: type[V]) -> V | None:
        """Return a stored value, or None if it is missing or was written in another version's format."""
        found = self._values(notes.c.value, notes.c.name == f"ci {shelf} {key}")
        try:
            return kind.model_validate_json(found[0]) if found else None
        except ValidationError:
            return None

    def set(self, shelf: Shelf, key: object, value: Value) -> None:
        self._put(notes, {"name": f"ci {shelf} {key}"}, value=value.model_dump_json(exclude_defaults=True))

    def drop(self, shelf: Shelf, key: object) -> None:
        self._delete(notes, notes.c.name == f"ci {shelf} {key}")

    def prune(self, shelf: Shelf, keep: int) -> None:
        """Delete all but the newest `keep` values of a namespace."""
        shelved = notes.c.name.startswith(f"ci {shelf} ")
        ids = sorted(self._values(notes.c.id, shelved), reverse=True)
        if len(ids) > keep:
            self._delete(notes, shelved, notes.c.id <= ids[keep])
