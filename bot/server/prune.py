"""Keeps the database from growing without end."""

from drperf.bot.clock import DAY
from drperf.bot.desk import Desk

_EVERY = 3600
_JOBS_A_TASK = 20


def prune(desk: Desk) -> float | None:
    """Gives the time at which to go on, while there is more."""
    records, now = desk.records, desk.clock.now()
    if now - float(records.notes.get("pruned") or 0) < _EVERY:
        return None
    before, memories = now - desk.settings.keep_days * DAY, records.pulls.memories()
    old = records.retention.old_jobs(before, {memory.head_tree for memory in memories})
    for job in old[:_JOBS_A_TASK]:
        records.retention.drop_job(job)
    if len(old) > _JOBS_A_TASK:
        return now
    records.retention.drop_histories({pin for memory in memories for pin in memory.histories.values() if pin})
    records.retention.drop_heads(before)
    records.notes.set("pruned", str(now))
    return None
