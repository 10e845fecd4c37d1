"""Finds what webhooks did not tell. It writes nothing to GitHub, and its requests grow with pages, not with PRs."""

from bot.commands.receive import receive_comment
from bot.github.ci import Ci
from bot.reconcile.desk import Desk
from bot.reconcile.merge_queue import QUEUE_BRANCHES
from bot.reconcile.stacks import fingerprint
from bot.stacks.ghstack_marks import folder_of
from bot.triage.watch import sweep_jobs

# A comment can show up in the list a little after its time, and clocks differ.
_OVERLAP = 60


def sweep(desk: Desk, added_at: float) -> None:
    """Commands that were written before the repository was added are never run."""
    records, trunk, now = desk.records, desk.trunk, desk.clock.now()
    records.inbox.add("trunk", now)
    if trunk is None:
        records.notes.set("comments", str(now))
        return
    known, tips = records.pulls.fingerprints(), desk.mirror.remote_branches()
    first = not known
    for pull in desk.repository.open_pulls():
        if known.pop(pull.number, None) != fingerprint(pull, tips.get, trunk.branch):
            records.heads.record(pull)
            records.inbox.add("pull", now, pull.number, bulk=first)
    records.inbox.add_pulls(known, now)
    if any(branch.startswith(QUEUE_BRANCHES) for branch in tips):
        records.inbox.add("queue", now)
    latest = float(records.notes.get("comments") or added_at)
    for comment in desk.repository.comments_since(latest - _OVERLAP):
        latest = max(latest, comment.updated_at.timestamp())
        if comment.created_at == comment.updated_at and comment.created_at.timestamp() >= int(added_at):
            receive_comment(records, desk.app, comment, now, by_webhook=False)
    records.notes.set("comments", str(latest))
    desk.mirror.tidy(tips)
    sweep_jobs(records, Ci(desk.repository), trunk.config.triage.enabled, now)


def follow_branch(desk: Desk, branch: str) -> None:
    """Wakes whatever a push to this branch bears on."""
    records, now = desk.records, desk.clock.now()
    if branch in (desk.repository.info.default_branch, records.notes.get("trunk")):
        records.inbox.add("trunk", now)
    elif branch.startswith(QUEUE_BRANCHES):
        records.inbox.add("queue", now)
    else:
        folder = folder_of(branch)
        heads = records.pulls.with_head(f"{folder}head" if folder else branch)
        records.inbox.add_pulls({*heads, *records.pulls.with_base(branch)}, now)
