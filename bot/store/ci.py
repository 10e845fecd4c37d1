"""Triage's cache and state, as typed values in the `notes` table. All of it can be read from GitHub again."""

from typing import Literal, TypeVar

from pydantic import ValidationError

from drperf.bot.store.database import RepositoryQueries
from drperf.bot.store.schema import notes
from drperf.perf.value import Value

V = TypeVar("V", bound=Value)
Namespace = Literal["pull", "news", "awaited", "run", "log", "retry", "watch", "spent"]
"""The kinds of note. "news" has each PR's `TriageTrigger` and reserved slot; "spent" has the budget."""


class CiNotes(RepositoryQueries):
    def get(self, namespace: Namespace, key: object, kind: type[V]) -> V | None:
        """Return a stored value, or None if it is missing or was written in another version's format."""
        found = self._values(notes.c.value, notes.c.name == f"ci {namespace} {key}")
        try:
            return kind.model_validate_json(found[0]) if found else None
        except ValidationError:
            return None

    def set(self, namespace: Namespace, key: object, value: Value) -> None:
        self._put(notes, {"name": f"ci {namespace} {key}"}, value=value.model_dump_json(exclude_defaults=True))

    def drop(self, namespace: Namespace, key: object) -> None:
        self._delete(notes, notes.c.name == f"ci {namespace} {key}")

    def prune(self, namespace: Namespace, keep: int) -> None:
        """Delete all but the newest `keep` values of a namespace."""
        in_namespace = notes.c.name.startswith(f"ci {namespace} ")
        ids = sorted(self._values(notes.c.id, in_namespace), reverse=True)
        if len(ids) > keep:
            self._delete(notes, in_namespace, notes.c.id <= ids[keep])
