"""Queues a PR's check, comment and replies, and decides how urgent each is."""

from drperf.bot.model.check import CheckOutput, record_of
from drperf.bot.model.config import Config
from drperf.bot.model.report import PullReport
from drperf.bot.model.waivers import waivable_keys
from drperf.bot.model.writes import WritePriority
from drperf.bot.report.markdown import needs_comment, render_comment
from drperf.bot.report.templates import render
from drperf.bot.store.outbox import OutboxKind, PublishedState, Reply
from drperf.bot.tasks.context import TaskContext
from drperf.perf.value import Value, digest


class QueuedCheck(Value):
    output: CheckOutput
    url: str
    findings: tuple[str, ...] = ()
    """The keys of the findings that it shows."""


class QueuedComment(Value):
    body: str
    create: bool


def enqueue_check(context: TaskContext, report: PullReport, output: CheckOutput, bulk: bool) -> None:
    """Queue a PR's check. With `bulk`, the PR was enqueued with many others, so only a new outcome is urgent."""
    store, number, commit = context.store, report.number, report.head.commit
    assert commit
    url = report.dashboard_url or f"{report.repository_url}/pull/{number}"
    check = QueuedCheck(output=output, url=url, findings=waivable_keys(report))
    withdraw_unfinished(context, number, commit)
    last = store.outbox.get(number, "check")
    shown = last.shown if last else PublishedState()
    # A pending check is urgent only where it may replace a completed one.
    has_no_result = shown.outcome == "pending" if shown.commit == commit else store.heads.is_new(commit)
    if (
        shown.commit == commit
        and shown.outcome in ("pass", None)
        and report.outcome != "pass"
        and last
        and last.sent_at
    ):
        urgency = WritePriority.WITHDRAWAL
    elif shown.record == _record_digest(report) or (report.outcome == "pending" and has_no_result):
        urgency = WritePriority.PROGRESS if _in_progress(report) else WritePriority.COMMENT
    else:
        urgency = WritePriority.VERDICT
    _queue(context, report, "check", check, urgency, bulk)


def enqueue_comment(context: TaskContext, report: PullReport, bulk: bool) -> None:
    last = context.store.outbox.get(report.number, "comment")
    is_new = report.outcome != "pending" and (last is None or last.shown.record != _record_digest(report))
    urgency = WritePriority.COMMENT if is_new or not _in_progress(report) else WritePriority.PROGRESS
    config = context.trunk.config if context.trunk else Config()
    comment = QueuedComment(body=render_comment(report), create=needs_comment(report, config))
    _queue(context, report, "comment", comment, urgency, bulk)


def enqueue_reply(context: TaskContext, name: str, number: int, template: str, /, **values: object) -> None:
    """Queue a comment rendered from templates/replies/TEMPLATE.md, once for each `name` and PR."""
    body = render(f"replies/{template}.md", bot=f"@{context.app}", **values).strip()
    context.store.outbox.add_reply(Reply(name=f"{name}-{number}", number=number, body=body))
    context.store.tasks.add("commands", context.clock.now())


def withdraw_unfinished(context: TaskContext, number: int, head: str | None) -> None:
    """Queue the withdrawal of a check that may still be in progress on a commit other than `head`."""
    pulls, outbox = context.store.pulls, context.store.outbox
    with context.store.database.transaction():
        if (commit := pulls.memory(number).checked) and commit != head:
            outbox.put(
                number, "withdrawal", PublishedState(commit=commit), "", WritePriority.PROGRESS, context.clock.now()
            )
            pulls.remember(number, checked=None)
        if head and outbox.drop_withdrawal(number, head):
            pulls.remember(number, checked=head)


def _queue(
    context: TaskContext, report: PullReport, kind: OutboxKind, content: Value, urgency: WritePriority, bulk: bool
) -> None:
    outbox, due, text = context.store.outbox, context.clock.now(), content.model_dump_json()
    wanted = PublishedState(
        commit=report.head.commit or "", outcome=report.outcome, record=_record_digest(report), words=digest(text)
    )
    last = outbox.get(report.number, kind)
    shown = last.shown if last else PublishedState()
    if (
        bulk
        and urgency != WritePriority.WITHDRAWAL
        and (report.outcome in ("pending", shown.outcome) or not shown.commit)
    ):
        urgency = WritePriority.PROGRESS
    if last and last.urgency is not None and (bulk or last.wanted.record == wanted.record):
        urgency = min(urgency, last.urgency)
    if last and last.wanted == wanted and last.urgency in (None, urgency):
        return
    if last and shown.record == wanted.record and urgency == WritePriority.PROGRESS and _in_progress(report):
        due = max(due, last.sent_at + context.settings.progress_interval)
    outbox.put(report.number, kind, wanted, text, urgency, due)


def _record_digest(report: PullReport) -> str:
    return digest([report.head.commit, record_of(report).model_dump(mode="json")])


def _in_progress(report: PullReport) -> bool:
    """Return whether the report will change by itself. A cancelled, unapproved or draft PR's will not."""
    held = any(notice.kind in ("cancelled", "awaiting_approval", "draft") for notice in report.notices)
    findings = (*report.general, *(finding for section in report.sections for finding in section.findings))
    return report.other_jobs.pending or (not held and any(finding.verdict == "pending" for finding in findings))
