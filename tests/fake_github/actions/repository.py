"""A repository whose events queue workflow runs, and those runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from drperf.bot.demo.fake_github.errors import not_found
from drperf.bot.demo.fake_github.operations.events import emit, locked
from drperf.bot.demo.fake_github.state import FakeRepository
from drperf.bot.demo.fake_github.values import Json
from tests.fake_github.actions import act, payloads, triggers
from tests.fake_github.actions.runs import FakeJob, FakeRunner, FakeRunState, RunCause
from tests.fake_github.actions.workflows import WorkflowFile
from tests.fake_github.instrumented import InstrumentedGitHub


class FakeRun(FakeRunState):
    """A workflow run. It stays queued until a test calls `execute`, or plays it with `add_job` and `finish`."""

    repo: "ActionsRepository"

    def execute(self, env: Mapping[str, str] | None = None, *, timeout: float = 600) -> str | None:
        """Run the workflow file with act, one job at a time, and return the conclusion. Its output is in `log`."""
        self._require_unfinished()
        conclusion = act.execute(self, self.repo.secrets, env or {}, timeout)
        with self._lock:
            if self.status != "completed":
                self.finish(conclusion)
        return self.conclusion

    def announce(self, action: str) -> None:
        self.updated_at = self.repo.github.clock()
        workflow = payloads.workflow(self.repo, self.definition)
        emit(
            self.repo,
            "workflow_run",
            self.cause.actor,
            action=action,
            workflow=workflow,
            workflow_run=payloads.run(self),
        )

    def announce_job(self, job: FakeJob) -> None:
        emit(self.repo, "workflow_job", self.cause.actor, action=job.status, workflow_job=payloads.job(job))


class ActionsRepository(FakeRepository):
    github: InstrumentedGitHub

    def __init__(
        self, github: InstrumentedGitHub, full_name: str, private: bool, parent: FakeRepository | None = None
    ) -> None:
        super().__init__(github, full_name, private, parent)
        self.runs: list[FakeRun] = []
        self.runners: list[FakeRunner] = []
        self.variables: dict[str, str] = {}
        self.secrets: dict[str, str] = {}
        self.holds_fork_runs = True
        """The setting "Require approval for all external contributors"."""
        if not parent:
            self.listeners.append(self._start_workflows)

    @property
    def listed_runs(self) -> list[FakeRun]:
        return [run for run in self.runs if run.listed_at <= self.github.clock()]

    def run(self, run_id: int) -> FakeRun:
        for run in self.runs:
            if run.id == run_id:
                return run
        raise not_found()

    @locked
    def add_runner(self, labels: Iterable[str], online: bool = True) -> FakeRunner:
        self.runners.append(FakeRunner(self.github.next_id(), f"runner-{len(self.runners) + 1}", list(labels), online))
        return self.runners[-1]

    @locked
    def dispatch(
        self, workflow: str, inputs: Mapping[str, Any], ref: str = "main", user: str = "maintainer"
    ) -> FakeRun:
        """Press "Run workflow"; `workflow` is a file name such as "benchmark.yml"."""
        return self._queue(*triggers.by_dispatch(self, workflow, ref, inputs, user, self.github.limits))

    def _start_workflows(self, event: str, payload: Json) -> None:
        if event == "workflow_run":
            started = triggers.by_workflow_run(self.run(payload["workflow_run"]["id"]), payload)
        else:
            started = triggers.by_event(self, event, payload)
        for workflow, cause in started:
            self._queue(workflow, cause)

    def _queue(self, workflow: WorkflowFile, cause: RunCause) -> FakeRun:
        number = 1 + sum(run.workflow == workflow.file for run in self.runs)
        run = FakeRun(self, workflow, cause, number, self.variables)
        run.listed_at += self.github.faults.listing_delay()
        self.runs.append(run)
        run.announce("requested")
        if self._needs_approval(run):
            run.finish("action_required")
        return run

    def _needs_approval(self, run: FakeRun) -> bool:
        """A fork's run is held if either the PR's author or whoever caused the run is an outsider."""
        if run.trusted or not self.holds_fork_runs:
            return False
        people = (run.cause.actor, run.cause.payload["pull_request"]["user"]["login"])
        return any(self.role_of(login) not in ("admin", "maintain", "write") for login in people)
