"""Starts, follows and cancels one job."""

import contextlib
import logging
import random
from collections import Counter
from dataclasses import replace
from typing import Literal

from drperf.bot import metrics
from drperf.bot.clock import retry_delay
from drperf.bot.dashboard.keep import keep_names, keep_trunk_run, trunk_readings
from drperf.bot.desk import Desk
from drperf.bot.github.allowance import Deferred
from drperf.bot.github.api import GitHubError
from drperf.bot.reconcile.history import update_history
from drperf.bot.runners.interface import Handle, Progress, RunnerError, Ticket
from drperf.bot.runners.results import MAX_JOB_BYTES, check_round, on_device
from drperf.bot.store import DatabaseError
from drperf.bot.store.jobs import TRUNK, Attempt, Priority, State
from drperf.bot.store.repositories import LeaseLost
from drperf.perf.git import GitError
from drperf.perf.job import Job
from drperf.perf.judge import next_orders
from drperf.perf.judge.compact import compact

log = logging.getLogger(__name__)

_AFTER_ERROR = 20
_START_PATIENCE = 1800
# GitHub has runs that answer every cancel with a 500.
_CANCEL_TRIES = 4
_FAULT_TRIES = 5

Step = Literal["start", "poll", "cancel"]


def advance(desk: Desk, attempt: Attempt, step: Step, pace: float = 0) -> None:
    """One job's trouble holds up no other. `pace` is the least time until the next poll."""
    try:
        _advance(desk, attempt, step, pace)
    except (DatabaseError, LeaseLost):
        raise
    except Exception:
        # The task still fails, so that the fault is seen. Its next try passes this job by.
        if attempt.errors < _FAULT_TRIES:
            _hold_after_error(desk, attempt)
        else:
            _record_end(desk, attempt, None, "failed", "the server cannot handle the job; its log says why")
        raise


def _advance(desk: Desk, attempt: Attempt, step: Step, pace: float) -> None:
    jobs, now = desk.records.jobs, desk.clock.now()
    job = jobs.content(attempt)
    ticket = Ticket(attempt.ticket, job, attempt.runner, attempt.started_at or now)
    try:
        try:
            match step:
                case "start":
                    _start(desk, attempt, ticket)
                case "poll":
                    _poll(desk, attempt, ticket, pace)
                case "cancel":
                    _cancel(desk, attempt, ticket)
        except RunnerError as error:
            _fail(desk, attempt, ticket, str(error), attempt.handle)
    except Deferred as deferred:
        jobs.hold(attempt, now + deferred.seconds)
    except (GitHubError, GitError, OSError) as error:
        log.warning("cannot %s a job", step, extra={"job": attempt.ticket, "error": str(error)})
        if attempt.state == "starting" and now - ticket.issued_at > _START_PATIENCE:
            _record_end(desk, attempt, job, "failed", "the job could not be started; the server's log says why")
            _clear_up(desk, ticket, attempt.handle)
        else:
            _hold_after_error(desk, attempt)


def _hold_after_error(desk: Desk, attempt: Attempt) -> None:
    until = desk.clock.now() + retry_delay(attempt.errors, _AFTER_ERROR, 300)
    desk.records.jobs.hold(attempt, until, attempt.errors + 1)


def _start(desk: Desk, attempt: Attempt, ticket: Ticket) -> None:
    records, job = desk.records, ticket.job
    comparison = job.comparison
    if attempt.state == "queued":
        known = [] if attempt.priority == Priority.TRUNK else on_device(records.rounds.about(comparison), job.device)
        trees = {tree.tree for tree in comparison.trees}
        rounds = tuple(compact(taken).of_trees(trees) for taken in known)
        job = job.model_copy(update={"rounds": rounds, "seed": random.Random(attempt.ticket).getrandbits(31)})
        desk.repository.before_write()
        records.jobs.intend(attempt, job, ticket.issued_at)
    wanted = {order.case.key for order in next_orders(comparison, job.rounds)}
    # A retry owes no fresh rounds of the cases that got theirs from the shards that did not fail.
    earlier = tuple(f"{other.ticket}-" for other in records.jobs.attempts(attempt.work) if other.state == "failed")
    fresh = Counter(taken.case for taken in job.rounds if taken.id.startswith(earlier))
    wanted |= {key for key in comparison.every_case if fresh[key] < job.at_least}
    # The bot wanted rounds, so where the travelling evidence names no case, the job gets them all.
    unsettled = tuple(key for key in comparison.every_case if not wanted or key in wanted)
    # A start that is repeated must split the job as before, or it would not know its own run.
    durations = records.rounds.durations(comparison.runner, unsettled, ticket.issued_at)
    runner = desk.runner(attempt.runner.kind)
    ticket = Ticket(ticket.key, job, ticket.runner, ticket.issued_at, unsettled, durations)
    handle = runner.start(ticket, attempt.state == "starting")
    records.jobs.follow(attempt, handle, None, 0, desk.clock.now() + runner.poll_interval)
    log.info("started a job", extra={"job": ticket.key, "runner": comparison.runner, "trees": len(comparison.trees)})


