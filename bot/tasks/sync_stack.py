"""Reconciles PRs, a whole stack at a time, since a stack is one job."""

from collections.abc import Collection, Sequence

from drperf.bot.model.report import PullReport
from drperf.bot.model.stack import StackEntry, Trunk
from drperf.bot.plan.planner import plan_stack
from drperf.bot.projections.save import save_closing, save_report
from drperf.bot.stacks.changes import is_judged
from drperf.bot.tasks.apply_plan import apply_plan
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.enqueue import enqueue_comment, withdraw_unfinished
from drperf.bot.tasks.find_stacks import find_stacks, fingerprint
from drperf.bot.tasks.flush_outbox import enqueue_twin_checks
from drperf.bot.tasks.load_snapshot import load_snapshot
from drperf.bot.tasks.merge_groups import enqueue_merge_groups
from drperf.bot.tasks.triage.sync_triage import drop_triage, stored_triage, sync_triage


def sync_pulls(context: TaskContext, numbers: Collection[int], bulk: bool) -> dict[int, float]:
    """Sync the stacks of these PRs, at background priority if `bulk`. Return, by PR, when to sync again."""
    trunk = context.trunk
    stacks, gone = find_stacks(context, trunk.branch, numbers) if trunk else ([], set(numbers))
    again: dict[int, float] = {}
    for stack in stacks:
        assert trunk
        if not is_judged(context.mirror, trunk, stack):
            gone |= {entry.number for entry in stack}
            continue
        seen = {entry.number: fingerprint(entry.pull, context.mirror.branch, trunk.branch) for entry in stack}
        # A push is urgent even if a background sync finds it before its webhook arrives.
        pushed = any(known not in ("", seen[n]) for n, known in context.store.pulls.fingerprints(seen).items())
        again |= sync_stack(context, trunk, stack, triage=True, bulk=bulk and not pushed)
        for number in seen:
            context.store.pulls.reconciled(number, seen[number])
    for number in gone:
        _close(context, number)
    if stacks:
        enqueue_merge_groups(context)
    return again


def sync_stack(
    context: TaskContext, trunk: Trunk, entries: Sequence[StackEntry], *, triage: bool = False, bulk: bool = False
) -> dict[int, float]:
    """Load, plan and apply. Without `triage`, the other CI jobs are shown as they were last seen."""
    snapshot = load_snapshot(context, trunk, entries)
    plan = plan_stack(snapshot)
    reports = apply_plan(context, snapshot, plan, bulk)
    for report in reports:
        save_report(context.store, _with_other_jobs(context, trunk, report), context.clock.now())
    # Triage reads logs, which is slow, so the checks do not wait for it.
    again = sync_triage(context, trunk, plan.stack) if triage else {}
    for report in reports:
        shown = _with_other_jobs(context, trunk, report)
        if trunk.config.triage.enabled:
            save_report(context.store, shown, context.clock.now())
        enqueue_comment(context, shown, bulk)
    return again


def _with_other_jobs(context: TaskContext, trunk: Trunk, report: PullReport) -> PullReport:
    return report.model_copy(update={"other_jobs": stored_triage(context, trunk, report)})


def _close(context: TaskContext, number: int) -> None:
    pull = context.resolver.pull(number) if context.trunk else None  # already read, when its stack was looked for
    with context.store.database.transaction():
        if context.store.jobs.need(number, ()):
            context.store.tasks.add("jobs", context.clock.now())
        withdraw_unfinished(context, number, None)
        context.store.outbox.close(number)
        enqueue_twin_checks(context, number)
        drop_triage(context, number)
        save_closing(context.store, number, context.clock.now(), "merged" if pull and pull.merged_at else "closed")
        context.store.pulls.forget(number)
