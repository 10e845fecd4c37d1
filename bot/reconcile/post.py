"""Sends what waits in the outbox, as GitHub's limits allow."""

import logging
from collections.abc import Collection

from drperf.bot import metrics
from drperf.bot.desk import Desk
from drperf.bot.github.allowance import Deferred, Urgency
from drperf.bot.github.api import GitHubError
from drperf.bot.publish import check_id, publish_comment, publish_pull_check, withdraw_check
from drperf.bot.reconcile.merge_queue import wake_merge_groups
from drperf.bot.reconcile.tell import Check, Comment
from drperf.bot.store.outbox import Post

log = logging.getLogger(__name__)

# Then whatever has become more urgent goes first.
_POSTS_A_TASK = 10


def send_posts(desk: Desk, urgencies: Collection[Urgency]) -> float | None:
    """Gives the time at which the next can go. One that fails is tried again later, and holds up no other."""
    outbox = desk.records.outbox
    for post in outbox.due(urgencies, desk.clock.now(), _POSTS_A_TASK):
        assert post.urgency is not None
        if desk.allowance.wait(post.urgency):
            break
        try:
            _send(desk, post, post.urgency)
        except Deferred as deferred:
            return desk.clock.now() + deferred.seconds
        except GitHubError as error:
            log.warning("cannot write a %s", post.kind, extra={"pr": post.number, "error": str(error)})
            metrics.ERRORS.labels(post.kind).inc()
            outbox.fail(post, desk.clock.now())
    now, waiting = desk.clock.now(), outbox.waiting()
    return min((max(waiting[u][1], now + desk.allowance.wait(u)) for u in urgencies if u in waiting), default=None)


def send_checks_now(desk: Desk, numbers: Collection[int]) -> None:
    """For a command that reads them back. Those that were sent are looked for too, since GitHub deletes old checks."""
    for number in numbers:
        if (post := desk.records.outbox.get(number, "check")) and post.wanted.commit:
            _send(desk, post, Urgency.COMMAND)


def wake_twins(desk: Desk, number: int) -> None:
    """The checks of the PRs that share a head with this one depend on it."""
    if twins := desk.records.heads.twins_of(number):
        desk.records.outbox.resend(twins, "check", Urgency.VERDICT, desk.clock.now())


def _send(desk: Desk, post: Post, urgency: Urgency) -> None:
    desk.records.outbox.intend(post)
    match post.kind:
        case "check":
            _check(desk, post, urgency)
        case "comment":
            comment = Comment.model_validate_json(desk.records.outbox.content(post))
            publish_comment(desk.repository, desk.app, post.number, comment.body, urgency, create=comment.create)
        case "withdrawal":
            withdraw_check(desk.repository, desk.app, post.wanted.commit, check_id(post.number))
    desk.records.outbox.sent(post, desk.clock.now())


def _check(desk: Desk, post: Post, urgency: Urgency) -> None:
    records, number, commit, outcome = desk.records, post.number, post.wanted.commit, post.wanted.outcome
    assert outcome
    check = Check.model_validate_json(records.outbox.content(post))
    twins = records.heads.pulls_at(commit) - {number}
    records.pulls.remember(number, checked=commit)
    publish_pull_check(desk.repository, desk.app, commit, number, twins, outcome, check.output, check.url, urgency)
    # A pass that a twin holds back is unfinished too.
    if outcome != "pending" and not twins:
        records.pulls.remember(number, checked=None)
    if post.shown.record != post.wanted.record:
        wake_twins(desk, number)
        wake_merge_groups(desk)
