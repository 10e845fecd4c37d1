"""Suggestions for a misspelled name."""

import difflib
from collections.abc import Iterable

_LISTED = 30


def nearest(given: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The closest known name, ignoring letter case and leading dashes, or None."""
    by_spelling = {name.lower().lstrip("-"): name for name in known}
    close = difflib.get_close_matches(given[:500].lower().lstrip("-"), by_spelling, n=1, cutoff=cutoff)
    return by_spelling[close[0]] if close else None


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest name, or else lists the known ones."""
    names = list(known)
    if name := nearest(given, names):
        return f"Did you mean `{name}`?"
    return f"Use one of: {', '.join(names[:_LISTED])}{', …' * (len(names) > _LISTED)}." if names else "There are none."
