"""The context of one dashboard request: the repository, its store, and the parsed query string."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from flask import request, session
from werkzeug.exceptions import BadRequest

from drperf.bot.model.github import RepositoryInfo
from drperf.bot.report.escape import one_line
from drperf.bot.report.page import render_page
from drperf.bot.store import Store
from drperf.bot.store.database import Window
from drperf.bot.store.listing import ListQuery

PAGE_ROWS = 50
LAST_PAGE = 200
MAX_FILTER_WORDS = 20
LARGEST_NUMBER = 2**31 - 1
Item = TypeVar("Item")
Choice = TypeVar("Choice", bound=str)


@dataclass(frozen=True)
class Page(Generic[Item]):
    rows: Sequence[Item]
    number: int
    more: bool


@dataclass(frozen=True)
class PageContext:
    repository: RepositoryInfo
    store: Store
    now: float

    @property
    def home(self) -> str:
        return f"/repos/{self.repository.full_name}"

    def show(self, template: str, /, **values: object) -> str:
        return render_page(template, context=self, has_session=bool(session), **values)

    def address(self, path: str | None = None, /, **changes: object) -> str:
        """Return the URL of this page, or of `path` in the repository, with `changes` applied to the query."""
        query = {**request.args.to_dict(), "page": None, **changes}
        kept = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return (request.path if path is None else self.home + path) + (f"?{kept}" if kept else "")

    def query(self, *without: str) -> dict[str, str]:
        """Return the parameters that a form with the fields `without` must carry on. It starts at the first page."""
        return {name: value for name, value in request.args.items() if name not in ("page", *without)}

    def text(self, name: str) -> str:
        return one_line(request.args.get(name, ""))[:200]

    def choice(self, name: str, choices: Sequence[Choice]) -> Choice:
        """Return a query parameter that must be one of `choices`. The first is the default."""
        given = request.args.get(name) or choices[0]
        for choice in choices:
            if choice == given:
                return choice
        raise BadRequest(f"`{name}` must be one of: {', '.join(filter(None, choices))}.")

    def number(self, name: str, default: int, most: int = LARGEST_NUMBER) -> int:
        given = self.text(name)
        if given and not (given.isascii() and given.isdigit() and 1 <= int(given) <= most):
            raise BadRequest(f"`{name}` must be a whole number from 1 to {most}.")
        return int(given) if given else default

    def list_query(self, table: str, labels: Mapping[object, str]) -> ListQuery:
        """Return the filter and the sort that the query asks of a paged table, under the names that tables.js uses."""
        sort = self.text(f"{table}.sort")
        words = self.text(f"{table}.filter").split()[:MAX_FILTER_WORDS]
        return ListQuery(words, sort.removeprefix("-"), sort.startswith("-"), labels)

    def page(self, read: Callable[[Window], Sequence[Item]]) -> Page[Item]:
        number = self.number("page", 1, LAST_PAGE)
        rows = read(Window((number - 1) * PAGE_ROWS, PAGE_ROWS + 1))
        return Page(rows[:PAGE_ROWS], number, len(rows) > PAGE_ROWS and number < LAST_PAGE)
