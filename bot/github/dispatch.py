"""Starts a workflow at most once. GitHub's reply names the run; if it is lost, a key in the run's name finds it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from drperf.bot.github.api import GitHubError
from drperf.bot.github.repository import Repository
from drperf.bot.model.github import Payload, Text, WorkflowRun
from drperf.bot.model.writes import WritePriority

# Seconds. A new run takes a while to be listed, and an accepted dispatch may wait in GitHub's queue.
_LISTED_WITHIN = 120
_STARTED_WITHIN = 900
_CLOCK_SKEW = 600
_RUN_DETAILS = "return_run_details"


class DispatchReply(Payload):
    """Both are None where GitHub is too old to name the run."""

    workflow_run_id: int | None = None
    html_url: str | None = None


class DispatchedRun(WorkflowRun):
    head_branch: Text = ""
    event: str
    created_at: datetime


@dataclass(frozen=True)
class WorkflowDispatch:
    """One start of `workflow` on `branch`, first wanted at `since`. The workflow puts `key` in its run's name."""

    repository: Repository
    workflow: str
    branch: str
    key: str
    since: float

    def send(self, inputs: Mapping[str, str], priority: WritePriority) -> DispatchReply:
        unknown = self.repository.api.unknown_keys
        body = {"ref": self.branch, "inputs": dict(inputs), **({} if _RUN_DETAILS in unknown else {_RUN_DETAILS: True})}
        try:
            reply = self.repository.send("POST", f"/actions/workflows/{self.workflow}/dispatches", body, priority)
        except GitHubError as error:
            if not (error.status == 422 and _RUN_DETAILS in body and _RUN_DETAILS in str(error)):
                raise
            unknown.add(_RUN_DETAILS)
            return self.send(inputs, priority)
        return DispatchReply.model_validate(reply or {})

    def runs(self) -> list[DispatchedRun]:
        """Return the runs that it started, oldest first."""
        path = f"{self.repository.path}/actions/workflows/{self.workflow}/runs"
        # With any filter the list comes from GitHub's search index, which has been stale for days at a time.
        newest_first = self.repository.api.pages(path, DispatchedRun, None, "workflow_runs")
        recent = takewhile(lambda run: run.created_at.timestamp() >= self.since - _CLOCK_SKEW, newest_first)
        dispatched = (run for run in recent if run.event == "workflow_dispatch" and run.head_branch == self.branch)
        ours = (run for run in dispatched if self.key in run.display_title)
        return sorted(ours, key=lambda run: run.id)


def may_still_appear(sent_at: float | None, accepted: bool, now: float) -> bool:
    """Return whether a dispatch whose run is not listed yet must be waited for, and not sent again."""
    return sent_at is not None and now - sent_at <= (_STARTED_WITHIN if accepted else _LISTED_WITHIN)
