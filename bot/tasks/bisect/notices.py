"""Renders and queues the comments about a bisection."""

from collections.abc import Sequence

from drperf.bot.model.bisections import BisectOrder
from drperf.bot.report.bisection import render_bisection
from drperf.bot.store.outbox import Reply
from drperf.bot.tasks.context import TaskContext


def render_notice(context: TaskContext, order: BisectOrder, template: str, **values: object) -> str:
    url = context.repository.info.html_url
    return render_bisection(f"replies/{template}.md", order=order, url=url, bot=f"@{context.app}", **values)


def send(context: TaskContext, replies: Sequence[Reply]) -> None:
    for reply in replies:
        context.store.outbox.add_reply(reply)
        context.store.tasks.add("commands", context.clock.now())
