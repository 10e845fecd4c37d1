"""Starts, polls and cancels one job."""

import contextlib
import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from drperf.bot import telemetry
from drperf.bot.clock import retry_delay
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.model.jobs import BISECT_JOB, Attempt, Handle, JobPriority, JobState
from drperf.bot.plan.audit import missed_by_proof
from drperf.bot.projections.misses import save_misses
from drperf.bot.projections.runs import record_of_run
from drperf.bot.projections.save import save_names, save_trunk_run, trunk_readings
from drperf.bot.runners.interface import Progress, RunnerError, Submission
from drperf.bot.runners.results import MAX_JOB_BYTES, check_round, on_device
from drperf.bot.store import DatabaseError
from drperf.bot.store.repositories import LeaseLost
from drperf.bot.tasks.await_wheels import WheelOverdue, forget_wait, has_wheels, requeue_for_wheel
from drperf.bot.tasks.bisect.attempts import moves_of, record_attempt
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.history import update_history
from drperf.perf.git import GitError
from drperf.perf.judge import next_orders
from drperf.perf.judge.compact import compact
from drperf.perf.model.comparison import Tree
from drperf.perf.model.findings import Finding
from drperf.perf.model.job import Ending, Job

log = logging.getLogger(__name__)

_BACKOFF_SECONDS = 20
_START_TIMEOUT = 1800
# GitHub has runs that answer every cancel with a 500.
_CANCEL_TRIES = 4
_FAULT_TRIES = 5
_UPLOAD_SECONDS = 120

Step = Literal["await", "start", "poll", "cancel"]


def advance(context: TaskContext, attempt: Attempt, step: Step, pace: float = 0) -> None:
    """Take one step of a job, and back off if that fails. `pace` is the least number of seconds to the next poll."""
    try:
        _advance(context, attempt, step, pace)
    except (DatabaseError, LeaseLost):
        raise
    except Exception:
        # Re-raise so that the error is logged. The task's retry skips this job, so that it blocks no other.
        if attempt.errors < _FAULT_TRIES:
            _back_off(context, attempt)
        else:
            _record_end(context, attempt, None, "failed", "the server cannot handle the job; its log says why")
        raise


def _advance(context: TaskContext, attempt: Attempt, step: Step, pace: float) -> None:
    jobs, now = context.store.jobs, context.clock.now()
    job = jobs.content(attempt)
    submission = Submission(attempt.ticket, job, attempt.runner, attempt.started_at or now)
    try:
        try:
            match step:
                case "await":
                    has_wheels(context, attempt, job)
                case "start":
                    _start(context, attempt, submission)
                case "poll":
                    _poll(context, attempt, submission, pace)
                case "cancel":
                    _cancel(context, attempt, submission)
        except WheelOverdue as overdue:
            _record_end(context, attempt, None, "failed", str(overdue))
            if attempt.state != "queued":
                _clean_up(context, submission, attempt.handle)
        except RunnerError as error:
            _fail(context, attempt, submission, str(error), attempt.handle)
    except RateLimited as limited:
        jobs.hold(attempt, now + limited.seconds)
    except (GitHubError, GitError, OSError) as error:
        log.warning("cannot %s a job", step, extra={"job": attempt.ticket, "error": str(error)})
        if (
            attempt.state == "queued"
            and attempt.errors >= _FAULT_TRIES
            and isinstance(error, GitHubError)
            and error.refused
        ):
            _record_end(
                context, attempt, None, "failed", f"its wheels cannot be looked for; run `drperf doctor`. {error}"
            )
        elif attempt.state == "starting" and now - submission.issued_at > _START_TIMEOUT:
            _record_end(context, attempt, job, "failed", "the job could not be started; the server's log says why")
            _clean_up(context, submission, attempt.handle)
        else:
            _back_off(context, attempt)


def _back_off(context: TaskContext, attempt: Attempt) -> None:
    until = context.clock.now() + retry_delay(attempt.errors, _BACKOFF_SECONDS, 300)
    context.store.jobs.hold(attempt, until, attempt.errors + 1)


