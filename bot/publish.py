"""Writes a PR's comment and check. Each write looks first, so calling again after any failure doubles nothing."""

from bot.github.allowance import Urgency
from bot.github.repository import Repository
from bot.github.values import CheckRun
from bot.report.check import CheckOutput, read_record
from bot.report.markdown import COMMENT_MARKER
from bot.report.templates import render
from perf.findings import Outcome

CHECK_NAME = "Dr. Perf"


def check_id(number: int) -> str:
    """The `external_id` of a PR's checks. Two PRs can have one head commit."""
    return f"pr-{number}"


def publish_comment(
    repository: Repository, app: str, number: int, body: str, urgency: Urgency = Urgency.COMMENT, *, create: bool = True
) -> None:
    """`app` is the slug of the App whose token is used. Anyone can paste the marker, so the author must match too."""
    ours = [
        comment
        for comment in repository.comments(number)
        if comment.user.login == f"{app}[bot]" and comment.body.startswith(COMMENT_MARKER)
    ]
    if not ours and create:
        repository.add_comment(number, body, urgency)
    elif ours and ours[0].body.strip() != body.strip():
        repository.edit_comment(ours[0].id, body, urgency)
    for double in ours[1:]:
        repository.delete_comment(double.id)


def publish_check(
    repository: Repository,
    app: str,
    commit: str,
    external_id: str,
    outcome: Outcome,
    output: CheckOutput,
    details_url: str,
    urgency: Urgency = Urgency.VERDICT,
) -> None:
    """Updates the newest check, unless it is about other trees or policy, or is completed with another outcome."""
    ours = _ours(repository, app, commit, external_id)
    conclusion = {"pass": "success", "pending": None}.get(outcome, "failure")
    state = {"status": "completed", "conclusion": conclusion} if conclusion else {"status": "in_progress"}
    present = ours[0] if ours and _continues(ours[0], conclusion, output) else None
    for run in ours:
        if run is not present and not run.completed:
            _supersede(repository, run, urgency)
    if present is None:
        identity = {"name": CHECK_NAME, "head_sha": commit, "external_id": external_id, "details_url": details_url}
        repository.send("POST", "/check-runs", {**identity, **state, "output": output.model_dump()}, urgency)
    elif present.conclusion != conclusion or _differs(present, output):
        change = {} if present.completed else state
        repository.send("PATCH", f"/check-runs/{present.id}", {**change, "output": output.model_dump()}, urgency)


def withdraw_check(repository: Repository, app: str, commit: str, external_id: str) -> None:
    """Ends the unfinished check of a commit that is no open PR's head any more."""
    for run in _ours(repository, app, commit, external_id):
        if not run.completed:
            _supersede(repository, run, Urgency.PROGRESS)


def _ours(repository: Repository, app: str, commit: str, external_id: str) -> list[CheckRun]:
    return [
        run for run in repository.check_runs(commit, CHECK_NAME) if (run.app, run.external_id) == (app, external_id)
    ]


def _continues(run: CheckRun, conclusion: str | None, output: CheckOutput) -> bool:
    old, new = read_record(run.text), read_record(output.text)
    if run.completed and run.conclusion != conclusion:
        return False
    if old is None or new is None:
        return old is new
    free = {"blocking_prs"} if run.completed else {"blocking_prs", "outcome"}
    return old.model_dump(exclude=free) == new.model_dump(exclude=free)


def _differs(run: CheckRun, output: CheckOutput) -> bool:
    shown, wanted = (run.title, run.summary, run.text), (output.title, output.summary, output.text)
    return [part.strip() for part in shown] != [part.strip() for part in wanted]


def _supersede(repository: Repository, run: CheckRun, urgency: Urgency) -> None:
    # Not `neutral` or `skipped`: those satisfy a required check.
    output = {"title": "Superseded", "summary": render("replies/superseded.md")}
    repository.send("PATCH", f"/check-runs/{run.id}", {"conclusion": "cancelled", "output": output}, urgency)
