"""The pages about the bot itself: the queue, the quarantine, the waivers and its record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import get_args

from drperf.bot.clock import DAY
from drperf.bot.model.jobs import OPEN, JobState
from drperf.bot.projections.misses import read_misses
from drperf.bot.projections.save import read_standing
from drperf.bot.projections.waivers import waiver_state
from drperf.bot.report.templates import labels
from drperf.bot.store import Store
from drperf.bot.store.backlog import writes_waiting
from drperf.bot.store.commands import GrantedWaiver
from drperf.bot.store.reports import Resolution
from drperf.bot.web.page_context import PageContext
from drperf.perf.model.metrics import METRICS

_STATES: tuple[JobState, ...] = ("running", "starting", "queued", "failed", "done", "cancelled")


def queue(context: PageContext) -> str:
    jobs = context.store.jobs
    state = context.choice("state", ("open", *_STATES))
    counts = jobs.counts()
    states = [one for one in _STATES if one == state or (state == "open" and one in OPEN)]
    asked = context.list_query("jobs", labels("causes"))
    page = context.page(lambda window: jobs.listing(states, window, asked))
    backlog, writes = context.store.tasks.count_due(context.now), writes_waiting(context.store, context.now)
    return context.show("queue", page=page, states=_STATES, counts=counts, backlog=backlog, writes=writes)


def quarantine(context: PageContext) -> str:
    standing, histories = read_standing(context.store), context.store.histories
    unstable = [
        (cell, metric, reason)
        for runner in standing.runners
        for cell, history in histories.get(histories.latest(runner)).items()
        for metric, reason in history.unstable.items()
    ]
    return context.show("quarantine", marked=standing.quarantine, unstable=unstable, misses=read_misses(context.store))


def waivers(context: PageContext) -> str:
    metrics = {name: metric.label for name, metric in METRICS.items()}
    asked = context.list_query("waivers", labels("waivers") | metrics)
    page = context.page(lambda window: _with_states(context.store, context.store.waivers.listing(window, asked)))
    return context.show("waivers", page=page)


def _with_states(store: Store, rows: Sequence[GrantedWaiver]) -> list[GrantedWaiver]:
    """Fill in the states that were never noted: those of open PRs that have not been judged since an upgrade."""
    report_of = cache(store.reports.get)

    def with_state(row: GrantedWaiver) -> GrantedWaiver:
        if row.state is not None or (stored := report_of(row.number)) is None:
            return row
        return replace(
            row, state=waiver_state(row.name, {**store.waivers.of(row.number), row.name: row.waiver}, stored[1])
        )

    return list(map(with_state, rows))


def record(context: PageContext) -> str:
    verdicts, days = context.store.verdicts, context.number("days", 30, 36500)
    outcome = context.choice("outcome", ("blocked", "no_result"))
    resolution = context.choice("fate", ("", *get_args(Resolution)))
    asked = context.list_query("blocks", labels("fates"))
    page = context.page(lambda window: verdicts.listing(outcome, resolution, window, asked))
    return context.show("record", totals=verdicts.totals(context.now - days * DAY), page=page, days=days)
