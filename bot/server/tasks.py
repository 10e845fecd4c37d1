"""Works through a repository's inbox."""

import logging
from collections.abc import Callable, Sequence

from drperf.bot import metrics
from drperf.bot.commands.merge import follow_merges
from drperf.bot.commands.obey import obey_commands
from drperf.bot.desk import Desk
from drperf.bot.github.allowance import Deferred, Urgency
from drperf.bot.github.api import GitHubError
from drperf.bot.reconcile.merge_queue import report_merge_groups
from drperf.bot.reconcile.post import send_posts
from drperf.bot.reconcile.pulls import reconcile_pulls
from drperf.bot.reconcile.schedule import hear_of_run, tend_jobs
from drperf.bot.reconcile.trunk import follow_trunk
from drperf.bot.server.prune import prune
from drperf.bot.server.sweep import follow_branch, sweep
from drperf.bot.store.inbox import Entry
from drperf.bot.store.repositories import LeaseLost
from drperf.perf.git import GitError

log = logging.getLogger(__name__)

# PRs that are due together are read together, so that a new stack is seen whole.
_BATCH = 20
_BULK_BATCH = 5


def do_next_task(desk: Desk, added_at: float, busy_for: float, on_error: Callable[[Exception], None]) -> bool:
    """False when nothing is due. A task that fails is tried again later, and holds up no other."""
    inbox = desk.records.inbox
    due = inbox.due(desk.clock.now(), _BATCH, busy_for)
    if not due:
        return False
    first = due[0]
    if first.bulk and (seconds := desk.allowance.wait_for_spare()):
        inbox.delay_bulk(desk.clock.now() + seconds)
        return True
    alike = [entry for entry in due if (entry.kind, entry.failures, entry.bulk) == ("pull", 0, first.bulk)]
    entries = alike[: _BULK_BATCH if first.bulk else None] if first in alike else [first]
    about = {"repository": desk.repository.info.full_name, "task": first.kind, "subjects": [e.subject for e in entries]}
    try:
        with metrics.TASKS.labels(first.kind).time():
            if first.kind == "pull":
                _do_pulls(desk, entries)
            else:
                inbox.finish(first, _do(desk, first, added_at))
        log.debug("did a task", extra=about)
    except Deferred as deferred:
        for entry in entries:
            inbox.delay(entry, desk.clock.now() + deferred.seconds)
    except LeaseLost:
        raise
    except Exception as error:
        expected = isinstance(error, GitHubError | GitError)
        log.log(logging.WARNING if expected else logging.ERROR, str(error), exc_info=not expected, extra=about)
        metrics.ERRORS.labels(first.kind).inc()
        for entry in entries:
            inbox.fail(entry, desk.clock.now())
        on_error(error)
    return True


def _do_pulls(desk: Desk, entries: Sequence[Entry]) -> None:
    records = desk.records
    numbers = {int(entry.subject) for entry in entries}
    # Their stacks are reconciled whole, so the other members' entries are done with as well.
    others = records.inbox.of_pulls(linked := records.pulls.linked(numbers) - numbers)
    again = reconcile_pulls(desk, numbers | linked, all(entry.bulk for entry in (*entries, *others)))
    with records.database.transaction():
        for entry in (*entries, *others):
            records.inbox.finish(entry)
        for number, due in again.items():
            records.inbox.add("pull", due, number, bulk=True)


def _do(desk: Desk, entry: Entry, added_at: float) -> float | None:
    """Gives the time at which to do it again."""
    match entry.kind:
        case "commands":
            obey_commands(desk)
        case "merges":
            return follow_merges(desk)
        case "verdicts":
            return send_posts(desk, [Urgency.VERDICT])
        case "comments":
            return send_posts(desk, [Urgency.COMMENT, Urgency.PROGRESS])
        case "run":
            hear_of_run(desk, entry.subject)
        case "prune":
            return prune(desk)
        case "jobs":
            return tend_jobs(desk)
        case "branch":
            follow_branch(desk, entry.subject)
        case "trunk":
            follow_trunk(desk)
        case "queue":
            report_merge_groups(desk)
        case "sweep":
            return sweep(desk, added_at)
    return None