def _start(context: TaskContext, attempt: Attempt, submission: Submission) -> None:
    store, job = context.store, submission.job
    comparison = job.comparison
    if attempt.state == "queued":
        if not has_wheels(context, attempt, job):
            return
        resumes = attempt.kind.is_evidence and not attempt.kind.feeds_history
        known = on_device(store.rounds.about(comparison), job.device) if resumes else []
        trees = {tree.tree for tree in comparison.trees}
        rounds = tuple(compact(taken).of_trees(trees) for taken in known) if resumes else job.rounds
        seed = random.Random(attempt.ticket).getrandbits(31)
        # Only these kinds have a comment that shows a diagnosis.
        explains = job.explains_failures and attempt.kind.task in ("pull", "bisect")
        job = job.model_copy(update={"rounds": rounds, "seed": seed, "explains_failures": explains})
        context.repository.before_write()
        store.jobs.mark_starting(attempt, job, submission.issued_at)
    wanted = set() if job.bisects else {order.case.key for order in next_orders(comparison, job.rounds)}
    # Rounds from the surviving shards of failed attempts count towards `at_least`.
    earlier = tuple(f"{other.ticket}-" for other in store.jobs.attempts(attempt.work) if other.state == "failed")
    fresh = Counter(taken.case for taken in job.rounds if taken.id.startswith(earlier) and taken.is_timed)
    wanted |= {key for key in comparison.every_case if fresh[key] < job.at_least}
    # The plan asked for rounds, so if the job's own rounds leave no case unsettled, run every case.
    unsettled = tuple(key for key in comparison.every_case if not wanted or key in wanted)
    # Only durations from before the first start, so that a repeated start shards alike and finds its own run.
    durations = store.rounds.durations(comparison.runner, unsettled, submission.issued_at)
    runner = context.runner(attempt.runner.kind)
    submission = Submission(attempt.ticket, job, attempt.runner, submission.issued_at, unsettled, durations)
    handle = runner.start(submission, attempt.state == "starting")
    store.jobs.mark_running(attempt, handle, None, 0, context.clock.now() + runner.poll_interval)
    log.info(
        "started a job", extra={"job": attempt.ticket, "runner": comparison.runner, "trees": len(comparison.trees)}
    )


def _poll(context: TaskContext, attempt: Attempt, submission: Submission, pace: float) -> None:
    progress = _collect(context, attempt, submission, pace)
    missing = progress.ending.missing_wheel if progress.ending else None
    if missing is not None and requeue_for_wheel(context, attempt, submission.job, missing):
        _clean_up(context, submission, progress.handle)
    elif progress.failure or (progress.ending and not progress.ending.settled and submission.job.at_most is None):
        reason = progress.failure or (progress.ending and progress.ending.reason) or "the job ended early"
        _fail(context, attempt, submission, reason, progress.handle)
    elif progress.ending:
        _record_end(context, attempt, submission.job, "done", "", progress.ending)
        _clean_up(context, submission, progress.handle)
    elif attempt.errors:
        context.store.jobs.reset_errors(attempt)


def _cancel(context: TaskContext, attempt: Attempt, submission: Submission) -> None:
    submission = replace(submission, stopping=True)
    progress = _collect(context, attempt, submission) if attempt.state == "running" else None
    if attempt.state != "queued":
        _stop(context, attempt, submission, progress.handle if progress else attempt.handle)
    if progress and not (progress.ending or progress.failure) and _awaits_upload(context, attempt):
        context.store.jobs.hold(attempt, context.clock.now() + context.runner(attempt.runner.kind).poll_interval)
    else:
        _record_end(context, attempt, submission.job, "cancelled", "")


def _awaits_upload(context: TaskContext, attempt: Attempt) -> bool:
    """Return whether to wait for a preempted bisection's rounds, which Actions uploads only as its run ends."""
    store, now = context.store, context.clock.now()
    if not (attempt.kind is BISECT_JOB and attempt.runner.kind == "actions" and store.jobs.needed_by(attempt.work)):
        return False
    since = float(store.notes.get(_stopping_note(attempt)) or now)
    store.notes.set(_stopping_note(attempt), str(since))
    return now < since + _UPLOAD_SECONDS


def _stopping_note(attempt: Attempt) -> str:
    return f"stopping {attempt.id}"


