"""Matches users' wildcards and regular expressions in bounded time."""

import math
import re

import regex

MAX_CHARACTERS = 1000
MAX_EXPANDED = 50_000
SECONDS = 0.5

_COUNT = re.compile(r"\{(\d+)")
_REPEATED_GROUP = re.compile(r"\)(?:\+|\{(\d+))")
_VERBOSE = re.compile(r"(?<!\\)\(\?[a-zA-Z0-9]*x")


def matches_wildcards(pattern: str, text: str) -> bool:
    """Whether the whole text matches. `*` is any text, and nothing else is special."""
    if "*" not in pattern:
        return text == pattern
    first, *middle, last = pattern.split("*")
    if not text.startswith(first):
        return False
    at = len(first)
    for piece in middle:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text.endswith(last, at)


class TooSlow(TimeoutError):
    """A regular expression ran out of time."""


class Expression:
    """A regular expression with a timeout, which `regex` has and `re` lacks. Raises `ValueError` if it is invalid."""

    def __init__(self, pattern: str, ignore_case: bool = False) -> None:
        if len(pattern) > MAX_CHARACTERS:
            raise ValueError(f"it has over {MAX_CHARACTERS:,} characters")
        if _VERBOSE.search(pattern):
            raise ValueError("write it without the flag `x`")
        if len(pattern) * _repeats(pattern) > MAX_EXPANDED:
            raise ValueError(f"its length times its counts of repeats is over {MAX_EXPANDED:,}")
        try:
            re.compile(pattern)
            self._compiled = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0, cache_pattern=False)
        except (re.error, regex.error, OverflowError, RecursionError) as error:
            raise ValueError(str(error)) from None

    def search(self, text: str, seconds: float = SECONDS) -> re.Match[str] | None:
        """Searches, or raises `TooSlow`. It holds the GIL, since the timeout counts the whole process's CPU time."""
        try:
            found: re.Match[str] | None = self._compiled.search(text, timeout=max(seconds, 1e-6), concurrent=False)
        except TimeoutError:
            raise TooSlow from None
        return found


def _repeats(pattern: str) -> int:
    """An upper bound on the copies that compiling makes of a repeated part. Compiling has no timeout."""
    groups = math.prod(int(count or 1) + 1 for count in _REPEATED_GROUP.findall(pattern))
    return groups * max([1, *(int(found[1]) for found in _COUNT.finditer(_REPEATED_GROUP.sub(")", pattern)))])
