"""Decides when a PR's check and comment are written, and how urgently."""

import contextlib
from collections.abc import Iterator
from typing import Literal

from bot.github.allowance import Deferred, Urgency
from bot.github.api import GitHubError
from bot.publish import check_id, publish_comment, publish_pull_check, withdraw_check
from bot.reconcile.desk import Desk
from bot.report.check import record_of, render_check
from bot.report.markdown import render_comment
from bot.report.pull import PullReport
from bot.store.pulls import Told
from perf.value import digest


class Teller:
    """A write that must wait holds up no other. `again` says when to come back, by PR."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._pulls = desk.records.pulls
        self.again: dict[int, float] = {}

    def check(self, report: PullReport) -> None:
        desk, number, commit = self._desk, report.number, report.head.commit
        assert commit
        memory, output = self._pulls.memory(number), render_check(report)
        told = self._told(report, output.model_dump())
        if memory.checked not in (None, commit):
            with contextlib.suppress(Deferred):  # nobody is waiting on an old commit's check
                withdraw_check(desk.repository, desk.app, memory.checked or "", check_id(number))
        if self._is_due(report, memory.check, told):
            if memory.check.state == told.state:
                urgency = Urgency.PROGRESS if _in_progress(report) else Urgency.COMMENT
            else:
                # On the same commit, even a pending check is urgent: it may replace one that passed.
                first = report.outcome == "pending" and not memory.check.state.startswith(commit)
                urgency = Urgency.COMMENT if first else Urgency.VERDICT
            self._pulls.remember(number, checked=commit)
            with self._writing(number, "check", told):
                url = report.dashboard_url or f"{report.repository_url}/pull/{number}"
                twins = desk.records.heads.pulls_at(commit) - {number}
                publish_pull_check(
                    desk.repository, desk.app, commit, number, twins, report.outcome, output, url, urgency
                )
                if memory.check.state != told.state:
                    self._pulls.wake_twins(number)
                self._pulls.remember(number, checked=commit if report.outcome == "pending" else None)

    def comment(self, report: PullReport) -> None:
        desk, body = self._desk, render_comment(report)
        told = self._told(report, body)
        last = self._pulls.memory(report.number).comment
        if self._is_due(report, last, told):
            news = not _in_progress(report) or (report.outcome != "pending" and last.state != told.state)
            urgency = Urgency.COMMENT if news else Urgency.PROGRESS
            with self._writing(report.number, "comment", told):
                try:
                    publish_comment(desk.repository, desk.app, report.number, body, urgency, create=_deserves(report))
                except GitHubError as error:
                    if not (error.status == 403 and "locked" in str(error)):
                        raise

    @contextlib.contextmanager
    def patiently(self, number: int) -> Iterator[None]:
        try:
            yield
        except Deferred as deferred:
            self.come_back(number, self._desk.clock.now() + deferred.seconds)

    @contextlib.contextmanager
    def _writing(self, number: int, what: Literal["check", "comment"], told: Told) -> Iterator[None]:
        """Until the write is known to have succeeded, what GitHub shows is unknown, and will be looked at."""
        last: Told = getattr(self._pulls.memory(number), what)
        self._pulls.remember(number, **{what: last.model_copy(update={"content": ""})})
        with self.patiently(number):
            yield
            self._pulls.remember(number, **{what: told})

    def _told(self, report: PullReport, content: object) -> Told:
        state = f"{report.head.commit} {digest(record_of(report).model_dump(mode='json'))}"
        return Told(content=digest([state, content]), state=state, at=self._desk.clock.now())

    def _is_due(self, report: PullReport, last: Told, told: Told) -> bool:
        if last.content == told.content:
            return False
        earliest = last.at + self._desk.settings.progress_interval
        if last.content and last.state == told.state and _in_progress(report) and told.at < earliest:
            self.come_back(report.number, earliest)
            return False
        return True

    def come_back(self, number: int, moment: float) -> None:
        self.again[number] = min(moment, self.again.get(number, moment))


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
