"""Filters and sorts a paged list in the database, so that both see every row and not one page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from sqlalchemy import JSON, ColumnElement, Select, Text, case, cast, func, literal, type_coerce

from drperf.bot.store.database import Database

Expression = ColumnElement[Any]


@dataclass(frozen=True)
class ListColumn:
    """A column of a list: the texts that a filter searches, and the value that it sorts by, or else those texts."""

    texts: Sequence[Expression]
    key: Expression | None = None


@dataclass(frozen=True)
class ListQuery:
    """Rows that have all of `words`, ordered by the column `sort`. `labels` holds the words shown for stored codes."""

    words: Sequence[str] = ()
    sort: str = ""
    descending: bool = False
    labels: Mapping[Any, str] = field(default_factory=dict)

    @property
    def is_plain(self) -> bool:
        return not (self.words or self.sort)

    def apply(self, query: Select[Any], columns: Mapping[str, ListColumn], *order: Expression) -> Select[Any]:
        """Return the query filtered and sorted. `order` breaks ties, and is the order if `sort` names no column."""
        text = _joined([text for column in columns.values() for text in column.texts])
        query = query.where(*(text.regexp_match(_at_word_start(word)) for word in self.words))
        if column := columns.get(self.sort):
            key = func.lower(_joined(column.texts)) if column.key is None else column.key
            query = query.order_by((key.desc() if self.descending else key.asc()).nulls_last())
        return query.order_by(*order)

    def label(self, code: Expression) -> Expression:
        """Return the words that are shown for a stored code, or the code itself if there are none."""
        text = cast(code, Text)
        shown = {str(key): words for key, words in self.labels.items()}
        return case(shown, value=text, else_=text) if shown else text


EVERY_ROW = ListQuery()


def as_json(database: Database, text: Expression) -> Expression:
    """Return a column of JSON text as a value whose fields can be read."""
    return type_coerce(text, JSON) if database.is_sqlite else cast(text, JSON)


def time_column(database: Database, seconds: Expression) -> ListColumn:
    if database.is_sqlite:
        return ListColumn([func.strftime("%Y-%m-%d %H:%M", seconds, "unixepoch")], seconds)
    return ListColumn([func.to_char(func.timezone("UTC", func.to_timestamp(seconds)), "YYYY-MM-DD HH24:MI")], seconds)


def pull_column(number: Expression) -> ListColumn:
    return ListColumn([literal("#") + cast(number, Text)], number)


def _joined(texts: Sequence[Expression]) -> Expression:
    parts: list[Expression] = [func.coalesce(cast(text, Text), "") for text in texts]
    return reduce(lambda left, right: left.concat(" ").concat(right), parts)


def _at_word_start(word: str) -> str:
    """Return a regex, valid in Python and PostgreSQL, that matches as tables.js does: `backed` is not in `unbacked`."""
    hump = f"|(?<=[a-z])(?={word[0].upper()})" if word[0].isascii() and word[0].isalpha() else ""
    return f"(?:(?<![a-zA-Z]){hump})" + "".join(map(_in_any_case, word))


def _in_any_case(character: str) -> str:
    if character.isascii() and not character.isalnum():
        return f"\\{character}"
    return f"(?:{'|'.join(sorted({character, character.lower(), character.upper()}))})"
