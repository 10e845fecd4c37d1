"""Deletes old jobs, rounds, histories, heads and proofs, at most once an hour."""

from drperf.bot.clock import DAY
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.same_program import RECORD_DAYS

_INTERVAL_SECONDS = 3600
_JOBS_PER_TASK = 20


def prune(context: TaskContext) -> float | None:
    """Delete one batch. Return when to continue, or None when all is done."""
    store, now = context.store, context.clock.now()
    if now - float(store.notes.get("pruned") or 0) < _INTERVAL_SECONDS:
        return None
    before, memories = now - context.settings.keep_days * DAY, store.pulls.memories().values()
    old = store.retention.old_jobs(before, {memory.head_tree for memory in memories})
    for job in old[:_JOBS_PER_TASK]:
        store.retention.drop_job(job)
    if len(old) > _JOBS_PER_TASK:
        return now
    store.retention.drop_histories({pin for memory in memories for pin in memory.histories.values() if pin})
    store.retention.drop_heads(before)
    store.proofs.drop(before, {memory.head_tree for memory in memories})
    store.records.drop(now - RECORD_DAYS * DAY)
    store.notes.set("pruned", str(now))
    return None
