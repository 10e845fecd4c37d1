"""Starts a workflow at most once. GitHub's reply may be lost, so a run is found again by a key in its name."""

from collections.abc import Mapping
from dataclasses import dataclass

from drperf.bot.github.repository import Repository
from drperf.bot.model.github import Text, WorkflowRun, timestamp
from drperf.bot.model.writes import WritePriority

# Seconds. A new run takes a while to be listed, and an accepted dispatch may wait in GitHub's queue.
_LISTED_WITHIN = 120
_STARTED_WITHIN = 900
_CLOCK_SKEW = 600


class DispatchedRun(WorkflowRun):
    head_branch: Text = ""


@dataclass(frozen=True)
class WorkflowDispatch:
    """One start of `workflow` on `branch`, first wanted at `since`. The workflow puts `key` in its run's name."""

    repository: Repository
    workflow: str
    branch: str
    key: str
    since: float

    def send(self, inputs: Mapping[str, str], priority: WritePriority) -> None:
        body = {"ref": self.branch, "inputs": dict(inputs)}
        self.repository.send("POST", f"/actions/workflows/{self.workflow}/dispatches", body, priority)

    def runs(self) -> list[DispatchedRun]:
        """Return the runs that it started, oldest first."""
        path = f"{self.repository.path}/actions/workflows/{self.workflow}/runs"
        query = {"event": "workflow_dispatch", "created": f">={timestamp(self.since - _CLOCK_SKEW)}"}
        listed = self.repository.api.pages(path, DispatchedRun, query, "workflow_runs")
        ours = (run for run in listed if self.key in run.display_title and run.head_branch == self.branch)
        return sorted(ours, key=lambda run: run.id)


def may_still_appear(sent_at: float | None, accepted: bool, now: float) -> bool:
    """Return whether a dispatch whose run is not listed yet must be waited for, and not sent again."""
    return sent_at is not None and now - sent_at <= (_STARTED_WITHIN if accepted else _LISTED_WITHIN)
