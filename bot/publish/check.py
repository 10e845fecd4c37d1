"""Writes a PR's check run."""

from collections.abc import Iterable

from drperf.bot.github.repository import Repository
from drperf.bot.model.check import CHECK_NAME, CheckOutput, read_record
from drperf.bot.model.github import CheckRun
from drperf.bot.model.writes import WritePriority
from drperf.bot.report.check import held_back
from drperf.bot.report.templates import render
from drperf.perf.model.findings import Outcome


def check_id(number: int) -> str:
    """Return the `external_id` of a PR's checks, which tells apart two PRs with the same head commit."""
    return f"pr-{number}"


def publish_pull_check(
    repository: Repository,
    app: str,
    commit: str,
    number: int,
    twins: Iterable[int],
    outcome: Outcome,
    output: CheckOutput,
    details_url: str,
    urgency: WritePriority = WritePriority.VERDICT,
) -> None:
    """Publish a PR's check, holding back a pass until its `twins` (other PRs with this head) pass too.

    GitHub shows a commit's newest check on all of its PRs. The record in the check's text stays the PR's own.
    """
    others = _outcomes(repository, app, commit, twins) if outcome == "pass" else {}
    if unsettled := {twin: theirs for twin, theirs in others.items() if theirs != "pass"}:
        twin = min(unsettled, key=lambda twin: (unsettled[twin] == "pending", twin))
        outcome = unsettled[twin]
        output = held_back(output, twin)
    publish_check(repository, app, commit, check_id(number), outcome, output, details_url, urgency)


def _outcomes(repository: Repository, app: str, commit: str, numbers: Iterable[int]) -> dict[int, Outcome]:
    """Return the published outcome of each of these PRs that is open with this head. No check means pending."""
    outcomes: dict[int, Outcome] = {}
    for pull in map(repository.pull, numbers):
        if pull and pull.open and pull.head.sha == commit:
            runs = _own_checks(repository, app, commit, check_id(pull.number))
            record = read_record(runs[0].text) if runs else None
            outcomes[pull.number] = record.outcome if record else "pending"
    return outcomes


def publish_check(
    repository: Repository,
    app: str,
    commit: str,
    external_id: str,
    outcome: Outcome,
    output: CheckOutput,
    details_url: str,
    urgency: WritePriority = WritePriority.VERDICT,
) -> None:
    """Update the newest check, or create one if that is for other trees or policy, or ended with another outcome."""
    runs = [run for run in repository.check_runs(commit, CHECK_NAME) if run.app == app]
    ours = [run for run in runs if run.external_id == external_id]
    conclusion = {"pass": "success", "pending": None}.get(outcome, "failure")
    state = {"status": "completed", "conclusion": conclusion} if conclusion else {"status": "in_progress"}
    if ours and ours[0].conclusion == "success" and outcome != "pass":
        urgency = WritePriority.WITHDRAWAL
    present = ours[0] if ours and _can_update(ours[0], conclusion, output) else None
    if present and present is not runs[0] and (runs[0].conclusion == "success") != (outcome == "pass"):
        present = None  # another PR's newer check hides it, and says the opposite
    for run in ours:
        if run is not present and not run.completed:
            _supersede(repository, run, urgency)
    if present is None:
        identity = {"name": CHECK_NAME, "head_sha": commit, "external_id": external_id, "details_url": details_url}
        repository.create_check({**identity, **state, "output": output.model_dump()}, urgency)
    elif present.conclusion != conclusion or _differs(present, output):
        change = {} if present.completed else state
        repository.update_check(present.id, {**change, "output": output.model_dump()}, urgency)


def withdraw_check(repository: Repository, app: str, commit: str, external_id: str) -> None:
    """Cancel the unfinished check on a commit that is no longer the PR's head."""
    for run in _own_checks(repository, app, commit, external_id):
        if not run.completed:
            _supersede(repository, run, WritePriority.PROGRESS)


def _own_checks(repository: Repository, app: str, commit: str, external_id: str) -> list[CheckRun]:
    runs = repository.check_runs(commit, CHECK_NAME)
    return [run for run in runs if (run.app, run.external_id) == (app, external_id)]


def _can_update(run: CheckRun, conclusion: str | None, output: CheckOutput) -> bool:
    old, new = read_record(run.text), read_record(output.text)
    if run.completed and run.conclusion != conclusion:
        return False
    if old is None or new is None:
        return old is new
    ignored = {"blocking_prs"} if run.completed else {"blocking_prs", "outcome"}
    return old.model_dump(exclude=ignored) == new.model_dump(exclude=ignored)


def _differs(run: CheckRun, output: CheckOutput) -> bool:
    shown, wanted = (run.title, run.summary, run.text), (output.title, output.summary, output.text)
    return [part.strip() for part in shown] != [part.strip() for part in wanted]


def _supersede(repository: Repository, run: CheckRun, urgency: WritePriority) -> None:
    # Not `neutral` or `skipped`: those satisfy a required check.
    output = {"title": "Superseded", "summary": render("replies/superseded.md")}
    repository.update_check(run.id, {"conclusion": "cancelled", "output": output}, urgency)
