"""`merge`: checks a stack, dispatches the workflow that lands it, and reports how that ended."""

from drperf.bot.github.actions import Actions
from drperf.bot.github.api import GitHubError
from drperf.bot.github.dispatch import WorkflowDispatch, may_still_appear
from drperf.bot.merging.gate import gate_stack
from drperf.bot.merging.obstacles import merge_obstacles, stranded
from drperf.bot.model.check import CHECK_NAME
from drperf.bot.model.commands import Command, CommandError
from drperf.bot.model.writes import WritePriority
from drperf.bot.store.commands import MergeRequest
from drperf.bot.tasks.commands.context import CommandContext
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.enqueue import enqueue_reply
from drperf.bot.tasks.flush_outbox import send_checks_now
from drperf.bot.tasks.sync_stack import sync_stack

_POLL_SECONDS = 20
_GIVE_UP_AFTER = 3600


def merge(call: CommandContext, _command: Command) -> None:
    context, config = call.context, call.trunk.config
    store, name = context.store, f"{call.name}-merge"
    if not config.merge.enabled:
        raise CommandError("merge_off")
    stack = context.resolver.up_to(call.entry.pull)
    numbers = tuple(entry.number for entry in stack)
    if not all(entry.is_ghstack for entry in stack):
        raise CommandError("not_ghstack")
    for other, _ in store.merges.open():
        if set(other.pulls) & set(numbers):
            raise CommandError("merging", number=other.number)
    # The gate reads the checks, so a waiver from a moment ago must reach them first.
    store.tasks.add("pull", context.clock.now(), call.number)
    sync_stack(context, call.trunk, call.stack)
    send_checks_now(context, numbers)
    gate = gate_stack(context.repository, context.mirror, config.app, call.trunk, stack)
    obstacles = [(row.pr, f"{CHECK_NAME}: {row.reason}") for row in gate.pulls if row.state != "pass"]
    obstacles += [(p.number, text) for p in stack for text in merge_obstacles(context.repository, config.merge, p.pull)]
    obstacles += stranded(context.repository, [entry.pull for entry in stack])
    if obstacles:
        raise CommandError("cannot_merge", obstacles=sorted(obstacles, key=lambda obstacle: numbers.index(obstacle[0])))
    accepted = MergeRequest(
        name=name,
        number=call.number,
        login=call.login,
        pulls=numbers,
        commits=tuple(entry.orig or "" for entry in stack),
        workflow=config.merge.workflow,
        ref=call.trunk.branch,
        asked_at=context.clock.now(),
    )
    with call.transaction():
        store.merges.add(accepted)
        store.tasks.add("merges", context.clock.now())
        for number in numbers:
            enqueue_reply(context, name, number, "merge_started", merge=accepted, lower=number != call.number)


def follow_merges(context: TaskContext) -> float | None:
    """Dispatch or poll each open merge. Return when to poll again, or None if none is open."""
    for request, dispatched_at in context.store.merges.open():
        try:
            _follow(context, request, dispatched_at)
        except GitHubError as error:
            if not error.refused:
                raise
            _fail(context, request, error=str(error))
    return context.clock.now() + _POLL_SECONDS if context.store.merges.open() else None


def _follow(context: TaskContext, request: MergeRequest, dispatched_at: float | None) -> None:
    merges, now = context.store.merges, context.clock.now()
    dispatch = WorkflowDispatch(context.repository, request.workflow, request.ref, request.name, request.asked_at)
    if request.run:
        run = Actions(context.repository).run(request.run)
    else:
        run = next(iter(dispatch.runs()), None) if dispatched_at else None
    if run and run.status == "completed":
        merges.finish(request, "landed") if run.conclusion == "success" else _fail(context, request, url=run.html_url)
    elif run or may_still_appear(dispatched_at, request.dispatched, now):
        return
    elif now - request.asked_at > _GIVE_UP_AFTER:
        _fail(context, request, error=f"No run of {request.workflow} with the merge's id in its name appeared.")
    elif not request.dispatched:
        merges.mark_dispatching(request, now)
        inputs = {"pr": str(request.number), "commits": " ".join(request.commits), "id": request.name}
        started = dispatch.send(inputs, WritePriority.COMMAND).workflow_run_id
        merges.mark_dispatching(request.model_copy(update={"dispatched": True, "run": started}), now)


def _fail(context: TaskContext, merge: MergeRequest, url: str | None = None, error: str | None = None) -> None:
    with context.store.database.transaction():
        context.store.merges.finish(merge, "failed")
        enqueue_reply(context, f"{merge.name}-failed", merge.number, "merge_failed", merge=merge, url=url, error=error)
