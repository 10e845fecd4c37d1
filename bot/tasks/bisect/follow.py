"""Keeps each open order's job queued within the budget, and acts on what it returns."""

import logging
from collections.abc import Sequence

from drperf.bot.clock import DAY
from drperf.bot.model.bisections import BisectOrder
from drperf.bot.model.config import Config
from drperf.bot.model.jobs import BISECT_JOB, JobPriority, JobRequest, given_up, next_retry
from drperf.bot.tasks.bisect.conclude import conclude, give_up
from drperf.bot.tasks.bisect.recovery import conclude_recovery
from drperf.bot.tasks.bisect.watch import watch_trunk
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.queue_job import ensure_queued
from drperf.perf.judge.compact import compact

log = logging.getLogger(__name__)

_EXPIRES_AFTER = 7 * DAY
# With less than this share of the day's budget, an attempt would spend most of its time on setting up.
_LEAST_SHARE = 0.25
_STALE_PULL_SECONDS = 60


def follow_bisections(context: TaskContext) -> float | None:
    """Bring the orders and their jobs up to date. Return when to look again, if no job's end will prompt it."""
    store, trunk, now = context.store, context.trunk, context.clock.now()
    config = trunk.config if trunk else None
    for order in store.bisections.open():
        if config is None or _is_stale(context, config, order):
            store.bisections.finish(order)
        elif order.purpose == "recovery" and (order.result or order.is_exact_revert):
            conclude_recovery(context, config, order)
        elif order.result:
            conclude(context, order)
        elif why := given_up(attempts := store.jobs.attempts(order.key), now):
            if not order.asker and (retry_at := next_retry(attempts)):
                store.tasks.add("later", retry_at, "bisect")
                continue
            log.warning("giving up on a bisection", extra={"order": order.name, "reason": why})
            give_up(context, order, why)
    if config:
        watch_trunk(context, config)
    orders = store.bisections.open()
    requests, renewals = _requests(context, config, orders) if config else ([], [])
    with store.database.transaction():
        if store.jobs.need(BISECT_JOB.owner, {each.key for each in requests if ensure_queued(context, each)}):
            store.tasks.add("jobs", now)
        if renewals:
            store.tasks.add("later", min(renewals), "bisect")
    if any(order.is_exact_revert for order in orders):
        return now
    return now + _STALE_PULL_SECONDS if any(order.purpose == "pull" for order in orders) else None


def _is_stale(context: TaskContext, config: Config, order: BisectOrder) -> bool:
    """Return whether nobody wants an order's result any more."""
    if order.asker is None:
        runners = map(config.class_key, config.required_runners)
        is_wanted = config.auto.bisect and order.job.comparison.runner in runners
        return not is_wanted or (not order.result and context.clock.now() > order.made_at + _EXPIRES_AFTER)
    if order.purpose != "pull" or order.result:
        return False
    stored = context.store.reports.get(order.asker.number)
    return not (stored and stored[0].open and stored[1].head.tree == order.pull_tree)


def _requests(
    context: TaskContext, config: Config, orders: Sequence[BisectOrder]
) -> tuple[list[JobRequest], list[float]]:
    """Return the jobs to run, and the times at which the budget allows more.

    Each runner class has one automatic job at a time, so that two cannot spend the same budget.
    """
    store, now = context.store, context.clock.now()
    started = {attempt.work for attempt in store.jobs.open() if attempt.state != "queued"}
    requests, renewals, busy = [], [], set[str]()
    for order in sorted(orders, key=lambda each: (each.key not in started, each.purpose != "recovery")):
        job, name = order.job, order.runner.name
        if order.is_exact_revert:
            continue
        if order.asker is None:
            spent = store.bisections.spent(name, now)
            left = config.auto.bisect_budget - sum(seconds for _, seconds in spent)
            if name in busy:
                continue
            if left < _LEAST_SHARE * config.auto.bisect_budget and order.key not in started:
                renewals.append(spent[0][0] + DAY)
                continue
            busy.add(name)
            job = job.model_copy(update={"budget": left})
        earlier = () if order.key in started else map(compact, store.rounds.of_work(order.key))
        job = job.model_copy(update={"rounds": (*job.rounds, *earlier)})
        requests.append(
            JobRequest(order.key, order.runner, job, JobPriority.COMMAND if order.asker else BISECT_JOB.priority)
        )
    return requests, renewals
