"""What to say of a name that is not known."""

import difflib
from collections.abc import Iterable

_LISTED = 30


def nearest(given: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Letter case and an option's dashes make no difference."""
    by_spelling = {name.lower().lstrip("-"): name for name in known}
    close = difflib.get_close_matches(given[:500].lower().lstrip("-"), by_spelling, n=1, cutoff=cutoff)
    return by_spelling[close[0]] if close else None


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence with the nearest name, or else with those that there are."""
    names = list(known)
    if name := nearest(given, names):
        return f"Did you mean `{name}`?"
    return f"Use one of: {', '.join(names[:_LISTED])}{', …' * (len(names) > _LISTED)}." if names else "There are none."
