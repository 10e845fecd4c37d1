"""Matches a repository's paths against patterns."""

import re
from collections.abc import Callable, Iterable

from pathspec import GitIgnoreSpec


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A predicate for paths. The patterns are those of .gitignore, except that all are anchored at the root."""
    return GitIgnoreSpec.from_lines(re.sub(r"^(!?)(\./|/)*", r"\1/", each, count=1) for each in patterns).match_file
