"""Parses a config, and turns each error into a message with the file, the line, the key and the fix."""

import re
import typing
from collections.abc import Iterator
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from drperf.perf.config.document import Key, path_of, read_document
from drperf.perf.config.schema import Policy
from drperf.perf.config.select import check_cases
from drperf.perf.errors import InputError
from drperf.perf.spelling import nearest, suggestion

P = TypeVar("P", bound=Policy)

_MAX_ERRORS = 10
_EXPECTED = {
    "model_type": "a mapping of `key: value` lines",
    "dict_type": "a mapping of `key: value` lines",
    "tuple_type": "a list, like [a, b]",
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_parsing": "a number",
    "bool_parsing": "true or false",
    "date_from_datetime_parsing": "a date, like 2027-01-31",
    "too_short": "at least one value",
}


def parse_config(content: bytes, source: str, schema: type[P]) -> P:
    """Parses and validates a config. `source` names the file in error messages."""
    data, lines = read_document(content, source, (schema,))
    try:
        policy = schema.model_validate({} if data is None else data)
    except ValidationError as error:
        raise InputError(explain(error, schema, source, lines)) from None
    check_cases(policy, source)
    return policy


def explain(error: ValidationError, schema: type[BaseModel], source: str, lines: dict[Key, int]) -> str:
    """Formats the first validation errors, one a line. Unknown keys come first, as they often cause the others."""
    found: dict[Key, str] = {}
    for detail in sorted(error.errors(), key=lambda d: (d["type"] != "extra_forbidden", -len(d["loc"]))):
        key = _key_of(detail)
        if len(found) < _MAX_ERRORS and not any(other[: len(key)] == key for other in found):
            found[key] = _describe(detail, key, schema)
    return "\n".join(_locate(source, key, lines) + problem for key, problem in found.items())


def _key_of(detail: ErrorDetails) -> Key:
    """The error's location without pydantic's union branches. An unknown key is kept even if it looks like one."""
    place = detail["loc"]
    end = len(place) - (detail["type"] == "extra_forbidden")
    return (*(part for part in place[:end] if not _is_union_branch(part)), *place[end:])


def _is_union_branch(part: str | int) -> bool:
    return isinstance(part, str) and bool(re.fullmatch(r"Compile|str|constrained-\w+|\[key\]|[a-z-]+\[.*\]", part))


def _locate(source: str, key: Key, lines: dict[Key, int]) -> str:
    line = next((lines[key[:length]] for length in range(len(key), 0, -1) if key[:length] in lines), None)
    path = path_of(key)
    return (f"{source}:{line}: " if line else f"{source}: ") + (f"{path}: " if path else "")


def _describe(detail: ErrorDetails, key: Key, schema: type[BaseModel]) -> str:
    kind, context, given = detail["type"], detail.get("ctx", {}), repr(detail["input"])[:80]
    if kind == "extra_forbidden":
        return "unknown key. " + _unknown_key_hint(str(key[-1]), _model_at(schema, key[:-1]))
    if kind == "missing":
        return "is missing. Add it."
    if kind == "literal_error":
        allowed = re.findall("'(.*?)'", context["expected"]) or ["true", "false"]
        return f"{given} is not allowed. {suggestion(str(detail['input']), sorted(allowed))}"
    if kind in ("too_long", "string_too_long"):
        if isinstance(detail["input"], str):
            return f"has over {context['max_length']:,} characters. Shorten it."
        return f"has over {context['max_length']:,} values. List fewer."
    if kind == "value_error":
        # It may quote a long value at its start, and gives the fix at its end.
        message = str(context["error"])
        return f"{message}." if len(message) < 400 else f"{message[:150]}…{message[-200:]}."
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, not {given}."
    return f"{detail['msg'].replace('Input should', 'should')}, not {given}."


def _unknown_key_hint(unknown: str, model: type[BaseModel]) -> str:
    """Suggests the nearest key, or the parent of a valid key that has lost its indentation."""
    if not nearest(unknown, model.model_fields, cutoff=0.8):
        for name, field in model.model_fields.items():
            if any(unknown in inner.model_fields for inner in _models_in(field.annotation)):
                return f"It belongs under `{name}`."
    return suggestion(unknown, sorted(model.model_fields))


def _model_at(schema: type[BaseModel], key: Key) -> type[BaseModel]:
    for part in key:
        if part in schema.model_fields:
            schema = next(_models_in(schema.model_fields[str(part)].annotation), schema)
    return schema


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
