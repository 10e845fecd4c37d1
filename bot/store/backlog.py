"""The writes to GitHub that wait, for `/metrics` and the dashboard."""

from drperf.bot.github.allowance import Urgency
from drperf.bot.store import Records
from drperf.bot.store.jobs import Priority


def writes_waiting(records: Records, now: float) -> dict[str, int]:
    """In the order in which they go out. A dispatch may be waiting for a runner too."""
    posts = {urgency: count for urgency, (count, _) in records.outbox.waiting().items()}
    queued = [job.priority for job in records.jobs.open() if job.state == "queued" and job.due <= now]
    return {
        "commands": len(records.commands.waiting()) + len(records.replies.unsent()),
        "checks": posts.get(Urgency.VERDICT, 0),
        "dispatches": queued.count(Priority.COMMAND) + queued.count(Priority.AUTOMATIC),
        "comments": posts.get(Urgency.COMMENT, 0),
        "progress": posts.get(Urgency.PROGRESS, 0) + queued.count(Priority.CATCH_UP),
    }
