"""The state of workflow runs, with their jobs and artifacts. Runners are only listed, and run nothing."""

from __future__ import annotations

import io
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from drperf.bot.demo.fake_github.access import ACTIONS_APP, Caller
from drperf.bot.demo.fake_github.errors import Refusal
from drperf.bot.demo.fake_github.operations import checks
from drperf.bot.demo.fake_github.state import FakeCheck, FakeRepository
from drperf.bot.demo.fake_github.values import Json
from tests.fake_github.actions.expressions import as_text, evaluate
from tests.fake_github.actions.workflows import WorkflowFile


@dataclass
class FakeRunner:
    id: int
    name: str
    labels: list[str]
    online: bool = True
    busy: bool = False


@dataclass(frozen=True)
class RunCause:
    """What started a run. For a pull request, `sha` is the trial merge and `head_sha` the pull request's head."""

    event: str
    payload: Json = field(repr=False)
    ref: str
    sha: str
    head_repo: FakeRepository
    head_branch: str
    head_sha: str
    depth: int = 0

    @property
    def actor(self) -> str:
        return str(self.payload["sender"]["login"])


@dataclass(eq=False)
class FakeArtifact:
    run: FakeRunState = field(repr=False)
    id: int
    name: str
    archive: bytes = field(repr=False)
    created_at: float
    expired: bool


@dataclass(eq=False)
class FakeJob:
    """A job of a run. As on GitHub, it is also a check run of the Actions App, with the same id."""

    run: FakeRunState = field(repr=False)
    check: FakeCheck = field(repr=False)
    name: str
    labels: list[str]
    attempt: int = 1
    log: str = field(default="", repr=False)
    log_lost: bool = False

    @property
    def id(self) -> int:
        return self.check.id

    @property
    def status(self) -> str:
        return self.check.status

    @property
    def conclusion(self) -> str | None:
        return self.check.conclusion

    def start(self) -> None:
        self._advance({"status": "in_progress"})

    def finish(self, conclusion: str) -> None:
        self._advance({"conclusion": conclusion})

    def _advance(self, fields: Mapping[str, str]) -> None:
        with self.run.repo.github.lock:
            if self.status != "completed":
                self.run.start()
                if checks.update(self.check, fields):
                    checks.announce(self.check, "completed", ACTIONS_APP.login)
                self.run.announce_job(self)


