"""Routes for workflows, runs, jobs, artifacts and runners."""

import operator
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.access import ACTIONS_APP
from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import Refusal, invalid, not_found
from drperf.bot.demo.fake_github.values import Json
from tests.fake_github.actions import payloads
from tests.fake_github.actions.repository import FakeRun
from tests.fake_github.actions.runs import FakeArtifact, FakeJob, FakeRunState
from tests.fake_github.actions.triggers import find_workflow
from tests.fake_github.actions.workflows import workflows_at
from tests.fake_github.api import storage
from tests.fake_github.repository import current_repository

routes = Blueprint("actions", __name__, url_prefix=f"{call.REPOSITORY}/actions")
_T = TypeVar("_T", FakeJob, FakeArtifact)
MOST_FILTERED_RUNS = 1000
_ALWAYS_DETAILED_SINCE = "2026-03-10"
_SIGNS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le, "": operator.eq}


@routes.get("/workflows")
def list_workflows() -> Json:
    repo = current_repository("actions")
    return call.counted_page("workflows", workflows_at(repo.bare, repo.trunk_sha), partial(payloads.workflow, repo))


@routes.get("/workflows/<workflow>")
def get_workflow(workflow: str) -> Json:
    repo = current_repository("actions")
    return payloads.workflow(repo, find_workflow(repo, workflow))


@routes.post("/workflows/<workflow>/dispatches")
def dispatch(workflow: str) -> ResponseReturnValue:
    repo = current_repository("actions", "write")
    if repo.github.limits.enterprise_server and call.optional("return_run_details", bool) is not None:
        raise Refusal(422, 'Invalid request.\n\n"return_run_details" is not a permitted key.')
    run = repo.dispatch(workflow, call.optional("inputs", dict) or {}, call.required("ref", str), call.caller().login)
    version = request.headers.get("X-GitHub-Api-Version", "")
    if call.optional("return_run_details", bool) or version >= _ALWAYS_DETAILED_SINCE:
        url, html_url = payloads.run_links(run)
        return {"workflow_run_id": run.id, "run_url": url, "html_url": html_url}
    return "", 204


@routes.get("/runs")
@routes.get("/workflows/<workflow>/runs")
def list_runs(workflow: str | None = None) -> Json:
    repo = current_repository("actions")
    file = workflow and find_workflow(repo, workflow).file
    filtered = request.args.keys() - {"page", "per_page"}
    listed = repo.listed_runs[: repo.github.faults.indexed_runs] if filtered else repo.listed_runs
    runs = [run for run in reversed(listed) if file in (None, run.workflow) and _matches(run)]
    return call.counted_page("workflow_runs", runs[:MOST_FILTERED_RUNS] if filtered else runs, payloads.run)


@routes.get("/runs/<int:run_id>")
def get_run(run_id: int) -> Json:
    return payloads.run(current_repository("actions").run(run_id))


@routes.post("/runs/<int:run_id>/<any('cancel', 'force-cancel'):how>")
def cancel_run(run_id: int, how: str) -> ResponseReturnValue:
    current_repository("actions", "write").run(run_id).cancel(force=how == "force-cancel")
    return {}, 202


@routes.get("/runs/<int:run_id>/jobs")
@routes.get("/runs/<int:run_id>/attempts/<int:attempt>/jobs")
def list_jobs(run_id: int, attempt: int | None = None) -> Json:
    run = current_repository("actions").run(run_id)
    every = request.args.get("filter") == "all"
    jobs = [job for job in (*run.earlier_jobs, *run.jobs) if every or job.attempt == (attempt or run.attempt)]
    return call.counted_page("jobs", [*jobs, *_token_checks_as_jobs(run)], payloads.job)


@routes.post("/runs/<int:run_id>/rerun-failed-jobs")
def rerun_failed_jobs(run_id: int) -> ResponseReturnValue:
    run = current_repository("actions", "write").run(run_id)
    run.rerun([job for job in run.jobs if job.conclusion in ("failure", "timed_out", "cancelled")])
    return {}, 201


