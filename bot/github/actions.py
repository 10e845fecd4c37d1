"""Workflow runs, their jobs and their artifacts."""

from dataclasses import dataclass

from drperf.bot.github.api import GitHubError
from drperf.bot.github.downloads import download
from drperf.bot.github.repository import Repository
from drperf.bot.model.github import Payload, WorkflowRun
from drperf.bot.model.writes import WritePriority


class RunJob(Payload):
    name: str
    status: str
    conclusion: str | None = None


class Artifact(Payload):
    id: int
    name: str
    size_in_bytes: int
    expired: bool


@dataclass(frozen=True)
class Actions:
    repository: Repository

    def run(self, run: int) -> WorkflowRun | None:
        return self.repository.api.find(self._path(f"runs/{run}"), WorkflowRun)

    def jobs(self, run: int) -> dict[str, RunJob]:
        listed = self.repository.api.pages(self._path(f"runs/{run}/jobs"), RunJob, None, "jobs")
        return {job.name: job for job in listed}

    def artifacts(self, run: int) -> dict[str, Artifact]:
        listed = self.repository.api.pages(self._path(f"runs/{run}/artifacts"), Artifact, None, "artifacts")
        return {artifact.name: artifact for artifact in sorted(listed, key=lambda artifact: artifact.id)}

    def download(self, artifact: int, limit: int) -> bytes:
        """Return an artifact's zip file, cut off soon after `limit` bytes."""
        content = bytearray()
        for chunk in download(self.repository.api, self._path(f"artifacts/{artifact}/zip"), f"Artifact {artifact}"):
            content += chunk
            if len(content) > limit:
                break
        return bytes(content)

    def cancel(self, run: int, *, force: bool = False) -> None:
        """Cancel a run. One that has ended or was deleted is no error."""
        try:
            self.repository.send("POST", f"/actions/runs/{run}/{'force-' * force}cancel", None, WritePriority.DISPATCH)
        except GitHubError as error:
            if error.status not in (404, 409):
                raise

    def _path(self, rest: str) -> str:
        return f"{self.repository.path}/actions/{rest}"
