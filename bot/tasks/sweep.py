"""Finds what missed webhooks would have reported. It only reads GitHub, and but for reviews by the page."""

import math

from drperf.bot.clock import DAY
from drperf.bot.github.api import PAGE_SIZE
from drperf.bot.github.ci import Ci
from drperf.bot.intake.ci_events import sweep_ci
from drperf.bot.intake.comments import receive_comment, receive_description, receive_edit, receive_review
from drperf.bot.model.ghstack_marks import folder_of
from drperf.bot.model.github import Pull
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
        _sweep_comments(context)
        store.notes.set("reviews", str(now))
        return now + context.settings.sweep_seconds
    known, tips = store.pulls.fingerprints(), context.mirror.remote_branches()
    numbers, changed, reviews_since = set(), [], _reviews_since(context)
    for pull in context.repository.open_pulls():
        numbers.add(pull.number)
        if pull.updated_at.timestamp() >= reviews_since:
            changed.append(pull)
        last = known.pop(pull.number, None)
        if last != fingerprint(pull, tips.get, trunk.branch):
            store.heads.record(pull)
            store.tasks.add(
                "pull", now, pull.number, bulk=not last and now - pull.updated_at.timestamp() > _IDLE_SECONDS
            )
    store.tasks.add_pulls(known, now)
    if any(branch.startswith(QUEUE_BRANCHES) for branch in tips):
        store.tasks.add("queue", now)
    _sweep_comments(context)
    for pull in changed:
        _sweep_reviews(context, pull, reviews_since)
    store.notes.set("reviews", str(now))
    context.mirror.tidy(tips, numbers)
    sweep_ci(store, Ci(context.repository), trunk.config.triage.enabled, now)
    return context.clock.now() + max(context.settings.sweep_seconds, len(numbers) // PAGE_SIZE * _SECONDS_PER_PAGE)


def _sweep_comments(context: TaskContext) -> None:
    store, now, installed_at = context.store, context.clock.now(), int(context.added_at)
    latest = float(store.notes.get("comments") or context.added_at)
    for comment in context.repository.comments_since(latest - _OVERLAP_SECONDS):
        latest = max(latest, comment.updated_at.timestamp())
        if comment.updated_at.timestamp() < installed_at:
            continue
        if comment.created_at == comment.updated_at:
            receive_comment(store, context.app, comment, now, by_webhook=False)
        else:
            receive_edit(store, context.app, comment, now)
    store.notes.set("comments", str(latest))


def _reviews_since(context: TaskContext) -> float:
    """Return the time from which reviews may be unread. They cost a request a PR, so webhooks are relied on if any."""
    swept = float(context.store.notes.get("reviews") or context.clock.now())
    if not context.settings.polls and swept >= context.serving_since:
        return math.inf
    return max(swept - _OVERLAP_SECONDS, int(context.added_at))


def _sweep_reviews(context: TaskContext, pull: Pull, since: float) -> None:
    """Read a PR's description and new reviews. GitHub lists reviews only by the PR."""
    store, repository, now = context.store, context.repository, context.clock.now()
    receive_description(store, context.app, pull, now)
    reviews = [r for r in repository.reviews(pull.number) if r.submitted_at and r.submitted_at.timestamp() >= since]
    # Each comment on the diff comes with a review, even a reply.
    comments = repository.review_comments(pull.number) if reviews else ()
    for review in reviews:
        receive_review(store, context.app, pull.number, review, now)
    for comment in comments:
        if comment.updated_at.timestamp() >= since:
            receive_review(store, context.app, pull.number, comment, now)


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