class FakeRunState(ABC):
    """A run's state and transitions. Set `ignores_cancel` for a dead runner, which needs a forced cancel."""

    def __init__(
        self, repo: FakeRepository, definition: WorkflowFile, cause: RunCause, number: int, variables: Mapping[str, str]
    ) -> None:
        self.repo = repo
        self.variables = variables
        self.definition = definition
        self.workflow = definition.file
        self.cause = cause
        self.event = cause.event
        self.inputs: dict[str, str] = cause.payload.get("inputs", {})
        self.number = number
        self.id = repo.github.next_id()
        self.status = "queued"
        self.conclusion: str | None = None
        self.created_at = self.updated_at = repo.github.clock()
        self.listed_at = self.created_at
        self.attempt = 1
        self.jobs: list[FakeJob] = []
        self.earlier_jobs: list[FakeJob] = []
        self.artifacts: list[FakeArtifact] = []
        self.log = ""
        self.ignores_cancel = False
        self._lock = repo.github.lock
        self._tokens: list[str] = []
        self.upload_token: str | None = None
        title = as_text(evaluate(str(definition.document.get("run-name", "")), self.context)).strip()
        self.display_title: str = title or cause.payload.get("pull_request", {}).get("title", definition.name)

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.workflow}: {self.conclusion or self.status}>"

    @property
    def trusted(self) -> bool:
        """False for a fork's run, which gets no secrets and cannot write."""
        return self.cause.head_repo is self.repo

    @property
    def context(self) -> dict[str, Any]:
        pull = self.cause.payload["pull_request"] if self.event == "pull_request" else None
        github = {
            "actor": self.cause.actor,
            "event": self.cause.payload,
            "event_name": self.event,
            "workflow": self.definition.name,
            "repository": self.repo.full_name,
            "repository_owner": self.repo.owner,
            "sha": self.cause.sha,
            "ref": self.cause.ref,
            "ref_name": self.cause.ref.split("/", 2)[2],
            "head_ref": pull["head"]["ref"] if pull else "",
            "base_ref": pull["base"]["ref"] if pull else "",
            "run_id": str(self.id),
            "run_number": str(self.number),
            "run_attempt": str(self.attempt),
            "api_url": self.repo.github.api_url,
            "graphql_url": f"http://{self.repo.github.host}/api/graphql",
            "server_url": self.repo.github.web_url,
        }
        return {"github": github, "inputs": self.definition.typed(self.inputs), "vars": dict(self.variables)}

    def token(self, job: str) -> str:
        """Return the GITHUB_TOKEN of the job with this key in the workflow. It is valid until the run ends."""
        permissions = self.definition.permissions(job)
        return self.grant(permissions if self.trusted else dict.fromkeys(permissions, "read"))

    def grant(self, permissions: Mapping[str, str]) -> str:
        with self._lock:
            caller = Caller(
                ACTIONS_APP.login, ACTIONS_APP, permissions=permissions, repositories=frozenset([self.repo.full_name])
            )
            self._tokens.append(self.repo.github.tokens.issue(caller))
            return self._tokens[-1]

    def start(self) -> None:
        with self._lock:
            if self.status == "queued":
                self.status = "in_progress"
                self.announce("in_progress")

    def add_job(
        self, name: str, conclusion: str | None = None, *, queued: bool = False, labels: Sequence[str] = ()
    ) -> FakeJob:
        """Add a finished job. With no conclusion it is running, or `queued`, until its `finish` is called."""
        with self._lock:
            self._require_unfinished()
            check = checks.create_check(self.repo, ACTIONS_APP, self.cause.head_sha, {"name": name}, self.id)
            job = FakeJob(self, check, name, [*labels], self.attempt)
            self.jobs.append(job)
            self.announce_job(job)
            if not queued:
                job.start()
            if conclusion:
                job.finish(conclusion)
            return job

    def upload(self, name: str, content: Mapping[str, bytes | str] | bytes, expired: bool = False) -> FakeArtifact:
        """Add an artifact from files, or from raw bytes that need not be a valid zip."""
        with self._lock:
            if any(artifact.name == name for artifact in self.artifacts):
                raise Refusal(409, f"An artifact named {name} already exists on the workflow run")
            archive = content if isinstance(content, bytes) else _zip(content)
            github = self.repo.github
            self.artifacts.append(FakeArtifact(self, github.next_id(), name, archive, github.clock(), expired))
            return self.artifacts[-1]

    def finish(self, conclusion: str = "success") -> None:
        """Complete the run. Its unfinished jobs end the same way."""
        with self._lock:
            self._require_unfinished()
            for job in self.jobs:
                job.finish(conclusion)
            self.status, self.conclusion = "completed", conclusion
            for token in self._tokens:
                self.repo.github.tokens.revoke(token)
            self.announce("completed")

    def approve(self) -> None:
        """Press "Approve and run" on a held run. Its `actor` stays whoever caused it."""
        with self._lock:
            if self.conclusion != "action_required":
                raise Refusal(403, "This workflow run is not waiting for approval")
            self.attempt, self.status, self.conclusion = self.attempt + 1, "queued", None

    def rerun(self, jobs: Sequence[FakeJob]) -> None:
        """Start a new attempt with these jobs queued. As on GitHub, the others are copied into it under new ids."""
        with self._lock:
            if self.status != "completed":
                raise Refusal(403, "This workflow is already running")
            if not jobs or any(job not in self.jobs for job in jobs):
                raise Refusal(403, "Only jobs from the current attempt can be re-run")
            before, self.jobs = self.jobs, []
            self.earlier_jobs += before
            self.attempt, self.status, self.conclusion = self.attempt + 1, "queued", None
            for job in before:
                if job in jobs:
                    self.add_job(job.name, queued=True, labels=job.labels)
                else:
                    copy = replace(job.check, id=self.repo.github.next_id())
                    self.jobs.append(replace(job, check=copy, attempt=self.attempt))
            self.updated_at = self.repo.github.clock()

    def cancel(self, *, force: bool = False) -> None:
        with self._lock:
            self._require_unfinished()
            if force or not self.ignores_cancel:
                self.finish("cancelled")

    @abstractmethod
    def announce(self, action: str) -> None:
        """Send the `workflow_run` event."""

    @abstractmethod
    def announce_job(self, job: FakeJob) -> None:
        """Send the `workflow_job` event."""

    def _require_unfinished(self) -> None:
        if self.status == "completed":
            raise Refusal(409, "The workflow run is already completed.")


def _zip(files: Mapping[str, bytes | str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
