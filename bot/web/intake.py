"""Turns a webhook into inbox entries. It calls nothing outside the database, so the answer is quick."""

import re

from drperf.bot.commands.parse import may_address
from drperf.bot.commands.receive import name_of, receive_comment
from drperf.bot.github.allowance import Urgency
from drperf.bot.github.events import Event
from drperf.bot.publish import CHECK_NAME
from drperf.bot.report.markdown import COMMENT_MARKER
from drperf.bot.store import Records
from drperf.bot.store.commands import Message
from drperf.bot.triage.watch import hear_of_ci

_TICKET = re.compile(r"\b[0-9a-f]{16}\b")


def take_in(records: Records, app: str, name: str, delivery: str, event: Event, now: float) -> None:
    """Call it inside a transaction, so that an event is kept whole or not at all."""
    inbox = records.inbox
    if name in ("workflow_run", "check_run"):
        hear_of_ci(records, name, event, now)
    match name:
        case "pull_request" if event.pull_request:
            records.heads.record(event.pull_request, announced=event.action == "synchronize")
            inbox.add("pull", now, event.pull_request.number)
        case "push" if event.ref.startswith("refs/heads/"):
            inbox.add("branch", now, event.ref.removeprefix("refs/heads/"))
        case "issue_comment":
            _comment(records, app, event, now)
        case "issues" if event.issue and "UNSTABLE" in event.issue.title.upper():
            inbox.add("trunk", now)
        case "check_run" | "check_suite" if event.action == "rerequested":
            _rerun(records, delivery, event, now)
        case "merge_group":
            inbox.add("queue", now)
        case "workflow_run" if event.action == "completed" and event.run_cause == "workflow_dispatch":
            for ticket in _TICKET.findall(event.run_title or "")[:1]:
                inbox.add("run", now, ticket)
            inbox.add("merges", now)


def _comment(records: Records, app: str, event: Event, now: float) -> None:
    comment = event.comment
    if comment is None:
        return
    if comment.user.login == f"{app}[bot]":
        if event.action == "deleted" and comment.body.startswith(COMMENT_MARKER):
            records.outbox.resend([comment.number], "comment", Urgency.COMMENT, now)
    elif event.action == "created":
        receive_comment(records, app, comment, now, by_webhook=True)
    elif event.action == "edited" and may_address(comment.body, app):
        # An edit within the comment's first second looks like none to the sweep.
        records.commands.note_edit(name_of(comment), now)


def _rerun(records: Records, delivery: str, event: Event, now: float) -> None:
    """The button means `benchmark`, on the check's own commit."""
    run = event.check_run
    commit = run.head_sha if run else event.suite_commit
    if commit is None or event.sender is None or (run and run.name != CHECK_NAME):
        return
    numbers = records.heads.pulls_at(commit)
    for number in numbers:
        message = Message(
            name=f"rerun-{delivery}-{number}",
            number=number,
            login=event.sender.login,
            body="@bot benchmark",
            written_at=now,
            commit=commit,
        )
        records.commands.receive(message, now, as_written=False)
    records.inbox.add("commands" if numbers else "queue", now)
