"""The `${{ }}` expressions that GitHub evaluates itself, in the names of runs and jobs. act evaluates the rest."""

import json
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from drperf.bot.demo.fake_github.errors import Refusal, invalid

EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_TOKEN = re.compile(r"'(?:[^']|'')*'|-?\d+(?:\.\d+)?|[\w-]+|&&|\|\||[=!<>]=|\S")
_LITERALS = {"true": True, "false": False, "null": None}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "contains": lambda whole, part: part in whole if isinstance(whole, list) else _fold(part) in _fold(whole),
    "startswith": lambda whole, part: _fold(whole).startswith(_fold(part)),
    "endswith": lambda whole, part: _fold(whole).endswith(_fold(part)),
    "format": lambda form, *values: as_text(form).format(*map(as_text, values)),
    "join": lambda values, separator=",": separator.join(map(as_text, values)),
    "fromjson": lambda text: json.loads(text) if text else None,
    "tojson": lambda value: json.dumps(value, indent=2),
}


def evaluate(template: str, context: Mapping[str, Any]) -> Any:
    """Evaluate a template. One that is a single expression keeps its value's type; any other gives text."""
    matches = list(EXPRESSION.finditer(template))
    if len(matches) == 1 and matches[0][0] == template.strip():
        return _ExpressionParser(matches[0][1], context).whole()
    return EXPRESSION.sub(lambda match: as_text(_ExpressionParser(match[1], context).whole()), template)


def _fold(value: Any) -> str:
    return as_text(value).lower()


def _truthy(value: Any) -> bool:
    return value not in (None, False, "")


def _number(value: Any) -> float:
    try:
        return float(value or 0)
    except (TypeError, ValueError):
        return float("nan")


class _ExpressionParser:
    """Evaluates as it parses, one method for each level of precedence."""

    def __init__(self, source: str, context: Mapping[str, Any]) -> None:
        self._source = source
        self._tokens: list[str] = _TOKEN.findall(source)[::-1]
        self._context = context

    def whole(self) -> Any:
        value = self._either()
        if self._tokens:
            raise self._error()
        return value

    def _either(self) -> Any:
        value = self._both()
        while self._take("||"):
            other = self._both()
            value = value if _truthy(value) else other
        return value

    def _both(self) -> Any:
        value = self._comparison()
        while self._take("&&"):
            other = self._comparison()
            value = other if _truthy(value) else value
        return value

    def _comparison(self) -> Any:
        value = self._operand()
        while sign := self._take(*_COMPARISONS):
            pair = (value, self._operand())
            value = _COMPARISONS[sign](*map(_fold if all(isinstance(each, str) for each in pair) else _number, pair))
        return value

    def _operand(self) -> Any:
        if self._take("!"):
            return not _truthy(self._operand())
        value = self._atom()
        while opener := self._take(".", "["):
            key = self._next() if opener == "." else self._closed_by("]")
            if isinstance(value, list):
                value = dict(enumerate(value))
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    def _atom(self) -> Any:
        token = self._next()
        if token == "(":
            return self._closed_by(")")
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if token.lstrip("-")[:1].isdigit():
            return json.loads(token)
        if token in _LITERALS:
            return _LITERALS[token]
        if token.lower() in _FUNCTIONS and self._take("("):
            return self._call(_FUNCTIONS[token.lower()])
        if token not in self._context:
            raise self._error()
        return self._context[token]

    def _call(self, function: Callable[..., Any]) -> Any:
        arguments = [self._either()]
        while self._take(","):
            arguments.append(self._either())
        if not self._take(")"):
            raise self._error()
        try:
            return function(*arguments)
        except (TypeError, ValueError, LookupError) as error:
            raise self._error() from error

    def _closed_by(self, closer: str) -> Any:
        value = self._either()
        if not self._take(closer):
            raise self._error()
        return value

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else None

    def _next(self) -> str:
        if not self._tokens:
            raise self._error()
        return self._tokens.pop()

    def _error(self) -> Refusal:
        return invalid(f"Cannot evaluate the expression `{self._source.strip()}`")
