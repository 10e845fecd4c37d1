"""Finds and renders templates/, where the wording lives."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from drperf.bot.model.config import class_name
from drperf.bot.report import escape, figures
from drperf.perf.model.metrics import METRICS
from drperf.perf.model.reasons import Reason


def render(name: str, /, **values: object) -> str:
    """`.html` templates escape their values. Markdown ones pass them through `md`, `code` or `fenced`."""
    return _environment().get_template(name).render(**values)


def phrase(name: str, /, *values: object) -> str:
    """A line of plain text from templates/phrases.txt, which the comment, the check and the terminal share."""
    return escape.one_line(getattr(_phrases(), name)(*values))


def labels(name: str) -> dict[object, str]:
    """Return a table of templates/pages/labels.html: the words that a list shows for stored codes."""
    return dict(getattr(_environment().get_template("pages/labels.html").module, name))


@cache
def _phrases() -> object:
    return _environment().get_template("phrases.txt").module


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("drperf"),
        undefined=StrictUndefined,
        autoescape=select_autoescape(["html"]),
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for function in (
        *(escape.md, escape.code, escape.fenced, escape.url, escape.clip),
        *(figures.amount, figures.percent, figures.signed, figures.duration, figures.counted),
    ):
        environment.filters[function.__name__] = function
    environment.filters["class_name"] = class_name
    environment.filters["line"] = escape.one_line
    environment.globals["phrase"] = phrase
    environment.globals["metrics"] = METRICS
    environment.globals["worded"] = Reason
    return environment
