"""Counts the pending writes to GitHub, for `/metrics` and the dashboard."""

from drperf.bot.model.jobs import JobPriority
from drperf.bot.model.writes import WritePriority
from drperf.bot.store import Store


def writes_waiting(store: Store, now: float) -> dict[str, int]:
    """Return the count for each kind of write, most urgent first. A dispatch may also be waiting for a runner."""
    items = {urgency: count for urgency, (count, _) in store.outbox.waiting().items()}
    queued = [job.priority for job in store.jobs.open() if job.state == "queued" and job.due <= now]
    return {
        "commands": len(store.commands.waiting()) + len(store.outbox.replies()),
        "checks": items.get(WritePriority.WITHDRAWAL, 0) + items.get(WritePriority.VERDICT, 0),
        "dispatches": queued.count(JobPriority.COMMAND) + queued.count(JobPriority.AUTOMATIC),
        "comments": items.get(WritePriority.COMMENT, 0),
        "progress": items.get(WritePriority.PROGRESS, 0) + queued.count(JobPriority.CATCH_UP),
    }
