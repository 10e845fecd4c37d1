"""Work that should be done, and the rule for trying it again."""

from collections.abc import Sequence
from dataclasses import dataclass

from drperf.bot.config import Config, RunnerClass
from drperf.bot.desk import Desk
from drperf.bot.store.jobs import OPEN, Attempt, Priority
from drperf.perf.case import Device
from drperf.perf.comparison import Comparison
from drperf.perf.job import Job
from drperf.perf.measure.device import default_device

MAX_FAILURES = 3
# A job can end settled and still leave the bot wanting more, as when a shard judged without the others' cells.
MAX_ATTEMPTS = 6
RETRY_SECONDS = 10


@dataclass(frozen=True)
class Work:
    key: str
    runner: RunnerClass
    job: Job
    priority: Priority
    numbers: frozenset[int]
    """The PRs that it is for."""
    wanted: bool
    """If not, an attempt that is under way may finish, and no other starts."""
    not_before: float = 0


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


def given_up(attempts: Sequence[Attempt]) -> str | None:
    """Why no more attempts are made, once that is so."""
    failures = [attempt for attempt in attempts if attempt.state == "failed"]
    if any(attempt.state in OPEN for attempt in attempts):
        return None
    if len(failures) >= MAX_FAILURES:
        return f"{failures[-1].reason} (tried {len(failures)} times)"
    return f"{len(attempts)} jobs did not settle it" if len(attempts) >= MAX_ATTEMPTS else None


def ensure(desk: Desk, work: Work, bulk: bool = False) -> bool:
    """Queues an attempt if one is due. Says whether the work is queued or under way."""
    jobs, now = desk.records.jobs, desk.clock.now()
    attempts = jobs.attempts(work.key)
    last = attempts[-1] if attempts else None
    if last and last.state in ("starting", "running"):
        return True
    if not work.wanted or given_up(attempts):
        return False
    failures = sum(attempt.state == "failed" for attempt in attempts)
    priority = work.priority
    if bulk and priority == Priority.AUTOMATIC and not failures:
        priority = last.priority if last and last.state == "queued" else Priority.CATCH_UP
    if last and last.state == "queued":
        due = last.due if failures else work.not_before
        jobs.revise(last, work.job, work.runner, priority, due)
    else:
        due = max(work.not_before, now + RETRY_SECONDS * failures**2)
        jobs.queue(work.key, work.job, work.runner, priority, due)
    desk.records.inbox.add("jobs", max(due, now))
    return True
