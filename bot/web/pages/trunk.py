"""The pages of trunk's history: an overview, and one cell."""

from flask import abort, request

from drperf.bot.clock import DAY
from drperf.bot.model.config import class_name
from drperf.bot.projections.save import read_standing
from drperf.bot.web.page_context import PageContext
from drperf.bot.web.queries.trunk import RunRange
from drperf.perf.model.metrics import COSTS

METRICS = ("latency", "gap", *(metric for metric in COSTS if metric != "latency"))
DAYS = 90


def overview(context: PageContext) -> str:
    runners = read_standing(context.store).runners
    asked = context.text("runner")
    span = _run_range(context, next((key for key in runners if asked in ("", class_name(key))), asked))
    return context.show("trunk", span=span, lines=span.lines(), runners=runners, metrics=METRICS, days=DAYS)


def cell(context: PageContext) -> str:
    key = request.args.get("cell", "")
    parts = key.rsplit("/", 3)
    case = context.store.cases.get([parts[3]]).get(parts[3]) if len(parts) == 4 and "\0" not in key else None
    if case is None:
        abort(404, "No such cell has been measured.")
    span = _run_range(context, parts[2])
    line = next(iter(span.lines(key)), None)
    named = {"key": key, "case": case, "name": parts[0], "mode": parts[1], "runner": parts[2]}
    return context.show("trunk_cell", span=span, line=line, metrics=METRICS, days=DAYS, **named)


def _run_range(context: PageContext, runner: str) -> RunRange:
    points = context.store.points
    newest = points.last_run(runner)
    since = points.first_run_since(runner, context.now - context.number("days", DAYS, 36500) * DAY)
    first, last = context.number("first", since or newest + 1), min(context.number("last", newest), newest)
    return RunRange(context.store, runner, context.choice("metric", METRICS), first, last)
