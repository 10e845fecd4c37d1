"""Matches what people write, wildcards and regular expressions, in bounded time."""

import math
import re

import regex

MAX_CHARACTERS = 1000
MAX_WRITTEN_OUT = 50_000
SECONDS = 0.5

_COUNT = re.compile(r"\{(\d+)")
_REPEATED_GROUP = re.compile(r"\)(?:\+|\{(\d+))")
_VERBOSE = re.compile(r"(?<!\\)\(\?[a-zA-Z0-9]*x")


def matches_wildcards(pattern: str, text: str) -> bool:
    """`*` is any text, and nothing else is special."""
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
    """A regular expression in Python's syntax. `re` cannot be stopped, so `regex` runs it. Raises `ValueError`."""

    def __init__(self, written: str, ignore_case: bool = False) -> None:
        if len(written) > MAX_CHARACTERS:
            raise ValueError(f"it has over {MAX_CHARACTERS:,} characters")
        if _VERBOSE.search(written):
            raise ValueError("write it without the flag `x`")
        if len(written) * _repeats(written) > MAX_WRITTEN_OUT:
            raise ValueError(f"its length times its counts of repeats is over {MAX_WRITTEN_OUT:,}")
        try:
            re.compile(written)
            self._compiled = regex.compile(written, regex.IGNORECASE if ignore_case else 0, cache_pattern=False)
        except (re.error, regex.error, OverflowError, RecursionError) as error:
            raise ValueError(str(error)) from None

    def search(self, text: str, seconds: float = SECONDS) -> re.Match[str] | None:
        """Raises `TooSlow`. The limit is on the whole process's CPU time, so other threads wait meanwhile."""
        try:
            found: re.Match[str] | None = self._compiled.search(text, timeout=max(seconds, 1e-6), concurrent=False)
        except TimeoutError:
            raise TooSlow from None
        return found


def _repeats(written: str) -> int:
    """At most how many copies of any part compiling makes, were all the groups nested. That has no timeout."""
    groups = math.prod(int(count or 1) + 1 for count in _REPEATED_GROUP.findall(written))
    return groups * max([1, *(int(found[1]) for found in _COUNT.finditer(_REPEATED_GROUP.sub(")", written)))])
