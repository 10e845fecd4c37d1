"""Turns trunk's moves into orders: a bisection where it got worse, and a check for recovery where it got better."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from drperf.bot.model.bisections import MAX_COMMITS, BisectOrder, TrunkMove
from drperf.bot.model.config import Config, RunnerClass
from drperf.bot.plan.policy import cases_of
from drperf.bot.projections.save import read_standing
from drperf.bot.projections.trend_lines import RunRange
from drperf.bot.store import Store
from drperf.bot.tasks.bisect.orders import bisecting_job, is_ancestor
from drperf.bot.tasks.bisect.recovery import recovery_orders
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.queue_job import device_of
from drperf.perf.environments.history import commits_between
from drperf.perf.model.case import Case
from drperf.perf.model.metrics import COSTS
from drperf.perf.value import digest

log = logging.getLogger(__name__)

# Enough for the trend's widest window on both sides of a step.
_WATCHED_RUNS = 24
# A failure that comes and goes must show again between the ends.
_RUNS_TO_SHOW = 12


def watch_trunk(context: TaskContext, config: Config) -> None:
    """Store the orders that trunk's latest runs call for."""
    store = context.store
    for runner in config.required_runners:
        key, cases = config.class_key(runner), {case.key: case for case in cases_of(config, device_of(runner))}
        _note_steps(store, key)
        if not config.auto.bisect:
            continue
        moves = [move for move in store.bisections.moves(key) if move.case in cases]
        worse = [move for move in moves if move.is_worse and not move.is_followed_up]
        orders = [
            *_bisections(context, config, runner, worse, cases),
            *recovery_orders(context, config, runner, [move for move in moves if not move.is_worse], cases),
        ]
        with store.database.transaction():
            for order in orders:
                store.bisections.add(order)
            store.bisections.note_moves(key, (move.model_copy(update={"is_followed_up": True}) for move in worse))


def _note_steps(store: Store, runner: str) -> None:
    """Note the steps that were too small for the noise of one run, and that the runs since have made plain."""
    last = store.points.last_run(runner)
    if store.notes.get(note := f"watched {runner}") == str(last):
        return
    known = {(move.case, move.is_worse): move.run for move in store.bisections.moves(runner)}
    quarantine = read_standing(store).quarantine
    moves = [
        TrunkMove(case=line.case.key, is_worse=is_worse, old=each.before.tree, new=each.after.tree, run=each.after.run)
        for metric in COSTS
        for line in RunRange(store, runner, metric, max(last - _WATCHED_RUNS, 1), last).lines()
        if not any(entry.covers(line.name, line.mode, metric) for entry in quarantine)
        for each in line.changes
        if each.confirmed is not False
        and each.before.run >= known.get((line.case.key, is_worse := each.step.change > 0), 0)
    ]
    with store.database.transaction():
        store.bisections.note_moves(runner, sorted(moves, key=lambda move: move.run))
        store.notes.set(note, str(last))


def _bisections(
    context: TaskContext, config: Config, runner: RunnerClass, moves: Sequence[TrunkMove], cases: dict[str, Case]
) -> Iterator[BisectOrder]:
    ranges: dict[tuple[str, str], list[TrunkMove]] = defaultdict(list)
    for move in moves:
        ranges[move.old.commit or "", move.new.commit or ""].append(move)
    for (good, bad), own in ranges.items():
        keys = [move.case for move in own]
        trees = commits_between(context.mirror.git, good, bad) if is_ancestor(context, good, bad) else []
        if not 0 < len(trees) - 1 <= MAX_COMMITS:
            log.warning("a range of trunk is too long to bisect, or was rewritten", extra={"good": good, "bad": bad})
            continue
        job = bisecting_job(context, config, runner, trees, [cases[key] for key in keys])
        job = job.model_copy(update={"at_least": _RUNS_TO_SHOW * any(move.is_intermittent for move in own)})
        name = digest([job.comparison.runner, good, bad, keys])
        yield BisectOrder(name=name, purpose="trunk", runner=runner, job=job, made_at=context.clock.now())