@routes.post("/jobs/<int:job_id>/rerun")
def rerun_job(job_id: int) -> ResponseReturnValue:
    current_repository("actions", "write")
    job = _with_id(_jobs(), job_id)
    job.run.rerun([job])
    return {}, 201


@routes.get("/jobs/<int:job_id>")
def get_job(job_id: int) -> Json:
    return payloads.job(_with_id(_jobs(), job_id))


@routes.get("/jobs/<int:job_id>/logs")
def download_job_log(job_id: int) -> ResponseReturnValue:
    job = _with_id(_jobs(), job_id)
    if job.log_lost:
        raise not_found()
    return storage.redirect_to(job.log.encode(), "text/plain")


@routes.get("/artifacts")
@routes.get("/runs/<int:run_id>/artifacts")
def list_artifacts(run_id: int | None = None) -> Json:
    artifacts = _artifacts() if run_id is None else current_repository("actions").run(run_id).artifacts
    named = [each for each in reversed(artifacts) if request.args.get("name", each.name) == each.name]
    return call.counted_page("artifacts", named, payloads.artifact)


@routes.get("/artifacts/<int:artifact_id>")
def get_artifact(artifact_id: int) -> Json:
    return payloads.artifact(_with_id(_artifacts(), artifact_id))


@routes.get("/artifacts/<int:artifact_id>/zip")
def download_artifact(artifact_id: int) -> ResponseReturnValue:
    artifact = _with_id(_artifacts(), artifact_id)
    if not call.caller().login:
        raise Refusal(401, "Requires authentication")
    if artifact.expired:
        raise Refusal(410, "Artifact has expired")
    return storage.redirect_to(artifact.archive, "application/zip")


@routes.get("/runners")
def list_runners() -> Json:
    return call.counted_page("runners", current_repository("administration", role="admin").runners, payloads.runner)


def _token_checks_as_jobs(run: FakeRun) -> list[FakeJob]:
    """Return the checks made with a GITHUB_TOKEN, which GitHub lists as jobs of the commit's oldest run."""
    sha = run.cause.head_sha
    checks = [check for check in run.repo.checks_on(sha) if check.app is ACTIONS_APP and check.run_id is None]
    hosts = checks and run is next(other for other in run.repo.runs if other.cause.head_sha == sha)
    return [FakeJob(run, check, check.name, []) for check in checks] if hosts else []


def _jobs() -> list[FakeJob]:
    return [job for run in current_repository("actions").runs for job in (*run.earlier_jobs, *run.jobs)]


def _artifacts() -> list[FakeArtifact]:
    return [artifact for run in current_repository("actions").runs for artifact in run.artifacts]


def _with_id(items: Iterable[_T], wanted: int) -> _T:
    for item in items:
        if item.id == wanted:
            return item
    raise not_found()


def _matches(run: FakeRunState) -> bool:
    query, cause = request.args, run.cause
    facts = {"actor": cause.actor, "branch": cause.head_branch, "event": run.event, "head_sha": cause.head_sha}
    return (
        all(query.get(name, value) == value for name, value in facts.items())
        and query.get("status", run.status) in (run.status, run.conclusion)
        and ("created" not in query or _within(datetime.fromtimestamp(int(run.created_at), UTC), query["created"]))
    )


def _within(at: datetime, span: str) -> bool:
    """Return whether `at` matches `>=A`, `<A`, `A..B` or `A`, where each is a date or a date and time."""
    if ".." in span:
        start, _, end = span.partition("..")
        return (start == "*" or _within(at, f">={start}")) and (end == "*" or _within(at, f"<={end}"))
    text = re.sub(r"^[<>]=?", "", span)
    try:
        bound = datetime.fromisoformat(text)
    except ValueError as error:
        raise invalid(f"created: {span} is not a date or a range of dates") from error
    compare = _SIGNS[span.removesuffix(text)]
    if "T" not in text:
        return bool(compare(at.date(), bound.date()))
    return bool(compare(at, bound if bound.tzinfo else bound.replace(tzinfo=UTC)))
