"""Reads a config, and turns each mistake into a message with the file, the line, the key and the fix."""

import codecs
import difflib
import re
import typing
from collections.abc import Iterable, Iterator
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from perf.config.schema import Policy
from perf.config.select import check_cases
from perf.errors import InputError

MAX_BYTES = 2**20
MAX_VALUES = 100_000

P = TypeVar("P", bound=Policy)
Key = tuple[str | int, ...]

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
    """`source` names the file in messages."""
    data, lines = _load(_decode(content, source), source)
    try:
        policy = schema.model_validate(data)
    except ValidationError as error:
        raise InputError(explain(error, schema, source, lines)) from None
    check_cases(policy, source)
    return policy


def explain(error: ValidationError, schema: type[BaseModel], source: str, lines: dict[Key, int]) -> str:
    """A line for each of the first mistakes. An unknown key comes first, as it often causes the others."""
    found: dict[Key, str] = {}
    for detail in sorted(error.errors(), key=lambda d: (d["type"] != "extra_forbidden", -len(d["loc"]))):
        key = tuple(part for part in detail["loc"] if not _is_union_branch(part))
        if not any(other[: len(key)] == key for other in found):
            found[key] = _problem(detail, key, schema)
    return "\n".join(_locate(source, key, lines) + problem for key, problem in list(found.items())[:10])


def _decode(content: bytes, source: str) -> str:
    if len(content) > MAX_BYTES:
        raise InputError(f"{source}: is {len(content):,} bytes, over the limit of {MAX_BYTES:,}.")
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise InputError(f"{source}:{line}: is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\N{NO-BREAK SPACE}", " ")


def _load(text: str, source: str) -> tuple[object, dict[Key, int]]:
    lines: dict[Key, int] = {}
    try:
        if root := yaml.compose(text, yaml.SafeLoader):
            for count, (key, line) in enumerate(_walk(root, (), source)):
                if count > MAX_VALUES:
                    raise InputError(f"{source}: has over {MAX_VALUES:,} values once its aliases are expanded.")
                lines[key] = line
        data = yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        where = f"{source}:{error.problem_mark.line + 1}" if error.problem_mark else source
        fix = "Indent with spaces." if "'\\t'" in str(error.problem) else "Check the indentation, brackets and quotes."
        raise InputError(f"{where}: is not valid YAML: {error.problem}. {fix}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: is not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(f"{source}: is nested too deeply, or an alias holds itself.") from None
    return {} if data is None else data, lines


def _walk(node: yaml.Node, key: Key, source: str) -> Iterator[tuple[Key, int]]:
    """Each key with its line. A key given twice is refused, since YAML would drop the first in silence."""
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            yield (*key, index), item.start_mark.line + 1
            yield from _walk(item, (*key, index), source)
    elif isinstance(node, yaml.MappingNode):
        seen: dict[str, int] = {}
        for name_node, value in node.value:
            line = name_node.start_mark.line + 1
            if not isinstance(name := name_node.value, str):
                raise InputError(f"{source}:{line}: a key must be a plain name.")
            if name in seen and name != "<<":
                raise InputError(f"{source}:{line}: `{name}` is given on line {seen[name]} too. Keep one of them.")
            seen[name] = line
            yield (*key, name), line
            yield from _walk(value, (*key, name), source)


def _is_union_branch(part: str | int) -> bool:
    return isinstance(part, str) and bool(re.fullmatch(r"Compile|constrained-\w+|\[key\]|[a-z-]+\[.*\]", part))


def _locate(source: str, key: Key, lines: dict[Key, int]) -> str:
    line = next((lines[key[:length]] for length in range(len(key), 0, -1) if key[:length] in lines), None)
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
    return (f"{source}:{line}: " if line else f"{source}: ") + (f"{path}: " if path else "")


def _problem(detail: ErrorDetails, key: Key, schema: type[BaseModel]) -> str:
    kind, context, given = detail["type"], detail.get("ctx", {}), repr(detail["input"])[:80]
    if kind == "extra_forbidden":
        return "unknown key. " + _choose(str(key[-1]), _keys_at(schema, key[:-1]))
    if kind == "missing":
        return "is missing. Add it."
    if kind == "literal_error":
        return f"{given} is not allowed. " + _choose(str(detail["input"]), re.findall("'(.*?)'", context["expected"]))
    if kind == "value_error":
        return f"{context['error']}."
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, not {given}."
    return f"{detail['msg'].replace('Input should', 'should')}, not {given}."


def _choose(given: str, valid: Iterable[str]) -> str:
    names = sorted(valid)
    nearest = difflib.get_close_matches(given.lower(), names, n=1)
    return f"Did you mean `{nearest[0]}`?" if nearest else f"Use one of: {', '.join(names)}."


def _keys_at(schema: type[BaseModel], key: Key) -> Iterable[str]:
    for part in key:
        if part in schema.model_fields:
            schema = next(_models_in(schema.model_fields[str(part)].annotation), schema)
    return schema.model_fields


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
