"""Posts the check and the comment for a comparison that a workflow uploaded."""

from collections.abc import Collection
from pathlib import Path

from drperf.bot.clock import Clock
from drperf.bot.github.repository import Repository
from drperf.bot.merging.gate import gate_stack
from drperf.bot.model.check import CHECK_NAME, CheckOutput, is_held, read_record, record_of
from drperf.bot.model.github import ACTIONS_APP
from drperf.bot.model.report import PullReport
from drperf.bot.plan.planner import plan_stack
from drperf.bot.plan.snapshot import StackSnapshot
from drperf.bot.publish.check import publish_pull_check
from drperf.bot.publish.comment import publish_comment
from drperf.bot.report.check import render_check
from drperf.bot.report.markdown import needs_comment, render_comment
from drperf.bot.serverless.stack import ServerlessStack
from drperf.bot.serverless.upload import Upload, read_upload
from drperf.perf.model.findings import Outcome


def post(
    repository: Repository,
    subject: ServerlessStack,
    sharing: Collection[int],
    file: Path,
    app: str,
    run_url: str | None,
) -> Outcome:
    """Judge the uploaded rounds, publish the result and return it. `sharing` are the open PRs with this head."""
    entry = subject.top.entry
    upload = read_upload(subject, file, run_url)
    if subject.needs_rounds and not upload.on.rounds:
        # A skipped or failed run does not overturn an earlier verdict on the same trees and policy.
        published = gate_stack(repository, subject.mirror, app, subject.trunk, [entry]).pulls[0].state
        if published in ("pass", "blocked"):
            return published
    report = _report(repository, subject, upload)
    url = run_url or f"{repository.info.html_url}/pull/{report.number}"
    commit, output = entry.pull.head.sha, render_check(report)
    earlier = _earlier_block(repository, app, commit, report) if report.outcome != "blocked" else None
    outcome: Outcome = "blocked" if earlier else report.outcome
    output = earlier or output
    twins = [number for number in sharing if number != report.number]
    publish_pull_check(repository, app, commit, report.number, twins, outcome, output, url)
    if app == ACTIONS_APP:
        _repeat_as_status(repository, commit, outcome, output.title, url, may_be_held=bool(twins))
    if not earlier:
        is_needed = needs_comment(report, subject.trunk.config)
        publish_comment(repository, app, report.number, render_comment(report), create=is_needed)
    return outcome


def _report(repository: Repository, subject: ServerlessStack, upload: Upload) -> PullReport:
    """Plan as the server would, from the uploaded rounds alone. With no `app`, the comment offers no commands."""
    snapshot = StackSnapshot(
        repository=repository.info,
        app="",
        trunk=subject.trunk,
        stack=subject.stack,
        runners={upload.on.runner.name: upload.on},
        target=upload.target,
        quarantine=subject.trunk.config.quarantine_on(Clock().today()),
        runs_added_cases=False,
    )
    return plan_stack(snapshot).reports[subject.top.number]


def _repeat_as_status(
    repository: Repository, commit: str, outcome: Outcome, title: str, url: str, *, may_be_held: bool
) -> None:
    """Publish the outcome as a commit status too, under the check's name.

    GitHub files a workflow's check under the commit's oldest run, and hides it when that workflow runs again.
    A required check would then never arrive, but a status stays.
    """
    state = {"pass": "success", "pending": "pending"}.get(outcome, "failure")
    if outcome == "pass" and may_be_held:
        newest = next((run for run in repository.check_runs(commit, CHECK_NAME) if run.app == ACTIONS_APP), None)
        if newest and is_held(newest):
            state, title = "failure" if newest.completed else "pending", newest.title
    repository.set_status(commit, CHECK_NAME, state, title, url)


def _earlier_block(repository: Repository, app: str, commit: str, report: PullReport) -> CheckOutput | None:
    """Return the output of an earlier check that blocked the same trees under the same policy, if any.

    Its rounds are gone, and judging new ones alone would let a regression pass by being rerun often enough.
    """
    result_fields = {"outcome", "blocking_prs", "tip_tree"}
    inputs = record_of(report).model_dump(exclude=result_fields)
    for run in repository.check_runs(commit, CHECK_NAME):
        record = read_record(run.text) if run.app == app else None
        if record and record.outcome == "blocked" and record.model_dump(exclude=result_fields) == inputs:
            return CheckOutput(title=run.title, summary=run.summary, text=run.text)
    return None
