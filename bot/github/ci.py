"""A repository's own CI on GitHub Actions: runs, every attempt of their jobs, logs and reruns."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from drperf.bot.github.api import GitHubError, Query
from drperf.bot.github.downloads import download
from drperf.bot.github.repository import Repository
from drperf.bot.model.github import Payload, Text, timestamp
from drperf.bot.model.writes import WritePriority

# GitHub truncates a filtered list of runs at this length.
MAX_LISTED = 1000
# The runs that GitHub shows on a PR.
EVENTS = ("pull_request", "pull_request_target", "push")


class CiRun(Payload):
    id: int
    workflow_id: int
    check_suite_id: int | None = None
    name: Text = ""
    path: str
    event: str
    head_sha: str
    status: Text = ""
    conclusion: str | None = None
    run_attempt: int = 1
    created_at: datetime
    updated_at: datetime
    html_url: str


class CiJob(Payload):
    id: int
    name: Text
    workflow_name: Text = ""
    status: str
    conclusion: str | None = None
    run_attempt: int = 1
    started_at: datetime | None = None
    completed_at: datetime | None = None
    html_url: Text = ""
    runner_name: Text = ""


class _Runs(Payload):
    workflow_runs: tuple[CiRun, ...]


def latest_runs(runs: Iterable[CiRun]) -> list[CiRun]:
    """Return the runs that a PR shows for a commit: the newest of each workflow and event, except Dr. Perf's."""
    shown = (run for run in runs if run.event in EVENTS and "/drperf-" not in run.path)
    return list({(run.workflow_id, run.event): run for run in sorted(shown, key=lambda run: run.id)}.values())


@dataclass(frozen=True)
class Ci:
    repository: Repository

    def runs_of(self, commit: str) -> list[CiRun]:
        return self._runs({"head_sha": commit})

    def runs_in(self, status: str) -> list[CiRun]:
        return self._runs({"status": status})

    def runs_since(self, moment: float) -> list[CiRun]:
        return self._runs({"created": f">={timestamp(moment)}"})

    def pushed_runs(self, workflow: int, branch: str, count: int) -> list[CiRun]:
        """Return a workflow's newest runs for pushes to a branch; none if the workflow exists only in a PR."""
        query: Query = {"branch": branch, "event": "push", "per_page": count}
        try:
            return list(self.repository.api.get(self._path(f"workflows/{workflow}/runs"), _Runs, query).workflow_runs)
        except GitHubError as error:
            if error.status != 404:
                raise
            return []

    def jobs(self, run: int) -> list[CiJob]:
        """Return the jobs of every attempt. A job that was not rerun is repeated in later attempts, with a new id."""
        return list(self.repository.api.pages(self._path(f"runs/{run}/jobs"), CiJob, {"filter": "all"}, "jobs"))

    def log(self, job: int) -> Generator[bytes, None, None]:
        """Stream a job's log. A missing log raises `GitHubError` with status 404 or 410."""
        return download(self.repository.api, self._path(f"jobs/{job}/logs"), f"The log of job {job}")

    def rerun_job(self, job: int) -> None:
        """Rerun a job and its dependents. GitHub refuses while the run is in progress."""
        self.repository.send("POST", f"/actions/jobs/{job}/rerun", None, WritePriority.PROGRESS)

    def rerun_failed_jobs(self, run: int) -> None:
        self.repository.send("POST", f"/actions/runs/{run}/rerun-failed-jobs", None, WritePriority.PROGRESS)

    def _runs(self, query: Query) -> list[CiRun]:
        return list(islice(self.repository.api.pages(self._path("runs"), CiRun, query, "workflow_runs"), MAX_LISTED))

    def _path(self, rest: str) -> str:
        return f"{self.repository.path}/actions/{rest}"
