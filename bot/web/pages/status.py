"""The pages about the bot itself: the queue, the quarantine, the waivers and its record."""

from typing import get_args

from drperf.bot.clock import DAY
from drperf.bot.model.jobs import OPEN, JobState
from drperf.bot.projections.save import read_standing
from drperf.bot.store.backlog import writes_waiting
from drperf.bot.store.reports import Resolution
from drperf.bot.web.page_context import PageContext

_STATES: tuple[JobState, ...] = ("running", "starting", "queued", "failed", "done", "cancelled")


def queue(visit: PageContext) -> str:
    jobs = visit.store.jobs
    state = visit.choice("state", ("open", *_STATES))
    counts = jobs.counts()
    states = [one for one in _STATES if one == state or (state == "open" and one in OPEN)]
    page = visit.page(lambda window: jobs.listing(states, window))
    return visit.show(
        "queue",
        page=page,
        states=_STATES,
        counts=counts,
        backlog=visit.store.tasks.count_due(visit.now),
        writes=writes_waiting(visit.store, visit.now),
    )


def quarantine(visit: PageContext) -> str:
    standing, histories = read_standing(visit.store), visit.store.histories
    unstable = [
        (cell, metric, reason)
        for runner in standing.runners
        for cell, history in histories.get(histories.latest(runner)).items()
        for metric, reason in history.unstable.items()
    ]
    return visit.show("quarantine", marked=standing.quarantine, unstable=unstable)


def waivers(visit: PageContext) -> str:
    return visit.show("waivers", page=visit.page(visit.store.waivers.listing))


def record(visit: PageContext) -> str:
    verdicts, days = visit.store.verdicts, visit.number("days", 30, 36500)
    outcome, fate = visit.choice("outcome", ("blocked", "no_result")), visit.choice("fate", ("", *get_args(Resolution)))
    page = visit.page(lambda window: verdicts.listing(outcome, fate, window))
    return visit.show("record", totals=verdicts.totals(visit.now - days * DAY), page=page, days=days)