def _poll(desk: Desk, attempt: Attempt, ticket: Ticket, pace: float) -> None:
    progress = _collect(desk, attempt, ticket, pace)
    if progress.failure or (progress.ending and not progress.ending.settled and ticket.job.at_most is None):
        reason = progress.failure or (progress.ending and progress.ending.reason) or "the job ended early"
        _fail(desk, attempt, ticket, reason, progress.handle)
    elif progress.ending:
        _record_end(desk, attempt, ticket.job, "done", "")
        _clear_up(desk, ticket, progress.handle)
    elif attempt.errors:
        desk.records.jobs.note_recovery(attempt)


def _cancel(desk: Desk, attempt: Attempt, ticket: Ticket) -> None:
    ticket = replace(ticket, stopping=True)
    handle = _collect(desk, attempt, ticket).handle if attempt.state == "running" else attempt.handle
    if attempt.state != "queued":
        _stop(desk, attempt, ticket, handle)
    _record_end(desk, attempt, ticket.job, "cancelled", "")


def _collect(desk: Desk, attempt: Attempt, ticket: Ticket, pace: float = 0) -> Progress:
    records, runner = desk.records, desk.runner(attempt.runner.kind)
    progress = runner.poll(ticket, attempt.handle)
    now, received = desk.clock.now(), attempt.received
    for taken in progress.rounds:
        check_round(taken, ticket.job)
    if progress.rounds:
        if not received:
            keep_names(records, ticket.job.comparison)
        received += records.rounds.add(progress.rounds, attempt, now)
    if received > MAX_JOB_BYTES:
        raise RunnerError(f"its results are larger than {MAX_JOB_BYTES >> 20} MB")
    due = now + max(runner.poll_interval, 0 if runner.embedded else pace)
    with records.database.transaction():
        records.jobs.follow(attempt, progress.handle, progress.url or attempt.url, received, due)
        for number in set(records.jobs.needed_by(attempt.work)) - {TRUNK} if progress.rounds else ():
            comment = records.outbox.get(number, "comment")
            show_at = max(now, comment.sent_at + desk.settings.progress_interval) if comment else now
            records.inbox.add("pull", show_at, number, bulk=attempt.priority == Priority.CATCH_UP)
    return progress


def _fail(desk: Desk, attempt: Attempt, ticket: Ticket, reason: str, handle: Handle) -> None:
    """Its run is stopped first, so that it never takes a machine beside its retry."""
    with contextlib.suppress(RunnerError):
        _stop(desk, attempt, ticket, handle)
    _record_end(desk, attempt, ticket.job, "failed", reason)


def _stop(desk: Desk, attempt: Attempt, ticket: Ticket, handle: Handle) -> None:
    if attempt.errors < _CANCEL_TRIES:
        desk.runner(attempt.runner.kind).cancel(ticket, handle)
    else:
        _clear_up(desk, ticket, handle)


def _clear_up(desk: Desk, ticket: Ticket, handle: Handle) -> None:
    try:
        desk.runner(ticket.runner.kind).cancel(ticket, handle)
    except (RunnerError, GitHubError, Deferred, OSError) as error:
        log.warning("cannot clear up after a job", extra={"job": ticket.key, "error": str(error)})


def _record_end(desk: Desk, attempt: Attempt, job: Job | None, state: State, reason: str) -> None:
    records, comparison, now = desk.records, job and job.comparison, desk.clock.now()
    # Worked out before the transaction, which webhooks wait for.
    found = None
    if job and comparison and attempt.priority == Priority.TRUNK and attempt.state != "queued":
        rounds = update_history(desk, comparison, job.device)
        found = trunk_readings(records, comparison, rounds) if state == "done" else None
    with records.database.transaction():
        records.jobs.end(attempt, state, reason, now)
        for number in records.jobs.needed_by(attempt.work):
            if number == TRUNK:
                records.inbox.add("trunk", now)
            else:
                # A job that gave way to a pressing one must not come back as pressing.
                gave_way = (attempt.priority, state) == (Priority.CATCH_UP, "cancelled")
                records.inbox.add("pull", now, number, bulk=gave_way)
        if comparison and found is not None:
            records.notes.set(f"measured {comparison.runner}", comparison.trees[-1].model_dump_json())
            keep_trunk_run(records, comparison, found, now)
    metrics.JOBS.labels(attempt.runner.name, state).inc()
    log.info("a job ended", extra={"job": attempt.ticket, "state": state, "reason": reason})
