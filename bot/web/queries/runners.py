"""The runner classes that a page can show."""

from collections.abc import Sequence

from drperf.bot.model.config import class_name
from drperf.bot.projections.save import read_standing
from drperf.bot.store import Store


def trunk_runners(store: Store) -> list[str]:
    """Return the keys of the classes that trunk's config requires, and then of the others that have a history."""
    return list(dict.fromkeys((*read_standing(store).runners, *store.points.runners())))


def runner_key(asked: str, keys: Sequence[str]) -> str:
    """Return the key that a reader means by a key or by a class's name. An unknown one is returned as it is."""
    return asked if asked in keys else next((key for key in keys if class_name(key) == asked), asked)
