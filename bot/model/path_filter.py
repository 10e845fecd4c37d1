"""Reads the patterns of `auto.paths`. Every doubt ends in measuring more."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from pathspec import GitIgnoreSpec, RegexPattern

from drperf.perf.patterns import Expression, TooSlow, matches_wildcards
from drperf.perf.spelling import nearest

_MAX_EXPANSIONS = 64
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_QUOTES = "\"'`“”„‘’«»"


def checked_pattern(written: str) -> str:
    """Return a pattern with `./` as .gitignore's `/`. Raises `ValueError` for one that could match no file."""
    negation, body = ("!", written[1:]) if written.startswith("!") else ("", written)
    body = _anchored(body)
    if _expression(body) is None or "//" in body or {".", ".."} & set(body.split("/")):
        raise ValueError(f"{written!r} is not a pattern; write it as in .gitignore, like src/**")
    _rules(negation + body)
    return negation + body


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return the test of a path. The last pattern that matches decides; negations alone are exceptions from all."""
    rules = [(not p.startswith("!"), rule) for p in reversed(patterns) for rule in _rules(p)]
    otherwise = not any(includes for includes, _ in rules)

    def is_measured(path: str) -> bool:
        try:
            return next((includes for includes, rule in rules if rule.search(path)), otherwise)
        except TooSlow:
            return True

    return is_measured


def unsound_patterns(patterns: Sequence[str], files: Collection[str]) -> tuple[str, ...]:
    """Return the patterns that keep the filter from being trusted on a tree with these files.

    That is all of them if together they match nothing. Otherwise it is each that matches nothing, although the tree
    has a name like one in it, as after a typo or a move. One that resembles nothing may be for files still to come.
    """
    if not any(map(matcher(patterns), files)):
        return tuple(patterns)
    dead = [p for p in patterns if not p.startswith("!") and not any(map(matcher([p]), files))]
    names = {name for file in files for name in file.split("/")} if dead else set()
    return tuple(p for p in dead if any(nearest(word, names, 0.8) for word in re.findall(r"(?<![\w.*])[\w-]+", p)))


def named_paths(settings: object) -> Callable[[str], bool]:
    """Return the test of whether any text within `settings` names a path: as a file, a folder, a module or a glob."""
    words = {word.removeprefix("./").strip("/") for text in _texts(settings) for word in (text, *_words(text))}
    words |= {word.replace(".", "/") + ending for word in words for ending in ("", ".py")}
    globs = [word for word in words if "*" in word]

    def is_named(path: str) -> bool:
        folders = (path[:end] for end, character in enumerate(path) if character == "/")
        name = path.rpartition("/")[2]
        is_globbed = any(matches_wildcards(glob.replace("**/", "*"), each) for glob in globs for each in (path, name))
        return path in words or not words.isdisjoint(folders) or is_globbed

    return is_named


def _words(text: str) -> list[str]:
    return [text.rpartition(":")[0], *re.findall(r"[^\s\"'=:;,|&<>()\[\]]+", re.sub(r"\$\{?\w+\}?/", " ", text))]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value.replace("\\", "/")
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


@lru_cache(maxsize=1000)
def _rules(pattern: str) -> tuple[Expression, ...]:
    """Return each way to read a pattern. A negation has only its braces expanded, since a guess could hide a file."""
    body = pattern.removeprefix("!")
    readings = [body, *_expanded(body)]
    if not pattern.startswith("!"):
        parts = [part for each in readings for part in (each, *re.split(r"[,;]\s*|\s+", each))]
        readings += [_anchored(part.strip(_QUOTES).replace("\\", "/")) for part in parts]
    return tuple(filter(None, map(_expression, dict.fromkeys(readings))))


def _expanded(body: str) -> Iterable[str]:
    """Return the patterns that a shell would make of braces. Raises `ValueError` if they are too many."""
    found = [body]
    while any(map(_BRACES.search, found)) and len(found) <= _MAX_EXPANSIONS:
        found = [
            each[: braces.start()] + choice.strip() + each[braces.end() :] if braces else each
            for each in found
            for braces in [_BRACES.search(each)]
            for choice in (braces[1].split(",") if braces else [""])
        ]
    if len(found) > _MAX_EXPANSIONS:
        raise ValueError(f"{body!r} stands for over {_MAX_EXPANSIONS} patterns; use * in place of some braces")
    return found


def _anchored(body: str) -> str:
    return "/**" if body in (".", "./", "/") else re.sub(r"^(\./)+", "/", body)


def _expression(pattern: str) -> Expression | None:
    """pathspec translates the pattern, but would match it with no limit of time."""
    try:
        match list(GitIgnoreSpec.from_lines([pattern]).patterns):
            case [RegexPattern(include=True, regex=re.Pattern() as translated)]:
                return Expression(translated.pattern)
    except (ValueError, re.error):
        pass
    return None
