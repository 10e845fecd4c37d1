"""Turns a webhook into queued tasks. It touches only the database, so GitHub gets a quick response."""

import re

from drperf.bot.github.events import Event
from drperf.bot.intake.ci_events import on_ci_event
from drperf.bot.intake.comments import receive_comment, receive_description, receive_edit, receive_review
from drperf.bot.model.check import CHECK_NAME
from drperf.bot.model.commands import Message
from drperf.bot.model.writes import WritePriority
from drperf.bot.report.markdown import COMMENT_MARKER
from drperf.bot.store import Store

_TICKET = re.compile(r"\b[0-9a-f]{16}\b")


def handle_webhook(store: Store, app: str, name: str, delivery: str, event: Event, now: float) -> None:
    """Enqueue the tasks for an event. Call it inside a transaction, so that the event is stored atomically."""
    tasks = store.tasks
    if name in ("workflow_run", "check_run"):
        on_ci_event(store, name, event, now)
    match name:
        case "pull_request" if event.pull_request:
            store.heads.record(event.pull_request, announced=event.action == "synchronize")
            tasks.add("pull", now, event.pull_request.number)
            if event.action in ("opened", "edited"):
                receive_description(store, app, event.pull_request, now)
        case "pull_request_review" | "pull_request_review_comment" if event.action not in ("deleted", "dismissed"):
            if event.pull_request and (text := event.review or event.comment):
                receive_review(store, app, event.pull_request.number, text, now)
        case "push" if event.ref.startswith("refs/heads/"):
            tasks.add("branch", now, event.ref.removeprefix("refs/heads/"))
        case "issue_comment":
            _comment(store, app, event, now)
        case "issues" if event.issue and "UNSTABLE" in event.issue.title.upper():
            tasks.add("trunk", now)
        case "check_run" | "check_suite" if event.action == "rerequested":
            _rerun(store, delivery, event, now)
        case "merge_group":
            tasks.add("queue", now)
        case "workflow_run" if event.action == "completed" and event.run_cause == "workflow_dispatch":
            for ticket in _TICKET.findall(event.run_title or "")[:1]:
                tasks.add("run", now, ticket)
            tasks.add("merges", now)


def _comment(store: Store, app: str, event: Event, now: float) -> None:
    comment = event.comment
    if comment is None:
        return
    if comment.user.login == f"{app}[bot]":
        if event.action == "deleted" and comment.body.startswith(COMMENT_MARKER):
            store.outbox.resend([comment.number], "comment", WritePriority.COMMENT, now)
    elif event.action == "created":
        receive_comment(store, app, comment, now, by_webhook=True)
    elif event.action == "edited":
        receive_edit(store, app, comment, now)


def _rerun(store: Store, delivery: str, event: Event, now: float) -> None:
    """Treat the check's Re-run button as `@bot benchmark` on that check's commit."""
    run = event.check_run
    commit = run.head_sha if run else event.suite_commit
    if commit is None or event.sender is None or (run and run.name != CHECK_NAME):
        return
    numbers = store.heads.pulls_at(commit)
    for number in numbers:
        message = Message(
            name=f"rerun-{delivery}-{number}",
            number=number,
            login=event.sender.login,
            body="@bot benchmark",
            written_at=now,
            commit=commit,
        )
        store.commands.receive(message, now, as_written=False)
    store.tasks.add("commands" if numbers else "queue", now)
