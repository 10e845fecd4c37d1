"""Takes the next task from a repository's queue, and calls its handler."""

import logging
from collections.abc import Callable, Sequence

from drperf.bot import telemetry
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.model.tasks import TaskKind
from drperf.bot.model.writes import WritePriority
from drperf.bot.store.repositories import LeaseLost
from drperf.bot.store.task_queue import Task
from drperf.bot.tasks.bisect.follow import follow_bisections
from drperf.bot.tasks.commands.execute import execute_commands
from drperf.bot.tasks.commands.merge import follow_merges
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.flush_outbox import flush_outbox
from drperf.bot.tasks.merge_groups import report_merge_groups
from drperf.bot.tasks.prune import prune
from drperf.bot.tasks.schedule_jobs import on_run_completed, schedule_jobs
from drperf.bot.tasks.sweep import on_branch_pushed, sweep
from drperf.bot.tasks.sync_stack import sync_pulls
from drperf.bot.tasks.sync_trunk import sync_trunk
from drperf.perf.git import GitError

log = logging.getLogger(__name__)

# Each gets the task's subject, and returns when to run it again, if at all. `pull` tasks are batched: see `_sync`.
HANDLERS: dict[TaskKind, Callable[[TaskContext, str], float | None]] = {
    "withdrawals": lambda context, _: flush_outbox(context, [WritePriority.WITHDRAWAL]),
    "commands": lambda context, _: execute_commands(context),
    "merges": lambda context, _: follow_merges(context),
    "branch": on_branch_pushed,
    "trunk": lambda context, _: sync_trunk(context),
    "run": on_run_completed,
    "sweep": lambda context, _: sweep(context),
    "verdicts": lambda context, _: flush_outbox(context, [WritePriority.VERDICT]),
    "queue": lambda context, _: report_merge_groups(context),
    "bisect": lambda context, _: follow_bisections(context),
    "jobs": lambda context, _: schedule_jobs(context),
    "comments": lambda context, _: flush_outbox(context, [WritePriority.COMMENT, WritePriority.PROGRESS]),
    "later": lambda context, subject: _enqueue_now(context, subject),
    "prune": lambda context, _: prune(context),
}
# PRs that are due together are read together, so that a new stack is seen whole.
_BATCH = 20
_BULK_BATCH = 5


def run_next_task(context: TaskContext, busy_for: float, on_error: Callable[[Exception], None]) -> bool:
    """Return False if nothing is due. A task that fails is retried with backoff, and holds up no other."""
    queue = context.store.tasks
    due = queue.due(context.clock.now(), _BATCH, busy_for)
    if not due:
        return False
    first = due[0]
    if first.bulk and not first.is_recheck and (seconds := context.rate_limiter.wait_for_spare()):
        queue.delay_bulk(context.clock.now() + seconds)
        return True
    alike = [task for task in due if (task.kind, task.failures, task.rank) == ("pull", 0, first.rank)]
    batch = alike[: _BULK_BATCH if first.bulk else None] if first in alike else [first]
    subjects = [task.subject for task in batch]
    about = {"repository": context.repository.info.full_name, "task": first.kind, "subjects": subjects}
    try:
        with telemetry.TASKS.labels(first.kind).time():
            if first.kind == "pull":
                _sync(context, batch)
            else:
                queue.finish(first, HANDLERS[first.kind](context, first.subject))
        log.debug("did a task", extra=about)
    except RateLimited as limited:
        for task in batch:
            queue.delay(task, context.clock.now() + limited.seconds)
    except LeaseLost:
        raise
    except Exception as error:
        expected = isinstance(error, GitHubError | GitError)
        log.log(logging.WARNING if expected else logging.ERROR, str(error), exc_info=not expected, extra=about)
        telemetry.ERRORS.labels(first.kind).inc()
        for task in batch:
            queue.fail(task, context.clock.now())
        on_error(error)
    return True


def _enqueue_now(context: TaskContext, subject: str) -> None:
    """Enqueue what has waited for a set time: a PR, the bisections, or with no subject the merge queue."""
    if subject.isdigit():
        context.store.tasks.add("pull", context.clock.now(), subject, bulk=True)
    else:
        context.store.tasks.add("bisect" if subject == "bisect" else "queue", context.clock.now())


def _sync(context: TaskContext, batch: Sequence[Task]) -> None:
    """Sync the stacks of a batch of PRs. That also finishes the tasks of the stacks' other PRs."""
    store, numbers = context.store, {int(task.subject) for task in batch}
    others = store.tasks.of_pulls(linked := store.pulls.linked(numbers) - numbers)
    again = sync_pulls(context, numbers | linked, all(task.bulk for task in (*batch, *others)))
    with store.database.transaction():
        for task in (*batch, *others):
            store.tasks.finish(task)
        for number, due in again.items():
            store.tasks.add("pull", due, number, bulk=True)
