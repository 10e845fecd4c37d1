"""Parses YAML bytes into plain values, checking size limits before anything is built."""

import json
import re
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import yaml

from drperf.perf.config.scalars import (
    AmbiguousValue,
    Expected,
    expected_of_items,
    expected_under,
    number_or_text,
    read_plain,
)
from drperf.perf.errors import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_CHARACTERS = 4 * 2**20

Key = tuple[str | int, ...]

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_LONG_NUMBER = re.compile(r"[-+]?(?:0x[\da-fA-F_]{40,}|\d[\dbo_:.]{60,})")
_STRING_TAG, _MERGE_TAG, _UNQUOTED_TAG = "tag:yaml.org,2002:str", "tag:yaml.org,2002:merge", "unquoted"
_TAGS = (None, _STRING_TAG)


# libyaml is ten times as fast, and PyYAML's wheels have it.
class _Loader(yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader):  # type: ignore[misc]
    """Tags unquoted scalars without resolving their types, which `read_plain` does."""

    yaml_implicit_resolvers: ClassVar = {
        "<": [(_MERGE_TAG, re.compile("<<$"))],
        None: [(_UNQUOTED_TAG, re.compile(""))],
    }


class _Dumper(yaml.SafeDumper):
    """Quotes all text, so that none of it reads back as another type."""


_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar(_STRING_TAG, text, style='"'))


class Document(NamedTuple):
    data: object
    lines: dict[Key, int]


def read_document(content: bytes, source: str, expected: Expected, key: Key = ()) -> Document:
    """Parses YAML. `source` names the file in errors; `key` is the content's place in a config, if it is a part."""
    require_small(len(content), source)
    try:
        # YAML and JSON detect their encoding by the same rule.
        text = content.decode(json.detect_encoding(content)).replace("\N{NO-BREAK SPACE}", " ")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{source}:{line}: is not UTF-8 text. Save the file as UTF-8.") from None
    try:
        _check_limits(text, source)
        root = yaml.compose(text, _Loader)
        lines = dict(_key_lines(root, (), source))
        return Document(root and _build(root, expected, key, source), lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        fix = _syntax_hint("".join(text.splitlines()[line : line + 1]))
        problem = " ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{source}:{line + 1}: is not valid YAML: {problem[:200]}. {fix}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: is not valid YAML: {error}") from None


def write_document(data: object) -> str:
    """Dumps YAML that `read_document` reads back as the same values."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False)


def path_of(key: Key) -> str:
    """Formats a key as a path, such as `cases[0].args.eps`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in key).lstrip(".")


def _build(node: yaml.Node, expected: Expected, key: Key, source: str) -> object:
    if isinstance(node, yaml.MappingNode):
        yaml.constructor.SafeConstructor().flatten_mapping(node)
        return {
            _key(name): _build(value, expected_under(expected, name.value), (*key, name.value), source)
            for name, value in node.value
        }
    items = expected_of_items(expected)
    if isinstance(node, yaml.SequenceNode):
        return [_build(item, items, (*key, index), source) for index, item in enumerate(node.value)]
    if node.tag != _UNQUOTED_TAG:
        return node.value
    if key[-2:-1] == ("env",) and str in items and node.value.lower() in ("true", "false"):
        return str(int(node.value.lower() == "true"))  # torch's variables take 1 and 0, and ignore the words
    try:
        return read_plain(node.value, items, "args" in key[:-1])
    except AmbiguousValue as error:
        line = "" if source.startswith("-") else f":{node.start_mark.line + 1}"
        raise AmbiguousValue(f"{source}{line}: {path_of(key)}: {error}") from None


def _key(node: yaml.Node) -> object:
    """Parses a mapping key. A number stays one, so that the schema refuses it: `{eps: 0,5}` has the key 5."""
    return number_or_text(node.value) if node.tag == _UNQUOTED_TAG else node.value


def _syntax_hint(line: str) -> str:
    if line.startswith("```"):
        return "Remove the code fence."
    return "Indent with spaces." if re.match(r" *\t", line) else "Check the indentation, brackets and quotes."


def require_small(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source}: is larger than {MAX_BYTES >> 20} MB. Share settings at the top, or with aliases.")


class _ExpandedSize(NamedTuple):
    values: int
    characters: int
    depth: int


def _check_limits(text: str, source: str) -> None:
    """Checks depth and size with aliases expanded. It reads events, so deep nesting cannot overflow the stack."""
    anchored: dict[str | None, _ExpandedSize | None] = {}
    opened: list[tuple[str | None, int, int]] = []  # each collection's anchor, and the totals at its start
    depths = [0]  # of the deepest thing so far inside each of them
    values = characters = 0
    for event in yaml.parse(text, _Loader):
        where = f"{source}:{event.start_mark.line + 1}" if event.start_mark else source
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            _check_value(event, where)
            opened.append((event.anchor, values, characters))
            depths.append(0)
            anchored[event.anchor] = None
            values, characters = values + 1, characters + len(getattr(event, "value", ""))
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionEndEvent):
            (anchor, first_value, first_character), depth = opened.pop(), depths.pop() + 1
            anchored[anchor] = _ExpandedSize(values - first_value, characters - first_character, depth)
            depths[-1] = max(depths[-1], depth)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise InputError(f"{where}: `*{event.anchor}` is an alias of nothing. Put it in quotes if it is text.")
            if (size := anchored[event.anchor]) is None:
                raise InputError(f"{where}: an alias holds itself. Remove it.")
            values, characters = values + size.values, characters + size.characters
            depths[-1] = max(depths[-1], size.depth)
        if len(opened) + depths[-1] > MAX_DEPTH:
            raise InputError(f"{where}: is nested over {MAX_DEPTH} levels deep. Flatten it.")
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            raise InputError(
                f"{where}: has over {MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MB of text once its aliases are "
                "expanded. Move large values into the cases' code."
            )


def _check_value(event: yaml.ScalarEvent | yaml.CollectionStartEvent, where: str) -> None:
    if event.tag not in _TAGS:
        raise InputError(f"{where}: `{event.tag}` is read as a YAML tag. Put the value in quotes, or remove the tag.")
    if isinstance(event, yaml.ScalarEvent):
        if _NOT_TEXT.search(event.value):
            raise InputError(f"{where}: has a NUL or half of a surrogate pair. Remove it.")
        if not event.style and _LONG_NUMBER.fullmatch(event.value):
            raise InputError(f"{where}: has a number that is too long. Put it in quotes if it is text.")


def _key_lines(node: yaml.Node | None, key: Key, source: str) -> Iterator[tuple[Key, int]]:
    """Yields each key with its line. Refuses a duplicate key, which YAML would silently overwrite."""
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            yield (*key, index), item.start_mark.line + 1
            yield from _key_lines(item, (*key, index), source)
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
            yield from _key_lines(value, (*key, name), source)
