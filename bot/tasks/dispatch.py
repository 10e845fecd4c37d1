"""Works through a repository's inbox."""

import logging
from collections.abc import Callable, Sequence

from drperf.bot import telemetry
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.model.writes import WritePriority
from drperf.bot.store.repositories import LeaseLost
from drperf.bot.store.task_queue import Task
from drperf.bot.tasks.commands.execute import execute_commands
from drperf.bot.tasks.commands.merge import follow_merges
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.flush_outbox import flush_outbox
from drperf.bot.tasks.merge_groups import report_merge_groups
from drperf.bot.tasks.prune import prune
from drperf.bot.tasks.schedule_jobs import on_run_completed, schedule_jobs
from drperf.bot.tasks.sweep import follow_branch, sweep
from drperf.bot.tasks.sync_stack import sync_pulls
from drperf.bot.tasks.sync_trunk import sync_trunk
from drperf.perf.git import GitError

log = logging.getLogger(__name__)

# PRs that are due together are read together, so that a new stack is seen whole.
_BATCH = 20
_BULK_BATCH = 5


def do_next_task(context: TaskContext, added_at: float, busy_for: float, on_error: Callable[[Exception], None]) -> bool:
    """False when nothing is due. A task that fails is tried again later, and holds up no other."""
    tasks = context.store.tasks
    due = tasks.due(context.clock.now(), _BATCH, busy_for)
    if not due:
        return False
    first = due[0]
    if first.bulk and (seconds := context.rate_limiter.wait_for_spare()):
        tasks.delay_bulk(context.clock.now() + seconds)
        return True
    alike = [entry for entry in due if (entry.kind, entry.failures, entry.bulk) == ("pull", 0, first.bulk)]
    entries = alike[: _BULK_BATCH if first.bulk else None] if first in alike else [first]
    about = {
        "repository": context.repository.info.full_name,
        "task": first.kind,
        "subjects": [e.subject for e in entries],
    }
    try:
        with telemetry.TASKS.labels(first.kind).time():
            if first.kind == "pull":
                _do_pulls(context, entries)
            else:
                tasks.finish(first, _do(context, first, added_at))
        log.debug("did a task", extra=about)
    except RateLimited as limited:
        for entry in entries:
            tasks.delay(entry, context.clock.now() + limited.seconds)
    except LeaseLost:
        raise
    except Exception as error:
        expected = isinstance(error, GitHubError | GitError)
        log.log(logging.WARNING if expected else logging.ERROR, str(error), exc_info=not expected, extra=about)
        telemetry.ERRORS.labels(first.kind).inc()
        for entry in entries:
            tasks.fail(entry, context.clock.now())
        on_error(error)
    return True


def _do_pulls(context: TaskContext, entries: Sequence[Task]) -> None:
    store = context.store
    numbers = {int(entry.subject) for entry in entries}
    # Their stacks are reconciled whole, so the other members' entries are done with as well.
    others = store.tasks.of_pulls(linked := store.pulls.linked(numbers) - numbers)
    again = sync_pulls(context, numbers | linked, all(entry.bulk for entry in (*entries, *others)))
    with store.database.transaction():
        for entry in (*entries, *others):
            store.tasks.finish(entry)
        for number, due in again.items():
            store.tasks.add("pull", due, number, bulk=True)


def _do(context: TaskContext, entry: Task, added_at: float) -> float | None:
    """Gives the time at which to do it again."""
    match entry.kind:
        case "commands":
            execute_commands(context)
        case "merges":
            return follow_merges(context)
        case "verdicts":
            return flush_outbox(context, [WritePriority.VERDICT])
        case "comments":
            return flush_outbox(context, [WritePriority.COMMENT, WritePriority.PROGRESS])
        case "run":
            on_run_completed(context, entry.subject)
        case "prune":
            return prune(context)
        case "jobs":
            return schedule_jobs(context)
        case "branch":
            follow_branch(context, entry.subject)
        case "trunk":
            sync_trunk(context)
        case "queue":
            report_merge_groups(context)
        case "sweep":
            return sweep(context, added_at)
    return None
