"""Normalises CI job names across shards, and matches them against the config's patterns."""

import re

from drperf.perf.patterns import matches_wildcards

_SHARD = re.compile(r"\b(?:shard|split|chunk|part|group|partition)[ _=:#-]*\d+(?:(?:\s*/\s*|[ _-]of[ _-])\d+)?\b", re.I)
_FRACTION = re.compile(r"(?<![\w.])(\d{1,3})(?:/| of )(\d{1,3})(?![\w.])")
_MATRIX = re.compile(r"\(([^()]*)\)")
_MAX_NAME_LENGTH = 300


def without_shard(name: str) -> str:
    """Strip shard numbers: `test (default, 2, 5, g5)` gives `test (default, g5)`. A lone number may be a version."""
    name = _FRACTION.sub(lambda m: "" if int(m[1]) <= int(m[2]) else m[0], _SHARD.sub("", name[:_MAX_NAME_LENGTH]))
    name = _MATRIX.sub(lambda found: f"({', '.join(_without_index(found[1]))})", name)
    return " ".join(re.sub(r"\(\)|\[\s*\]", "", name).split()).rstrip(" -_/,:")


def matches_job(pattern: str, workflow: str, job: str) -> bool:
    """Return whether a `*` pattern matches a job, with or without its workflow, shard or trailing matrix values."""
    bare = without_shard(job)
    start, _, values = bare.removesuffix(")").partition(" (")
    parts = values.split(", ")
    forms = {job, bare, start, *(f"{start} ({', '.join(parts[:end])})" for end in range(1, len(parts)))}
    forms |= {f"{workflow} / {form}" for form in forms}
    wanted = {pattern.lower(), without_shard(pattern).lower()}
    return any(matches_wildcards(one, form.lower()) for one in wanted for form in forms)


def _without_index(values: str) -> list[str]:
    """Split matrix values, dropping two consecutive integers that read as `2 of 5`."""
    parts = [part.strip() for part in values.split(",") if part.strip()]
    for at in range(len(parts) - 1):
        index, count = parts[at : at + 2]
        if index.isdecimal() and count.isdecimal() and int(index) <= int(count):
            return parts[:at] + parts[at + 2 :]
    return parts
