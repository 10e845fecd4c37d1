"""Tells apart cases that have the same name, by the settings in which they differ."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from drperf.bot.report.escape import clip
from drperf.perf.model.case import Case

# Pages name these beside every case.
_ALWAYS_SHOWN = ("backend", "phase", "matmul_precision")
_SHOWN_SETTINGS = 4


def distinctions(cases: Iterable[Case]) -> dict[str, str]:
    """Return a label such as `batch=16`, by case key, for each case that shares its name with another."""
    by_name: dict[str, dict[str, Case]] = defaultdict(dict)
    for case in cases:
        by_name[case.name][case.key] = case
    return {key: label for same in by_name.values() if len(same) > 1 for key, label in _labels([*same.values()])}


def _labels(cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
    dumps = [case.model_dump(mode="json") for case in cases]
    fields = [name for name in Case.model_fields if name not in _ALWAYS_SHOWN and _splits(cases, name)]
    settings = [dict(pair for name in fields for pair in _flattened(name, dump[name])) for dump in dumps]
    paths = dict.fromkeys(path for own in settings for path in own)
    differing = [path for path in paths if len({own.get(path) for own in settings}) > 1][:_SHOWN_SETTINGS]
    labels = [", ".join(_worded(path, own.get(path)) for path in differing) for own in settings]
    shown = [(label, *(dump[name] for name in _ALWAYS_SHOWN)) for label, dump in zip(labels, dumps, strict=True)]
    for case, label, whole in zip(cases, labels, shown, strict=True):
        # Settings that differ only past what is shown leave nothing but the key.
        yield case.key, f"{label} ({case.key[:6]})" if shown.count(whole) > 1 else label


def _splits(cases: Sequence[Case], field: str) -> bool:
    """Return whether the cases differ in a field that is part of their keys."""
    first = cases[0]
    others = (getattr(case, field) for case in cases if getattr(case, field) != getattr(first, field))
    return any(first.changed(**{field: value}).key != first.key for value in others)


def _flattened(path: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(f"{path}.{name}", inner)
    elif value is not None:
        yield path.removeprefix("sizes."), value if isinstance(value, str) else json.dumps(value)


def _worded(path: str, value: str | None) -> str:
    return f"no {clip(path, 60)}" if value is None else f"{clip(path, 60)}={clip(value, 60)}"
