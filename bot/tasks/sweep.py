"""Finds what missed webhooks would have reported. It only reads GitHub, by the page and not by the PR."""

from drperf.bot.clock import DAY
from drperf.bot.github.api import PAGE_SIZE
from drperf.bot.github.ci import Ci
from drperf.bot.intake.ci_events import sweep_ci
from drperf.bot.intake.comments import receive_comment
from drperf.bot.model.ghstack_marks import folder_of
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.find_stacks import fingerprint
from drperf.bot.tasks.merge_groups import QUEUE_BRANCHES

# A comment can show up in the list a little after its time, and clocks differ.
_OVERLAP_SECONDS = 60
# A new PR that has been idle this long, as when the App is first installed, gets background priority.
_IDLE_SECONDS = DAY
# Any push changes every page of PRs, so long lists are read less often: 360 pages an hour at most.
_SECONDS_PER_PAGE = 10


def sweep(context: TaskContext) -> float:
    """Enqueue what has changed, and return when to sweep next. Commands from before the installation never run."""
    store, trunk, now = context.store, context.trunk, context.clock.now()
    store.tasks.add("trunk", now)
    store.tasks.add("prune", now)
    if trunk is None:
        store.notes.set("comments", str(now))
        return now + context.settings.sweep_seconds
    known, tips = store.pulls.fingerprints(), context.mirror.remote_branches()
    numbers = set()
    for pull in context.repository.open_pulls():
        numbers.add(pull.number)
        last = known.pop(pull.number, None)
        if last != fingerprint(pull, tips.get, trunk.branch):
            store.heads.record(pull)
            store.tasks.add(
                "pull", now, pull.number, bulk=not last and now - pull.updated_at.timestamp() > _IDLE_SECONDS
            )
    store.tasks.add_pulls(known, now)
    if any(branch.startswith(QUEUE_BRANCHES) for branch in tips):
        store.tasks.add("queue", now)
    latest = float(store.notes.get("comments") or context.added_at)
    for comment in context.repository.comments_since(latest - _OVERLAP_SECONDS):
        latest = max(latest, comment.updated_at.timestamp())
        if comment.created_at == comment.updated_at and comment.created_at.timestamp() >= int(context.added_at):
            receive_comment(store, context.app, comment, now, by_webhook=False)
    store.notes.set("comments", str(latest))
    context.mirror.tidy(tips, numbers)
    sweep_ci(store, Ci(context.repository), trunk.config.triage.enabled, now)
    return context.clock.now() + max(context.settings.sweep_seconds, len(numbers) // PAGE_SIZE * _SECONDS_PER_PAGE)


def on_branch_pushed(context: TaskContext, branch: str) -> None:
    """Enqueue the tasks that a push to this branch affects."""
    store, now = context.store, context.clock.now()
    if branch in (context.repository.info.default_branch, store.notes.get("trunk")):
        store.tasks.add("trunk", now)
    elif branch.startswith(QUEUE_BRANCHES):
        store.tasks.add("queue", now)
    else:
        folder = folder_of(branch)
        heads = store.pulls.with_head(f"{folder}head" if folder else branch)
        store.tasks.add_pulls({*heads, *store.pulls.with_base(branch)}, now)
