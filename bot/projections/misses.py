"""The cells for which the same-program proof was wrong on trunk. They are always timed from then on."""

from pydantic import TypeAdapter

from drperf.bot.store import Store

_NOTE = "proof misses"
_MISSES = TypeAdapter(dict[str, str])


def read_misses(store: Store) -> dict[str, str]:
    """Return what each miss was, by the key of its cell."""
    return _MISSES.validate_json(store.notes.get(_NOTE) or "{}")


def save_misses(store: Store, misses: dict[str, str]) -> None:
    store.notes.set(_NOTE, _MISSES.dump_json(misses | read_misses(store)).decode())
