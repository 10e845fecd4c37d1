"""The pages of trunk's history: an overview, and one cell."""

from flask import abort, request

from drperf.bot.clock import DAY
from drperf.bot.projections.runs import failures_at
from drperf.bot.projections.save import read_standing
from drperf.bot.projections.trend_lines import RunRange
from drperf.bot.report.evidence import CellEvidence, rounds_by_name
from drperf.bot.report.look_alikes import distinctions
from drperf.bot.store.points import TrunkFailure
from drperf.bot.web.page_context import PageContext
from drperf.bot.web.queries.commit_ranges import SuspectFinder
from drperf.bot.web.queries.runners import runner_key, trunk_runners
from drperf.perf.judge.history import WINDOW
from drperf.perf.model.case import Case, CellKey
from drperf.perf.model.evidence import Fault
from drperf.perf.model.metrics import COSTS

METRICS = ("latency", "gap", *(metric for metric in COSTS if metric != "latency"))
DAYS = 90
# A broken build fails every cell, and the list would bury the rest of the page.
UNFOLDED_FAILURES = 10


def overview(context: PageContext) -> str:
    store, runners = context.store, trunk_runners(context.store)
    runner = runner_key(context.text("runner"), runners) or next(iter(runners), "")
    span = _run_range(context, runner)
    lines, failures = span.lines(), failures_at(store, runner, span.last)
    cases = store.cases.get({CellKey.parse(cell).case for cell in failures})
    keys = sorted(map(CellKey.parse, failures), key=lambda key: (-failures[str(key)].run, key))
    others = (other for other in read_standing(store).runners if other != runner)
    return context.show(
        "trunk",
        span=span,
        # A cell that no longer runs has no place among those that do.
        lines=[line for line in lines if not (line.cell in failures and span.has_ended(line))],
        failures=failures,
        failing=[(key, cases[key.case]) for key in keys if key.case in cases],
        undecided=[each for each in store.bisections.undecided(runner) if span.points and each.at >= span.points[0].at],
        unfolded=UNFOLDED_FAILURES,
        unmeasured_tip=_unmeasured_tip(span, store.notes.get("tip")),
        failing_elsewhere={other: len(failures_at(store, other, store.points.last_run(other))) for other in others},
        suspects=SuspectFinder(store, runner),
        distinctions=distinctions([*(line.case for line in lines), *cases.values()]),
        runners=runners,
        metrics=METRICS,
        days=DAYS,
    )


def cell(context: PageContext) -> str:
    store, asked = context.store, request.args.get("cell", "")
    key = CellKey.parse(asked)
    case = store.cases.get([key.case]).get(key.case) if key.name and "\0" not in asked else None
    if case is None:
        abort(404, "No such cell has been measured.")
    span = _run_range(context, key.runner)
    failure = failures_at(store, key.runner, span.last).get(asked)
    return context.show(
        "trunk_cell",
        key=key,
        case=case,
        span=span,
        line=next(iter(span.lines(asked)), None),
        failure=failure,
        logged=failure and _logged_fault(context, key, case, span.last, failure),
        suspects=SuspectFinder(store, key.runner),
        runners=trunk_runners(store),
        metrics=METRICS,
        days=DAYS,
    )


def _unmeasured_tip(span: RunRange, tip: str | None) -> str | None:
    """Return trunk's tip if the page ends with the latest run, and that run is of an older commit."""
    last = span.points[-1] if span.points else None
    return tip if last and last.run == span.newest and last.tree.commit != tip else None


def _logged_fault(context: PageContext, key: CellKey, case: Case, run: int, failure: TrunkFailure) -> Fault | None:
    """Return a failure's fault with its log, if the rounds of that run are still kept."""
    tree = context.store.points.trees(key.runner, run, run)[run].tree
    rounds = rounds_by_name(case, context.store.rounds.of_trunk(key.runner, case.key, WINDOW)).get(key.name, ())
    modes = (mode for mode in case.modes if mode == key.mode)
    faults = (fault for mode in modes for _, _, fault in CellEvidence(rounds, None, tree, mode).faults)
    return next((fault for fault in faults if fault.log and failure.fault and fault.cause == failure.fault.cause), None)


def _run_range(context: PageContext, runner: str) -> RunRange:
    points = context.store.points
    newest = points.last_run(runner)
    since = points.first_run_since(runner, context.now - context.number("days", DAYS, 36500) * DAY)
    first, last = context.number("first", since or newest + 1), min(context.number("last", newest), newest)
    return RunRange(context.store, runner, context.choice("metric", METRICS), first, last)
