"""Workflow runs, their jobs and their artifacts."""

from dataclasses import dataclass
from datetime import UTC, datetime

import requests

from bot.github.allowance import Urgency
from bot.github.api import GitHubError
from bot.github.repository import Repository
from bot.github.values import Reply, Text, WorkflowRun

_CHUNK_BYTES = 2**16


class DispatchedRun(WorkflowRun):
    head_branch: Text = ""


class RunJob(Reply):
    name: str
    status: str
    conclusion: str | None = None


class Artifact(Reply):
    id: int
    name: str
    size_in_bytes: int
    expired: bool


@dataclass(frozen=True)
class Actions:
    repository: Repository

    def runs(self, workflow: str, key: str, since: float) -> list[DispatchedRun]:
        """Runs of the default branch's workflow whose name holds `key`, oldest first."""
        start = datetime.fromtimestamp(since, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        query = {"event": "workflow_dispatch", "created": f">={start}"}
        runs = self.repository.api.pages(
            self._path(f"workflows/{workflow}/runs"), DispatchedRun, query, "workflow_runs"
        )
        branch = self.repository.info.default_branch
        return sorted((r for r in runs if key in r.display_title and r.head_branch == branch), key=lambda r: r.id)

    def run(self, run: int) -> WorkflowRun | None:
        return self.repository.api.find(self._path(f"runs/{run}"), WorkflowRun)

    def jobs(self, run: int) -> dict[str, RunJob]:
        return {
            job.name: job for job in self.repository.api.pages(self._path(f"runs/{run}/jobs"), RunJob, None, "jobs")
        }

    def artifacts(self, run: int) -> dict[str, Artifact]:
        listed = self.repository.api.pages(self._path(f"runs/{run}/artifacts"), Artifact, None, "artifacts")
        return {artifact.name: artifact for artifact in sorted(listed, key=lambda artifact: artifact.id)}

    def download(self, artifact: int, limit: int) -> bytes:
        """The zip file. Reading stops soon after `limit` bytes."""
        _, headers, _ = self.repository.api.request("GET", self._path(f"artifacts/{artifact}/zip"))
        content = bytearray()
        try:
            # The address is signed and on another host, so it gets no token.
            with requests.get(headers["location"], stream=True, timeout=60) as reply:
                reply.raise_for_status()
                for chunk in reply.iter_content(_CHUNK_BYTES):
                    content += chunk
                    if len(content) > limit:
                        break
        except (requests.RequestException, KeyError) as error:
            raise GitHubError(f"Artifact {artifact} could not be downloaded ({type(error).__name__}).") from None
        return bytes(content)

    def cancel(self, run: int, *, force: bool = False) -> None:
        """A run that has ended or is gone needs no cancelling."""
        try:
            self.repository.send("POST", f"/actions/runs/{run}/{'force-' * force}cancel", None, Urgency.DISPATCH)
        except GitHubError as error:
            if error.status not in (404, 409):
                raise

    def _path(self, rest: str) -> str:
        return f"{self.repository.path}/actions/{rest}"
