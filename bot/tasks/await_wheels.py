"""Keeps a job queued while CI builds its wheels, so that it holds no runner and uses up no retry."""

from drperf.bot.github.wheels import POLL_SECONDS, survey_wheels
from drperf.bot.model.jobs import Attempt
from drperf.bot.tasks.context import TaskContext
from drperf.perf.environments.wanted_wheels import WantedWheel, wanted_wheels
from drperf.perf.model.job import Job
from drperf.perf.model.reasons import Reason

# Where only a runner can see the wheels, each look takes one for a moment.
_RUNNER_POLL_SECONDS = 600


class WheelOverdue(Exception):
    """The wait has reached its limit. The message is shown on the PR."""


def has_wheels(context: TaskContext, attempt: Attempt, job: Job) -> bool:
    """Return whether a queued job may start, and postpone it if not. Raise `WheelOverdue` once the wait is over."""
    survey = survey_wheels(context.repository, _wanted(context, job), context.mirror.path)
    if survey.missing:
        _postpone(context, attempt, survey.missing, POLL_SECONDS)
    elif attempt.awaits:
        with context.store.database.transaction():
            context.store.jobs.postpone(attempt, "", context.clock.now())
            if survey.is_complete:
                _update_pulls(context, attempt)
    return survey.missing is None


def requeue_for_wheel(context: TaskContext, attempt: Attempt, job: Job, tree: int) -> bool:
    """Put back a job whose runner found no wheel for the tree at this index. Return False if it needs none."""
    named = [each.tree for each in job.comparison.trees[tree : tree + 1]]
    wheel = next((wheel for wheel in _wanted(context, job) if wheel.tree in named), None)
    if wheel:
        _postpone(context, attempt, wheel, _RUNNER_POLL_SECONDS)
    return wheel is not None


def forget_wait(context: TaskContext, attempt: Attempt) -> None:
    context.store.notes.delete(_note(attempt))


def _wanted(context: TaskContext, job: Job) -> list[WantedWheel]:
    # Not the cases that a PR adds: their addresses are the PR's choice, and the server must not visit those.
    return wanted_wheels(context.mirror.git, job.of_ends().comparison, job.comparison.cases)


def _postpone(context: TaskContext, attempt: Attempt, wheel: WantedWheel, seconds: float) -> None:
    store, now, limit = context.store, context.clock.now(), wheel.environment.timeout
    # A job's retries share one wait. A command's reset of the retries starts a new one.
    noted = (store.notes.get(_note(each)) for each in store.jobs.attempts(attempt.work))
    since = min((float(note) for note in noted if note), default=now)
    if now >= since + limit:
        raise WheelOverdue(str(Reason("wheel_overdue", wheel=wheel.description, minutes=limit / 60)))
    awaits = str(Reason("awaiting_wheel", wheel=wheel.description, minutes=limit / 60))
    with store.database.transaction():
        store.notes.set(_note(attempt), str(since))
        store.jobs.postpone(attempt, awaits, min(now + seconds, since + limit))
        if awaits != attempt.awaits:
            _update_pulls(context, attempt)


def _update_pulls(context: TaskContext, attempt: Attempt) -> None:
    if attempt.kind.task == "pull":
        context.store.tasks.add_pulls(context.store.jobs.needed_by(attempt.work), context.clock.now())


def _note(attempt: Attempt) -> str:
    return f"awaits a wheel {attempt.id}"
