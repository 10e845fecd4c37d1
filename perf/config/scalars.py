"""Reads an unquoted YAML value by the type that its key expects.

YAML 1.1 goes by the spelling alone, so `3.10` loses its zero, `022` is 18, `no` is false and `1e-5` is text.
"""

import re
import types
import typing
from typing import Annotated, Literal

from pydantic import BaseModel, JsonValue

from drperf.perf.errors import InputError

# The types that a value may have, with unions flattened.
Expected = tuple[object, ...]

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {"true": True, "false": False}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_DIGITS = "[0-9]+(?:_[0-9]+)*"
_DECIMAL = re.compile(rf"[-+]?{_DIGITS}")
_OTHER_BASE = re.compile(r"[-+]?0(?:x(?:_?[0-9a-fA-F])+|o(?:_?[0-7])+|b(?:_?[01])+)")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.inf|\.nan", re.IGNORECASE)


class AmbiguousValue(InputError):
    """An unquoted value that could be of two types, under a key that accepts any."""


def expected_of(annotation: object) -> Expected:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return expected_of(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return tuple(each for argument in arguments for each in expected_of(argument))
    return (annotation,)


def expected_under(expected: Expected, name: str) -> Expected:
    """The types expected under a key of a mapping. The mapping may be shorthand for a list of one."""
    for each in (*expected, *expected_of_items(expected)):
        if each is JsonValue:
            return expected
        if typing.get_origin(each) is dict:
            return expected_of(typing.get_args(each)[1])
        if isinstance(each, type) and issubclass(each, BaseModel) and name in each.model_fields:
            return expected_of(each.model_fields[name].annotation)
    return ()


def expected_of_items(expected: Expected) -> Expected:
    """The types expected of a list's items. One item may be shorthand for a list, and a list for a dict's keys."""
    inner = (typing.get_args(each)[0] if typing.get_origin(each) in (tuple, dict) else each for each in expected)
    return tuple(each for annotation in inner for each in expected_of(annotation))


def read_plain(text: str, expected: Expected, is_argument: bool) -> object:
    """Parses an unquoted scalar. With `is_argument` it goes to the user's function, where `no` is ambiguous."""
    takes_any = any(each is JsonValue for each in expected)
    is_optional = types.NoneType in expected
    if text in _NULLS or (text == "None" and (takes_any or is_optional)):
        return None
    if str in expected:
        return text
    if text == "none" and is_optional:
        return None
    if any(typing.get_origin(each) is Literal and isinstance(typing.get_args(each)[0], str) for each in expected):
        return text
    if (word := text.lower()) in _BOOLEANS:
        return _BOOLEANS[word]
    if word in _SWITCHES:
        if is_argument:
            boolean = str(_SWITCHES[word]).lower()
            raise AmbiguousValue(f'`{text}` could be text or a switch. Write "{text}" with its quotes, or {boolean}.')
        return _SWITCHES[word]
    if takes_any and _DECIMAL.fullmatch(text) and re.match(r"[-+]?0.", text):
        raise AmbiguousValue(f'`{text}` could be text, decimal or octal. Write "{text}", or drop the leading zeros.')
    return number_or_text(text)


def number_or_text(text: str) -> int | float | str:
    """Parses a Python number, also with leading zeros or as `.inf` or `.nan`. Other text is returned as it is."""
    if _DECIMAL.fullmatch(text):
        return int(text)
    if _OTHER_BASE.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    return float(text.replace(".", "")) if _NOT_FINITE.fullmatch(text) else text
