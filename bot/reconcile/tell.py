"""Queues a PR's check, comment and replies, and decides how urgent each is."""

from drperf.bot.desk import Desk
from drperf.bot.github.allowance import Urgency
from drperf.bot.report.check import CheckOutput, record_of, render_check
from drperf.bot.report.markdown import render_comment
from drperf.bot.report.pull import PullReport
from drperf.bot.report.templates import render
from drperf.bot.store.commands import Reply
from drperf.bot.store.outbox import Kind, Told
from drperf.perf.value import Value, digest


class Check(Value):
    output: CheckOutput
    url: str


class Comment(Value):
    body: str
    create: bool


def tell_check(desk: Desk, report: PullReport, bulk: bool) -> None:
    """`bulk` says that the PR was woken with many others, so that only a new outcome is urgent."""
    records, number, commit = desk.records, report.number, report.head.commit
    assert commit
    url = report.dashboard_url or f"{report.repository_url}/pull/{number}"
    check = Check(output=render_check(report), url=url)
    withdraw_unfinished(desk, number, commit)
    last = records.outbox.get(number, "check")
    shown = last.shown if last else Told()
    # A pending check is urgent only where it may replace one that has an answer.
    unanswered = shown.outcome == "pending" if shown.commit == commit else records.heads.is_new(commit)
    if shown.record == _record(report) or (report.outcome == "pending" and unanswered):
        urgency = Urgency.PROGRESS if _in_progress(report) else Urgency.COMMENT
    else:
        urgency = Urgency.VERDICT
    _queue(desk, report, "check", check, urgency, bulk)


def tell_comment(desk: Desk, report: PullReport, bulk: bool) -> None:
    last = desk.records.outbox.get(report.number, "comment")
    is_new = report.outcome != "pending" and (last is None or last.shown.record != _record(report))
    urgency = Urgency.COMMENT if is_new or not _in_progress(report) else Urgency.PROGRESS
    _queue(desk, report, "comment", Comment(body=render_comment(report), create=_deserves(report)), urgency, bulk)


def reply(desk: Desk, name: str, number: int, template: str, /, **values: object) -> None:
    """Queues a comment from templates/replies/."""
    body = render(f"replies/{template}.md", bot=f"@{desk.app}", **values).strip()
    desk.records.replies.add(Reply(name=f"{name}-{number}", number=number, body=body))
    desk.records.inbox.add("commands", desk.clock.now())


def withdraw_unfinished(desk: Desk, number: int, head: str | None) -> None:
    """Has the check ended that may still be unfinished on a commit other than `head`."""
    pulls, outbox = desk.records.pulls, desk.records.outbox
    with desk.records.database.transaction():
        if (commit := pulls.memory(number).checked) and commit != head:
            outbox.put(number, "withdrawal", Told(commit=commit), "", Urgency.PROGRESS, desk.clock.now())
            pulls.remember(number, checked=None)
        if head and outbox.drop_withdrawal(number, head):
            pulls.remember(number, checked=head)


def _queue(desk: Desk, report: PullReport, kind: Kind, content: Value, urgency: Urgency, bulk: bool) -> None:
    outbox, due, text = desk.records.outbox, desk.clock.now(), content.model_dump_json()
    wanted = Told(commit=report.head.commit or "", outcome=report.outcome, record=_record(report), words=digest(text))
    last = outbox.get(report.number, kind)
    shown = last.shown if last else Told()
    if bulk and (report.outcome in ("pending", shown.outcome) or not shown.commit):
        urgency = Urgency.PROGRESS
    if last and last.urgency is not None and (bulk or last.wanted.record == wanted.record):
        urgency = min(urgency, last.urgency)
    if last and last.wanted == wanted and last.urgency in (None, urgency):
        return
    if last and shown.record == wanted.record and urgency == Urgency.PROGRESS and _in_progress(report):
        due = max(due, last.sent_at + desk.settings.progress_interval)
    outbox.put(report.number, kind, wanted, text, urgency, due)


def _record(report: PullReport) -> str:
    return digest([report.head.commit, record_of(report).model_dump(mode="json")])


def _in_progress(report: PullReport) -> bool:
    """A PR that is held is pending too, but its report will not change by itself."""
    held = any(notice.kind in ("cancelled", "awaiting_approval", "draft") for notice in report.notices)
    findings = (*report.general, *(finding for section in report.sections for finding in section.findings))
    return report.other_jobs.pending or (not held and any(finding.verdict == "pending" for finding in findings))


def _deserves(report: PullReport) -> bool:
    """A PR that nothing ran for gets a comment only when something blocks it, or another CI job failed."""
    idle = any(notice.kind in ("filtered", "missing_label") for notice in report.notices)
    failed = report.other_jobs.failed or any(f.blocks for f in report.findings)
    return not idle or failed or any(s.ran or s.informs for s in report.sections)
