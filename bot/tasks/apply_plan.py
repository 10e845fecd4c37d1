"""Stores a stack's plan in one transaction: its jobs, its checks, and the state that later plans need."""

from drperf.bot.model.jobs import given_up
from drperf.bot.model.report import PullReport
from drperf.bot.plan.planner import StackPlan
from drperf.bot.plan.snapshot import StackSnapshot
from drperf.bot.report.check import render_check
from drperf.bot.store.pulls import WATCHED_PATHS
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.enqueue import enqueue_check, enqueue_reply
from drperf.bot.tasks.queue_job import ensure_queued


def apply_plan(context: TaskContext, snapshot: StackSnapshot, plan: StackPlan, bulk: bool) -> list[PullReport]:
    """Return the plan's reports, each with the address of its page. `bulk` gives the work background priority."""
    reports = [
        report.model_copy(update={"dashboard_url": context.settings.pull_page(report.repository, report.number)})
        for report in plan.reports.values()
    ]
    checks = [render_check(report) for report in reports]  # before the transaction, which webhooks wait for
    with context.store.database.transaction():
        _save_pull_state(context, snapshot, plan)
        _queue_jobs(context, snapshot, plan, bulk)
        for report, check in zip(reports, checks, strict=True):
            enqueue_check(context, report, check, bulk)
        # An edited comment notifies nobody, so this is a reply.
        for run in plan.abandoned:
            enqueue_reply(context, run.job.key, run.order.members[-1].number, "abandoned", run=run)
        for run in plan.explained:
            enqueue_reply(context, run.job.key, run.order.members[-1].number, "explained", run=run)
    return reports


def _save_pull_state(context: TaskContext, snapshot: StackSnapshot, plan: StackPlan) -> None:
    pulls, used = context.store.pulls, {on.key: on.history_id for on in snapshot.runners.values()}
    for member in plan.stack.members:
        memory, target = pulls.memory(member.number), snapshot.target
        now = {
            "histories": memory.histories | used,
            "tip": target and target.tip,
            "onto": target and target.onto,
            "watches_tip": plan.watches_tip,
            "paths": member.changed_paths[: WATCHED_PATHS + 1],
        }
        if memory.model_copy(update=now) != memory:
            pulls.remember(member.number, **now)
        if member.number in plan.filter_overrides:
            pulls.override_path_filter(member.number, member.entry.head.tree)


def _queue_jobs(context: TaskContext, snapshot: StackSnapshot, plan: StackPlan, bulk: bool) -> None:
    store, now = context.store, context.clock.now()
    # A job that was given up on stays needed, so that a command can find it and reset its retries.
    alive = [
        job for job in plan.jobs if ensure_queued(context, job, bulk) or given_up(store.jobs.attempts(job.key), now)
    ]
    for member in plan.stack.members:
        needed = {job.key for job in alive if member.number in job.numbers}
        if not snapshot.config.auto.cancel_stale and not member.cancelled:
            needed |= store.jobs.running_for(member.number)
        for job in plan.jobs:
            if job.retry_at and not job.wanted and member.number in job.numbers:
                store.tasks.add("later", max(job.retry_at, now + 1), member.number)
        if store.jobs.need(member.number, needed):
            store.tasks.add("jobs", now)
    # An override of the path filter makes a job whose attempts the snapshot lacks. If it has any, plan again.
    if any(job.key not in snapshot.attempts and given_up(store.jobs.attempts(job.key), now) for job in plan.jobs):
        store.tasks.add_pulls(plan.filter_overrides, now)
