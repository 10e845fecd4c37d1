"""Sends what waits in the outbox, as GitHub's limits allow."""

import logging
from collections.abc import Collection

from drperf.bot import telemetry
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.model.writes import WritePriority
from drperf.bot.publish.check import check_id, publish_pull_check, withdraw_check
from drperf.bot.publish.comment import publish_about_commit, publish_comment, publish_reply
from drperf.bot.store.outbox import OutboxItem
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.enqueue import QueuedCheck, QueuedComment
from drperf.bot.tasks.merge_groups import enqueue_merge_groups

log = logging.getLogger(__name__)

# Small batches let more urgent tasks run in between.
_ITEMS_PER_TASK = 10


def flush_outbox(context: TaskContext, urgencies: Collection[WritePriority]) -> float | None:
    """Send a batch of due items, and return when the next can go. One that fails is retried, and blocks no other."""
    outbox = context.store.outbox
    for item in outbox.due(urgencies, context.clock.now(), _ITEMS_PER_TASK):
        assert item.urgency is not None
        if context.rate_limiter.wait(item.urgency):
            break
        try:
            _send(context, item, item.urgency)
        except RateLimited as limited:
            return context.clock.now() + limited.seconds
        except GitHubError as error:
            log.warning("cannot write a %s", item.kind, extra={"pr": item.number, "error": str(error)})
            telemetry.ERRORS.labels(item.kind).inc()
            outbox.fail(item, context.clock.now())
    now, waiting = context.clock.now(), outbox.waiting()
    times = (max(waiting[u][1], now + context.rate_limiter.wait(u)) for u in urgencies if u in waiting)
    return min(times, default=None)


def flush_replies(context: TaskContext) -> None:
    """Send the replies and reactions in order. A failure blocks the rest of its own PR's, and is raised at the end."""
    failed: dict[int, GitHubError] = {}
    for reply in (each for each in context.store.outbox.replies() if each.number not in failed):
        try:
            if reply.comment and reply.reaction:
                context.repository.react(reply.comment, reply.reaction)  # GitHub ignores a second equal reaction
            elif reply.commit:
                publish_about_commit(context.repository, context.app, reply)
            else:
                publish_reply(context.repository, context.app, reply.number, reply.name, reply.body)
        except GitHubError as error:
            if not error.refused:
                failed[reply.number] = error
                continue
            log.warning("GitHub refused a reply", extra={"pr": reply.number, "error": str(error)})
        context.store.outbox.reply_sent(reply)
    if failed:
        raise next(iter(failed.values()))


def send_checks_now(context: TaskContext, numbers: Collection[int]) -> None:
    """Publish these PRs' checks at once, even those already sent, since GitHub deletes old checks."""
    for number in numbers:
        if (item := context.store.outbox.get(number, "check")) and item.wanted.commit:
            _send(context, item, WritePriority.COMMAND)


def enqueue_twin_checks(context: TaskContext, number: int) -> None:
    """Queue the checks of the PRs that share a head commit with this one, since they depend on its outcome."""
    if twins := context.store.heads.twins_of(number):
        context.store.outbox.resend(twins, "check", WritePriority.VERDICT, context.clock.now())


def _send(context: TaskContext, item: OutboxItem, urgency: WritePriority) -> None:
    context.store.outbox.mark_sending(item)
    match item.kind:
        case "check":
            _send_check(context, item, urgency)
        case "comment":
            comment = QueuedComment.model_validate_json(context.store.outbox.content(item))
            publish_comment(context.repository, context.app, item.number, comment.body, urgency, create=comment.create)
        case "withdrawal":
            withdraw_check(context.repository, context.app, item.wanted.commit, check_id(item.number))
    context.store.outbox.sent(item, context.clock.now())


def _send_check(context: TaskContext, item: OutboxItem, urgency: WritePriority) -> None:
    store, number, commit, outcome = context.store, item.number, item.wanted.commit, item.wanted.outcome
    assert outcome
    check = QueuedCheck.model_validate_json(store.outbox.content(item))
    twins = store.heads.pulls_at(commit) - {number}
    store.pulls.remember(number, checked=commit)
    publish_pull_check(
        context.repository, context.app, commit, number, twins, outcome, check.output, check.url, urgency
    )
    since = store.pulls.memory(number).shown_since
    store.pulls.remember(number, shown_since={key: since.get(key, context.clock.now()) for key in check.findings})
    # A pass that a twin holds back is unfinished too.
    if outcome != "pending" and not twins:
        store.pulls.remember(number, checked=None)
    if item.shown.record != item.wanted.record:
        enqueue_twin_checks(context, number)
        enqueue_merge_groups(context)
