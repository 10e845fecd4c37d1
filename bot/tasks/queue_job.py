"""Queues an attempt at a requested job, with backoff after failures."""

from drperf.bot.model.config import RunnerClass
from drperf.bot.model.jobs import MAX_FAILURES, JobPriority, JobRequest, given_up
from drperf.bot.tasks.context import TaskContext
from drperf.perf.measure.device import default_device
from drperf.perf.model.case import Device

RETRY_SECONDS = 10


def device_of(runner: RunnerClass) -> Device:
    """Return the device that a runner class measures on. It also decides the skips and the suites' sizes."""
    return runner.known_device or default_device()


def ensure_queued(context: TaskContext, request: JobRequest, bulk: bool = False) -> bool:
    """Queue or update an attempt if the job needs one. Return whether the job is queued or running."""
    jobs, now = context.store.jobs, context.clock.now()
    attempts = jobs.attempts(request.key)
    last = attempts[-1] if attempts else None
    if last and last.state in ("starting", "running"):
        return True
    if not request.wanted or (given_up(attempts, now) and not request.is_retry):
        return False
    failures = sum(attempt.state == "failed" for attempt in attempts)
    priority = request.priority
    if bulk and priority == JobPriority.AUTOMATIC and not failures:
        priority = last.priority if last and last.state == "queued" else JobPriority.CATCH_UP
    if last and last.state == "queued":
        due = last.due if failures else request.not_before
        jobs.revise(last, request.job, request.runner, priority, due)
    else:
        due = max(request.not_before, now + RETRY_SECONDS * min(failures, MAX_FAILURES) ** 2)
        jobs.queue(request.key, request.job, request.runner, priority, due)
    context.store.tasks.add("jobs", max(due, now))
    return True
