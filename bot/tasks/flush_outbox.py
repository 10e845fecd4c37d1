"""Sends what waits in the outbox, as GitHub's limits allow."""

import logging
from collections.abc import Collection

from drperf.bot import telemetry
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.model.writes import WritePriority
from drperf.bot.publish import check_id, publish_comment, publish_pull_check, withdraw_check
from drperf.bot.store.outbox import OutboxItem
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.enqueue import QueuedCheck, QueuedComment
from drperf.bot.tasks.merge_groups import wake_merge_groups

log = logging.getLogger(__name__)

# Then whatever has become more urgent goes first.
_POSTS_A_TASK = 10


def flush_outbox(context: TaskContext, urgencies: Collection[WritePriority]) -> float | None:
    """Gives the time at which the next can go. One that fails is tried again later, and holds up no other."""
    outbox = context.store.outbox
    for post in outbox.due(urgencies, context.clock.now(), _POSTS_A_TASK):
        assert post.urgency is not None
        if context.rate_limiter.wait(post.urgency):
            break
        try:
            _send(context, post, post.urgency)
        except RateLimited as limited:
            return context.clock.now() + limited.seconds
        except GitHubError as error:
            log.warning("cannot write a %s", post.kind, extra={"pr": post.number, "error": str(error)})
            telemetry.ERRORS.labels(post.kind).inc()
            outbox.fail(post, context.clock.now())
    now, waiting = context.clock.now(), outbox.waiting()
    return min(
        (max(waiting[u][1], now + context.rate_limiter.wait(u)) for u in urgencies if u in waiting), default=None
    )


def send_checks_now(context: TaskContext, numbers: Collection[int]) -> None:
    """For a command that reads them back. Those that were sent are looked for too, since GitHub deletes old checks."""
    for number in numbers:
        if (post := context.store.outbox.get(number, "check")) and post.wanted.commit:
            _send(context, post, WritePriority.COMMAND)


def wake_twins(context: TaskContext, number: int) -> None:
    """The checks of the PRs that share a head with this one depend on it."""
    if twins := context.store.heads.twins_of(number):
        context.store.outbox.resend(twins, "check", WritePriority.VERDICT, context.clock.now())


def _send(context: TaskContext, post: OutboxItem, urgency: WritePriority) -> None:
    context.store.outbox.mark_sending(post)
    match post.kind:
        case "check":
            _check(context, post, urgency)
        case "comment":
            comment = QueuedComment.model_validate_json(context.store.outbox.content(post))
            publish_comment(context.repository, context.app, post.number, comment.body, urgency, create=comment.create)
        case "withdrawal":
            withdraw_check(context.repository, context.app, post.wanted.commit, check_id(post.number))
    context.store.outbox.sent(post, context.clock.now())


def _check(context: TaskContext, post: OutboxItem, urgency: WritePriority) -> None:
    store, number, commit, outcome = context.store, post.number, post.wanted.commit, post.wanted.outcome
    assert outcome
    check = QueuedCheck.model_validate_json(store.outbox.content(post))
    twins = store.heads.pulls_at(commit) - {number}
    store.pulls.remember(number, checked=commit)
    publish_pull_check(
        context.repository, context.app, commit, number, twins, outcome, check.output, check.url, urgency
    )
    # A pass that a twin holds back is unfinished too.
    if outcome != "pending" and not twins:
        store.pulls.remember(number, checked=None)
    if post.shown.record != post.wanted.record:
        wake_twins(context, number)
        wake_merge_groups(context)
