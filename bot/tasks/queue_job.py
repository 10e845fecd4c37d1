"""Work that should be done, and the rule for trying it again."""

from drperf.bot.model.config import Config, RunnerClass
from drperf.bot.model.jobs import JobPriority, JobRequest, given_up
from drperf.bot.tasks.context import TaskContext
from drperf.perf.measure.device import default_device
from drperf.perf.model.case import Device
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.job import Job

RETRY_SECONDS = 10


def job_for(
    comparison: Comparison, config: Config, runner: RunnerClass, at_least: int = 0, at_most: int | None = None
) -> Job:
    return Job(
        comparison=comparison,
        at_least=at_least,
        at_most=at_most,
        budget=config.budget,
        device=device_of(runner),
        python=runner.python or config.environment.python,
    )


def device_of(runner: RunnerClass) -> Device:
    """The one device that a class measures. It also picks the skips and the suites' sizes."""
    return runner.known_device or default_device()


def ensure_queued(context: TaskContext, work: JobRequest, bulk: bool = False) -> bool:
    """Queues an attempt if one is due. Says whether the work is queued or under way."""
    jobs, now = context.store.jobs, context.clock.now()
    attempts = jobs.attempts(work.key)
    last = attempts[-1] if attempts else None
    if last and last.state in ("starting", "running"):
        return True
    if not work.wanted or given_up(attempts):
        return False
    failures = sum(attempt.state == "failed" for attempt in attempts)
    priority = work.priority
    if bulk and priority == JobPriority.AUTOMATIC and not failures:
        priority = last.priority if last and last.state == "queued" else JobPriority.CATCH_UP
    if last and last.state == "queued":
        due = last.due if failures else work.not_before
        jobs.revise(last, work.job, work.runner, priority, due)
    else:
        due = max(work.not_before, now + RETRY_SECONDS * failures**2)
        jobs.queue(work.key, work.job, work.runner, priority, due)
    context.store.tasks.add("jobs", max(due, now))
    return True
