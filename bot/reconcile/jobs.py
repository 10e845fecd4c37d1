"""Starts, follows and cancels one job."""

import logging
import random
from collections import Counter
from dataclasses import replace
from typing import Literal

from bot import metrics
from bot.dashboard.keep import keep_names, keep_trunk_run, trunk_readings
from bot.github.allowance import Deferred
from bot.github.api import GitHubError
from bot.reconcile.desk import Desk
from bot.runners.interface import Progress, RunnerError, Ticket
from bot.runners.results import MAX_JOB_BYTES, check_round
from bot.store.jobs import TRUNK, Attempt, Priority, State
from perf.comparison import Comparison
from perf.evidence import Round
from perf.git import GitError
from perf.job import Job
from perf.judge import next_orders
from perf.judge.compact import compact
from perf.judge.history import WINDOW, history_of

log = logging.getLogger(__name__)

_AFTER_ERROR = 20
_START_PATIENCE = 1800


def advance(desk: Desk, attempt: Attempt, step: Literal["start", "poll", "cancel"], pace: float = 0) -> None:
    """One job's trouble holds up no other. `pace` is the least time until the next poll."""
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
            _end(desk, attempt, ticket, "failed", str(error))
    except Deferred as deferred:
        jobs.delay(attempt, now + deferred.seconds)
    except (GitHubError, GitError, OSError) as error:
        log.warning("cannot %s a job", step, extra={"job": attempt.ticket, "error": str(error)})
        if attempt.state == "starting" and now - ticket.issued_at > _START_PATIENCE:
            _end(desk, attempt, ticket, "failed", "the job could not be started; the server's log says why")
        else:
            jobs.delay(attempt, now + _AFTER_ERROR)


def _start(desk: Desk, attempt: Attempt, ticket: Ticket) -> None:
    records, job = desk.records, ticket.job
    comparison = job.comparison
    if attempt.state == "queued":
        known = [] if attempt.priority == Priority.TRUNK else records.rounds.about(comparison)
        trees = {tree.tree for tree in comparison.trees}
        rounds = tuple(_only(compact(taken), trees) for taken in known)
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
    durations = records.rounds.durations(comparison.runner, unsettled)
    runner = desk.runner(attempt.runner.kind)
    ticket = Ticket(ticket.key, job, ticket.runner, ticket.issued_at, unsettled, durations)
    handle = runner.start(ticket, attempt.state == "starting")
    records.jobs.follow(attempt, handle, None, 0, desk.clock.now() + runner.poll_interval)
    log.info("started a job", extra={"job": ticket.key, "runner": comparison.runner, "trees": len(comparison.trees)})


def _poll(desk: Desk, attempt: Attempt, ticket: Ticket, pace: float) -> None:
    progress = _collect(desk, attempt, ticket, pace)
    if progress.failure or (progress.ending and not progress.ending.settled and ticket.job.at_most is None):
        reason = progress.failure or (progress.ending and progress.ending.reason) or "the job ended early"
        _end(desk, attempt, ticket, "failed", reason, progress)
    elif progress.ending:
        _end(desk, attempt, ticket, "done", "", progress)


def _cancel(desk: Desk, attempt: Attempt, ticket: Ticket) -> None:
    ticket = replace(ticket, stopping=True)
    handle = _collect(desk, attempt, ticket).handle if attempt.state == "running" else attempt.handle
    if attempt.state != "queued":
        desk.runner(attempt.runner.kind).cancel(ticket, handle)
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
            records.inbox.add(
                "pull", max(now, comment.sent_at + desk.settings.progress_interval if comment else 0), number
            )
    return progress


def _end(desk: Desk, attempt: Attempt, ticket: Ticket, state: State, reason: str, last: Progress | None = None) -> None:
    _record_end(desk, attempt, ticket.job, state, reason)
    try:
        desk.runner(attempt.runner.kind).cancel(ticket, last.handle if last else attempt.handle)
    except (RunnerError, GitHubError, Deferred, OSError) as error:
        log.warning("cannot clear up after a job", extra={"job": attempt.ticket, "error": str(error)})


def _record_end(desk: Desk, attempt: Attempt, job: Job, state: State, reason: str) -> None:
    records, comparison, now = desk.records, job.comparison, desk.clock.now()
    # Worked out before the transaction, which webhooks wait for.
    found = None
    if attempt.priority == Priority.TRUNK and attempt.state != "queued":
        rounds = _update_history(desk, comparison)
        found = trunk_readings(records, comparison, rounds) if state == "done" else None
    with records.database.transaction():
        records.jobs.end(attempt, state, reason, now)
        for number in records.jobs.needed_by(attempt.work):
            records.inbox.add("trunk", now) if number == TRUNK else records.inbox.add("pull", now, number)
        if found is not None:
            records.notes.set(f"measured {comparison.runner}", comparison.trees[-1].model_dump_json())
            keep_trunk_run(records, comparison, found, now)
    metrics.JOBS.labels(attempt.runner.name, state).inc()
    log.info("a job ended", extra={"job": attempt.ticket, "state": state, "reason": reason})


def _update_history(desk: Desk, comparison: Comparison) -> list[Round]:
    """Gives the rounds that the history is made of."""
    records, cases, runner = desk.records, comparison.cases, comparison.runner
    rounds = [compact(taken) for case in cases for taken in records.rounds.of_trunk(runner, case.key, WINDOW)]
    cells = history_of(cases, runner, rounds)
    if cells != records.histories.get(records.histories.latest(runner)):
        records.histories.add(runner, cells)
    return rounds


def _only(taken: Round, trees: set[str]) -> Round:
    return taken.model_copy(update={"samples": tuple(sample for sample in taken.samples if sample.tree in trees)})
