"""The pages about the bot itself: the queue, the quarantine, the waivers and its record."""

from typing import get_args

from drperf.bot.clock import DAY
from drperf.bot.dashboard.keep import read_standing
from drperf.bot.store.backlog import writes_waiting
from drperf.bot.store.jobs import OPEN, State
from drperf.bot.store.reports import Fate
from drperf.bot.web.visit import Visit

_STATES: tuple[State, ...] = ("running", "starting", "queued", "failed", "done", "cancelled")


def queue(visit: Visit) -> str:
    jobs = visit.records.jobs
    state = visit.choice("state", ("open", *_STATES))
    counts = jobs.counts()
    states = [one for one in _STATES if one == state or (state == "open" and one in OPEN)]
    page = visit.page(lambda window: jobs.listing(states, window))
    return visit.show(
        "queue",
        page=page,
        states=_STATES,
        counts=counts,
        backlog=visit.records.inbox.count_due(visit.now),
        writes=writes_waiting(visit.records, visit.now),
    )


def quarantine(visit: Visit) -> str:
    standing, histories = read_standing(visit.records), visit.records.histories
    unstable = [
        (cell, metric, reason)
        for runner in standing.runners
        for cell, history in histories.get(histories.latest(runner)).items()
        for metric, reason in history.unstable.items()
    ]
    return visit.show("quarantine", marked=standing.quarantine, unstable=unstable)


def waivers(visit: Visit) -> str:
    return visit.show("waivers", page=visit.page(visit.records.waivers.listing))


def record(visit: Visit) -> str:
    verdicts, days = visit.records.verdicts, visit.number("days", 30, 36500)
    outcome, fate = visit.choice("outcome", ("blocked", "no_result")), visit.choice("fate", ("", *get_args(Fate)))
    page = visit.page(lambda window: verdicts.listing(outcome, fate, window))
    return visit.show("record", totals=verdicts.totals(visit.now - days * DAY), page=page, days=days)
