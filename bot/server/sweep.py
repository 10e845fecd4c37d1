"""Finds what webhooks did not tell. It writes nothing to GitHub, and its requests grow with pages, not with PRs."""

from drperf.bot.clock import DAY
from drperf.bot.commands.receive import receive_comment
from drperf.bot.desk import Desk
from drperf.bot.github.api import PAGE_SIZE
from drperf.bot.github.ci import Ci
from drperf.bot.reconcile.merge_queue import QUEUE_BRANCHES
from drperf.bot.reconcile.stacks import fingerprint
from drperf.bot.stacks.ghstack_marks import folder_of
from drperf.bot.triage.watch import sweep_ci

# A comment can show up in the list a little after its time, and clocks differ.
_OVERLAP = 60
# A PR that is first met after lying this long, as when the App is installed, is in no hurry.
_IDLE = DAY
# Any push changes every page of PRs, so long lists are read less often: 360 pages an hour at most.
_SECONDS_A_PAGE = 10


def sweep(desk: Desk, added_at: float) -> float:
    """Gives the time of the next sweep. Commands that were written before the repository was added are never run."""
    records, trunk, now = desk.records, desk.trunk, desk.clock.now()
    records.inbox.add("trunk", now)
    records.inbox.add("prune", now)
    if trunk is None:
        records.notes.set("comments", str(now))
        return now + desk.settings.sweep_seconds
    known, tips = records.pulls.fingerprints(), desk.mirror.remote_branches()
    numbers = set()
    for pull in desk.repository.open_pulls():
        numbers.add(pull.number)
        last = known.pop(pull.number, None)
        if last != fingerprint(pull, tips.get, trunk.branch):
            records.heads.record(pull)
            records.inbox.add("pull", now, pull.number, bulk=not last and now - pull.updated_at.timestamp() > _IDLE)
    records.inbox.add_pulls(known, now)
    if any(branch.startswith(QUEUE_BRANCHES) for branch in tips):
        records.inbox.add("queue", now)
    latest = float(records.notes.get("comments") or added_at)
    for comment in desk.repository.comments_since(latest - _OVERLAP):
        latest = max(latest, comment.updated_at.timestamp())
        if comment.created_at == comment.updated_at and comment.created_at.timestamp() >= int(added_at):
            receive_comment(records, desk.app, comment, now, by_webhook=False)
    records.notes.set("comments", str(latest))
    desk.mirror.tidy(tips, numbers)
    sweep_ci(records, Ci(desk.repository), trunk.config.triage.enabled, now)
    return desk.clock.now() + max(desk.settings.sweep_seconds, len(numbers) // PAGE_SIZE * _SECONDS_A_PAGE)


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
