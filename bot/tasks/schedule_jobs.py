"""Decides which of a repository's jobs start, are polled and are cancelled."""

from collections import Counter
from collections.abc import Sequence

from drperf.bot.model.jobs import Attempt, JobPriority
from drperf.bot.model.writes import WritePriority
from drperf.bot.tasks.advance_job import advance
from drperf.bot.tasks.context import TaskContext

# Each running Actions job adds this to the poll interval, which caps polls at 450 an hour.
_POLL_SECONDS_PER_JOB = 8
# Small batches let more urgent tasks run in between.
_STARTS_PER_TASK = 10


def schedule_jobs(context: TaskContext) -> float | None:
    """Cancel, poll and start the jobs that are due. Return when to run again, or None if no job is open."""
    jobs, now = context.store.jobs, context.clock.now()
    attempts, needed = jobs.open(), jobs.needed()
    pace = _POLL_SECONDS_PER_JOB * sum(a.state != "queued" and a.runner.kind == "actions" for a in attempts)
    for attempt in attempts:
        if attempt.held_until > now:
            continue
        if attempt.work not in needed or _is_preempted(attempt, attempts, now):
            if attempt.state != "queued" and (seconds := _rate_limit_wait(context, attempt, WritePriority.DISPATCH)):
                jobs.hold(attempt, now + seconds)
            else:
                advance(context, attempt, "cancel")
        elif attempt.awaits and attempt.due <= now:
            advance(context, attempt, "await")
        elif attempt.state == "starting" and attempt.due <= now:
            advance(context, attempt, "start")
        elif attempt.state == "running" and attempt.due <= now:
            # An artifact is listed a while after its run has ended, so poll often just after that webhook.
            advance(context, attempt, "poll", min(pace, now - (attempt.heard_at or 0)))
    # A job that has just ended may have settled what a queued one is for, so its PRs are synced first.
    before, attempts = attempts, jobs.open()
    if len(attempts) < len(before):
        return now
    held_until = _start_queued(context, attempts, now)
    return min([*held_until, *(a.due for a in jobs.open() if a.state != "queued" or a.due > now)], default=None)


def on_run_completed(context: TaskContext, ticket: str) -> None:
    context.store.jobs.poll_now(ticket, context.clock.now())
    context.store.tasks.add("jobs", context.clock.now())


def stop_embedded_jobs(context: TaskContext) -> None:
    """Cancel the jobs that run inside this server, at shutdown. The next server resumes from their stored rounds."""
    for attempt in context.store.jobs.open():
        if attempt.state != "queued" and context.runner(attempt.runner.kind).embedded:
            advance(context, attempt, "cancel")


def _start_queued(context: TaskContext, attempts: Sequence[Attempt], now: float) -> list[float]:
    """Start the queued jobs that have a free slot. Return the times at which to try the rest."""
    busy = Counter(attempt.runner.name for attempt in attempts if attempt.state != "queued")
    contended = {attempt.runner.name for attempt in attempts if _is_urgent(attempt)}
    held: dict[tuple[str, WritePriority], float] = {}
    started = 0
    for attempt in attempts:
        name, urgency = attempt.runner.name, _write_priority(attempt)
        has_room = busy[name] < attempt.runner.jobs and (_is_urgent(attempt) or name not in contended)
        if attempt.state != "queued" or attempt.due > now or not has_room or (name, urgency) in held:
            continue
        if (seconds := _rate_limit_wait(context, attempt, urgency)) or started == _STARTS_PER_TASK:
            held[name, urgency] = now + seconds
        else:
            advance(context, attempt, "start")
            busy[name] += 1
            started += 1
    # Run again at once: background jobs may have waited only for those that have now started.
    return [*held.values(), *[now] * bool(started)]


def _is_urgent(attempt: Attempt) -> bool:
    """Return whether the attempt is queued above background priority, and waits only for a slot."""
    return attempt.state == "queued" and not attempt.awaits and attempt.priority < JobPriority.BACKGROUND


def _is_preempted(attempt: Attempt, attempts: Sequence[Attempt], now: float) -> bool:
    """Return whether a running background job must give its slot to an urgent one. Its rounds are kept."""
    if attempt.priority < JobPriority.BACKGROUND or attempt.state == "queued":
        return False
    same = [other for other in attempts if other.runner.name == attempt.runner.name]
    running = [other for other in same if other.state != "queued"]
    waiting = sum(other.due <= now and _preempts(other, attempt) for other in same)
    shortfall = len(running) + waiting - attempt.runner.jobs
    return waiting > 0 and shortfall > 0 and attempt in running[-shortfall:]


def _preempts(queued: Attempt, running: Attempt) -> bool:
    """A bisection gives way to every PR. Not to trunk's runs, or on a busy trunk it would never end."""
    is_catching_up = (queued.state, queued.priority, queued.awaits) == ("queued", JobPriority.CATCH_UP, "")
    return _is_urgent(queued) or (is_catching_up and running.priority == JobPriority.BISECT)


def _write_priority(attempt: Attempt) -> WritePriority:
    return WritePriority.PROGRESS if attempt.priority == JobPriority.CATCH_UP else WritePriority.DISPATCH


def _rate_limit_wait(context: TaskContext, attempt: Attempt, urgency: WritePriority) -> float:
    """Return the seconds until the rate limit allows a start or a cancel. Only Actions needs a write for those."""
    return context.rate_limiter.wait(urgency) if attempt.runner.kind == "actions" else 0