def _collect(context: TaskContext, attempt: Attempt, submission: Submission, pace: float = 0) -> Progress:
    """Poll the runner, store the new rounds, and enqueue a progress update for the PRs that need the job."""
    store, runner = context.store, context.runner(attempt.runner.kind)
    progress = runner.poll(submission, attempt.handle)
    now, received = context.clock.now(), attempt.received
    for taken in progress.rounds:
        check_round(taken, submission.job)
    if progress.rounds:
        if not received:
            save_names(store, submission.job.of_ends().comparison)
        received += store.rounds.add(progress.rounds, attempt, now)
        # Only trunk's own runs are believed, or one PR could have another excused.
        for taken in progress.rounds if attempt.kind.feeds_history else ():
            for record in taken.records:
                store.records.add(taken.runner, taken.case, record, now)
    if received > MAX_JOB_BYTES:
        raise RunnerError(f"its results are larger than {MAX_JOB_BYTES >> 20} MB")
    store.diagnoses.add(progress.diagnoses, attempt)
    if progress.files:
        store.job_files.add(progress.files, attempt)
    due = now + max(runner.poll_interval, 0 if runner.embedded else pace)
    has_news = progress.rounds or progress.diagnoses
    with store.database.transaction():
        store.jobs.mark_running(attempt, progress.handle, progress.url or attempt.url, received, due)
        for number in store.jobs.needed_by(attempt.work) if has_news and attempt.kind.task == "pull" else ():
            comment = store.outbox.get(number, "comment")
            show_at = max(now, comment.sent_at + context.settings.progress_interval) if comment else now
            store.tasks.add("pull", show_at, number, bulk=attempt.priority == JobPriority.CATCH_UP)
    return progress


def _fail(context: TaskContext, attempt: Attempt, submission: Submission, reason: str, handle: Handle) -> None:
    """Mark an attempt as failed. Its run is stopped first, so that it never occupies a machine beside its retry."""
    with contextlib.suppress(RunnerError):
        _stop(context, attempt, submission, handle)
    _record_end(context, attempt, submission.job, "failed", reason)


def _stop(context: TaskContext, attempt: Attempt, submission: Submission, handle: Handle) -> None:
    if attempt.errors < _CANCEL_TRIES:
        context.runner(attempt.runner.kind).cancel(submission, handle)
    else:
        _clean_up(context, submission, handle)


def _clean_up(context: TaskContext, submission: Submission, handle: Handle) -> None:
    try:
        context.runner(submission.runner.kind).cancel(submission, handle)
    except (RunnerError, GitHubError, RateLimited, OSError) as error:
        log.warning("cannot clear up after a job", extra={"job": submission.key, "error": str(error)})


def _record_end(
    context: TaskContext, attempt: Attempt, job: Job | None, state: JobState, reason: str, ending: Ending | None = None
) -> None:
    store, comparison, now = context.store, job and job.comparison, context.clock.now()
    # Computed before the transaction, which webhooks wait for.
    readings, record, misses, moves = None, None, [], []
    if job and comparison and attempt.kind.feeds_history and attempt.state != "queued":
        history = store.histories.get(store.histories.latest(comparison.runner))
        rounds = update_history(context, comparison, job.device)
        readings = trunk_readings(store, comparison, rounds) if state == "done" else None
        record = record_of_run(store, context.mirror.git, comparison, rounds, now) if state == "done" else None
        moves = moves_of(store, comparison, rounds, history, record) if record else []
        misses = missed_by_proof(comparison, store.rounds.of_attempt(attempt)) if comparison.pairs else []
    with store.database.transaction():
        store.jobs.end(attempt, state, reason, now)
        if state != "failed":
            forget_wait(context, attempt)
        # Requeue a preempted background job at background priority.
        preempted = (attempt.priority, state) == (JobPriority.CATCH_UP, "cancelled")
        for number in store.jobs.needed_by(attempt.work):
            store.tasks.add(attempt.kind.task, now, number if attempt.kind.task == "pull" else "", bulk=preempted)
        if comparison and misses:
            _report_misses(context, comparison.trees[-1], misses)
        if comparison and readings is not None:
            store.notes.set(f"measured {comparison.runner}", comparison.trees[-1].model_dump_json())
            save_trunk_run(store, comparison, readings, now, record)
            store.bisections.note_moves(comparison.runner, moves)
            store.tasks.add("bisect", now)
        if attempt.kind is BISECT_JOB:
            store.notes.delete(_stopping_note(attempt))
            record_attempt(store, attempt, ending, now)
    telemetry.JOBS.labels(attempt.runner.name, state).inc()
    log.info("a job ended", extra={"job": attempt.ticket, "state": state, "reason": reason})


def _report_misses(context: TaskContext, tip: Tree, misses: Sequence[Finding]) -> None:
    """Turn the proof off for these cells. The sync of trunk that follows has every open PR judged again."""
    found = {f.cell: f"{f.case} {f.mode} at {tip.commit or tip.tree:.12}: {f.reason[:300]}" for f in misses}
    save_misses(context.store, found)
    for cell, miss in found.items():
        telemetry.PROOF_MISSES.inc()
        log.error("the same-program proof was wrong, and is now off for this cell", extra={"cell": cell, "miss": miss})
