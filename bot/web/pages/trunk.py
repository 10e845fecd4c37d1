"""Trunk over time: every cell, and one."""

from flask import abort, request

from drperf.bot.clock import DAY
from drperf.bot.model.config import class_name
from drperf.bot.projections.save import read_standing
from drperf.bot.web.page_context import PageContext
from drperf.bot.web.queries.trunk import Span
from drperf.perf.model.metrics import COSTS

METRICS = ("latency", "gap", *(metric for metric in COSTS if metric != "latency"))
DAYS = 90


def overview(visit: PageContext) -> str:
    runners = read_standing(visit.store).runners
    asked = visit.text("runner")
    span = _span(visit, next((key for key in runners if asked in ("", class_name(key))), asked))
    return visit.show("trunk", span=span, lines=span.lines(), runners=runners, metrics=METRICS, days=DAYS)


def cell(visit: PageContext) -> str:
    key = request.args.get("cell", "")
    parts = key.rsplit("/", 3)
    case = visit.store.cases.get([parts[3]]).get(parts[3]) if len(parts) == 4 and "\0" not in key else None
    if case is None:
        abort(404, "No such cell has been measured.")
    span = _span(visit, parts[2])
    line = next(iter(span.lines(key)), None)
    named = {"key": key, "case": case, "name": parts[0], "mode": parts[1], "runner": parts[2]}
    return visit.show("trunk_cell", span=span, line=line, metrics=METRICS, days=DAYS, **named)


def _span(visit: PageContext, runner: str) -> Span:
    points = visit.store.points
    newest = points.last_run(runner)
    since = points.first_run_since(runner, visit.now - visit.number("days", DAYS, 36500) * DAY)
    first, last = visit.number("first", since or newest + 1), min(visit.number("last", newest), newest)
    return Span(visit.store, runner, visit.choice("metric", METRICS), first, last)
