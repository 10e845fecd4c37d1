"""Describes the arguments of a call that are not tensors, so that two trees can be shown to do the same work."""

import enum
import hashlib
import numbers
import re
from typing import Any

import torch

from .settings import shown_value, without_own_folders
from .tensors import walk

Described = dict[str, dict[str, str]]

_MAX_VALUES = 50
_PLAIN = (numbers.Number, str, bytes, range, slice, set, frozenset, enum.Enum, torch.dtype, type(None))
_KEYS = re.compile(r"\[[^]]*\]")


def plain_arguments(inputs: Any, again: Any) -> Described:
    """The non-tensor values by path: `given` in arguments and containers, `fields` in objects' public attributes.

    `again` is a second set of the same inputs. What differs between the two, such as a time or a temporary path, is
    left out.
    """
    first, second = _values(inputs), _values(again)
    groups: Described = {"given": {}, "fields": {}}
    for path in sorted(first):
        steps = _KEYS.sub("", path)
        is_bookkeeping = "._" in steps or steps.endswith("version")
        if first[path] == second.get(path) and not is_bookkeeping:
            groups["fields" if "." in steps else "given"][path] = first[path]
    return {name: _shortened(values) for name, values in groups.items()}


def _values(inputs: Any) -> dict[str, str]:
    found = {}
    for path, each in walk(inputs, "inputs"):
        if isinstance(each, _PLAIN):
            found[path[:150]] = _text(each)
        elif hasattr(type(each), "__array_interface__"):  # NumPy's arrays, and images
            layout = each.__array_interface__
            found[path[:150]] = f"{getattr(each, 'dtype', layout['typestr'])}{list(layout['shape'])}"
    return found


def _text(value: Any) -> str:
    if isinstance(value, str):
        value = without_own_folders(value)
    if isinstance(value, (str, bytes)) and len(value) > 100:
        return f"{shown_value(value[:40])}… ({len(value):,} long)"
    return shown_value(int(value) if isinstance(value, float) and value.is_integer() else value)


def _shortened(values: dict[str, str]) -> dict[str, str]:
    """Keeps the values with the shortest paths, and replaces the rest with a count and a digest."""
    paths = sorted(values, key=len)
    kept, rest = paths[:_MAX_VALUES], [values[path] for path in paths[_MAX_VALUES:]]
    digest = hashlib.sha256(ascii(rest).encode()).hexdigest()[:8]
    return {path: values[path] for path in kept} | ({"the rest": f"{len(rest):,} values ({digest})"} if rest else {})
