"""Runs a job on GitHub Actions: dispatches its shards, polls the runs and collects the artifacts.

A failed shard fails the attempt only after the others end, so the retry can reuse their rounds.
"""

import json
import secrets

from pydantic import BaseModel

from drperf.bot.github.actions import Actions, Artifact, RunJob
from drperf.bot.github.api import GitHubError
from drperf.bot.github.dispatch import WorkflowDispatch, may_still_appear
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.model.jobs import Handle
from drperf.bot.model.writes import WritePriority
from drperf.bot.runners.actions_artifact import MAX_PACKED_BYTES, ShardOutput, read_artifact, require_small
from drperf.bot.runners.actions_shards import Inputs, dispatches, timeout_minutes
from drperf.bot.runners.interface import Progress, RunnerContext, RunnerError, Submission
from drperf.perf.model.bisection import joined
from drperf.perf.model.job import Ending

# Seconds. An artifact takes a while to be listed.
_LISTED_WITHIN = 90
_DOWNLOADED_WITHIN = 900
_OVERDUE_AFTER = 600
_MAX_SENDS = 3


class _Shard(BaseModel):
    name: str
    started_at: float | None = None
    stopped_at: float | None = None
    ending: Ending | None = None
    failure: str | None = None

    @property
    def finished(self) -> bool:
        return bool(self.ending or self.failure)


class _Dispatch(BaseModel):
    """One workflow run. Its `inputs` are kept until the run is found."""

    id: str
    inputs: Inputs
    shards: list[_Shard]
    sends: int = 0
    sent_at: float | None = None
    """An upper bound on the time of the last send."""
    accepted: bool = False
    permit: str | None = None
    """A token that lets its issuing process send once. Stored before the send, so a successor waits for the run."""
    run: int | None = None
    url: str | None = None

    def may_still_appear(self, now: float) -> bool:
        return self.run is None and may_still_appear(self.sent_at, self.accepted, now)

    def attach(self, run: int, url: str | None) -> None:
        self.run, self.url, self.inputs = run, url, {}

    def fail(self, why: str) -> None:
        for shard in self.shards:
            if not shard.finished:
                shard.failure = why


class _State(BaseModel):
    dispatches: list[_Dispatch] = []
    active_at: float = 0
    """When a shard was last seen running. Shards that wait for their siblings' runner are not stuck."""

    @property
    def shards(self) -> list[_Shard]:
        return [shard for dispatch in self.dispatches for shard in dispatch.shards]


class ActionsRunner:
    poll_interval = 15.0
    embedded = False

    def __init__(self, context: RunnerContext) -> None:
        self._context = context
        self._actions = Actions(context.repository)
        self._permits: dict[str, str] = {}

    def start(self, submission: Submission, again: bool) -> Handle:
        now = self._context.clock.now()
        state = _State(active_at=now)
        for inputs in dispatches(submission):
            shards = [_Shard(name=name) for name in json.loads(inputs["shards"])]
            state.dispatches.append(dispatch := _Dispatch(id=inputs["id"], inputs=inputs, shards=shards))
            if again:
                dispatch.sent_at = now
            else:
                self._send(submission, dispatch)
        return state.model_dump(mode="json")

    def poll(self, submission: Submission, handle: Handle) -> Progress:
        state = _State.model_validate(handle)
        outputs: list[ShardOutput] = []
        for dispatch in state.dispatches:
            if dispatch.run is None and not all(shard.finished for shard in dispatch.shards):
                self._find_or_resend(submission, dispatch)
            if dispatch.run is not None and not all(shard.finished for shard in dispatch.shards):
                outputs += self._poll_run(submission, state, dispatch, dispatch.run)
        self._fail_if_queued_too_long(submission, state)
        url = next((dispatch.url for dispatch in state.dispatches if dispatch.url), None)
        rounds = tuple(taken for output in outputs for taken in output.rounds)
        diagnoses = tuple(each for output in outputs for each in output.diagnoses)
        return Progress(state.model_dump(mode="json"), rounds, url, *_job_result(state.shards), diagnoses)

    def cancel(self, submission: Submission, handle: Handle) -> None:
        state = _State.model_validate(handle)
        for dispatch in state.dispatches:
            self._permits.pop(dispatch.id, None)
        shards, sent_once = state.shards, all(dispatch.sends == 1 for dispatch in state.dispatches)
        if shards and sent_once and all(shard.stopped_at is not None for shard in shards):
            return
        # A dead runner ignores a normal cancel.
        force = any(shard.failure and shard.stopped_at is None for shard in shards)
        now = self._context.clock.now()
        known = [dispatch.run for dispatch in state.dispatches if dispatch.run]
        try:
            runs = [run for number in known if (run := self._actions.run(number))]
            if not (known and sent_once and len(known) == len(state.dispatches)):
                listed = self._workflow(submission, submission.key).runs()
                runs += [run for run in listed if run.id not in known]
        except GitHubError as error:
            if not error.refused:
                raise
            return
        for run in runs:
            if run.status != "completed":
                self._actions.cancel(run.id, force=force)
        # Retry the cancel while a dispatched run may still appear, or that run would waste a GPU.
        awaited = [dispatch.id for dispatch in state.dispatches if dispatch.may_still_appear(now)]
        if not state.dispatches and may_still_appear(submission.issued_at, False, now):
            awaited.append(submission.key)  # `start` was cut short
        if any(all(name not in run.display_title for run in runs) for name in awaited):
            raise RateLimited(self.poll_interval)

    def _workflow(self, submission: Submission, key: str) -> WorkflowDispatch:
        repository, workflow = self._context.repository, submission.runner.workflow
        return WorkflowDispatch(repository, workflow, repository.info.default_branch, key, submission.issued_at)

    def _issue_permit(self, dispatch: _Dispatch) -> None:
        dispatch.permit = self._permits[dispatch.id] = dispatch.permit or secrets.token_hex(8)

    def _send(self, submission: Submission, dispatch: _Dispatch) -> None:
        workflow = submission.runner.workflow
        try:
            reply = self._workflow(submission, dispatch.id).send(dispatch.inputs, WritePriority.DISPATCH)
            dispatch.accepted = True
            if reply.workflow_run_id:
                dispatch.attach(reply.workflow_run_id, reply.html_url)
        except RateLimited:
            self._issue_permit(dispatch)
            return
        except GitHubError as error:
            # After any other error the run may exist, so it is looked for before it is sent again.
            if error.refused:
                raise RunnerError(f"GitHub refused to start {workflow}; run `drperf doctor`. {error}") from None
        dispatch.sends, dispatch.sent_at, dispatch.permit = dispatch.sends + 1, self._context.clock.now(), None

    def _find_or_resend(self, submission: Submission, dispatch: _Dispatch) -> None:
        now = self._context.clock.now()
        try:
            runs = self._workflow(submission, dispatch.id).runs()
        except GitHubError as error:
            if not error.refused:
                raise
            raise RunnerError(f"{submission.runner.workflow} cannot be read; run `drperf doctor`. {error}") from None
        if runs:
            dispatch.attach(runs[0].id, runs[0].html_url)
        elif dispatch.permit and dispatch.permit != self._permits.get(dispatch.id):
            dispatch.sent_at, dispatch.permit = now, None
        elif submission.stopping or dispatch.may_still_appear(now):
            return
        elif dispatch.permit:
            del self._permits[dispatch.id]
            self._send(submission, dispatch)
        elif dispatch.accepted or dispatch.sends >= _MAX_SENDS:
            dispatch.fail(f"GitHub started no run of {submission.runner.workflow}")
        else:
            self._issue_permit(dispatch)

    def _poll_run(self, submission: Submission, state: _State, dispatch: _Dispatch, number: int) -> list[ShardOutput]:
        now, run = self._context.clock.now(), self._actions.run(number)
        if run is None:
            dispatch.fail("its run was deleted")
            return []
        jobs = self._actions.jobs(number)
        artifacts: dict[str, Artifact] | None = None
        outputs = []
        for shard in (shard for shard in dispatch.shards if not shard.finished):
            job = jobs.get(shard.name) or RunJob(name=shard.name, status="queued", conclusion=run.conclusion)
            if "completed" in (job.status, run.status):
                if shard.stopped_at is None:
                    shard.stopped_at = state.active_at = now
                artifacts = self._actions.artifacts(number) if artifacts is None else artifacts
                outputs.append(self._collect(submission, shard, job, artifacts.get(shard.name), now - shard.stopped_at))
            elif job.status == "in_progress":
                shard.started_at, state.active_at = shard.started_at or now, now
                if now - shard.started_at > timeout_minutes(submission.job) * 60 + _OVERDUE_AFTER:
                    shard.failure = "its runner stopped answering"
        return outputs

    def _collect(
        self, submission: Submission, shard: _Shard, job: RunJob, artifact: Artifact | None, waited: float
    ) -> ShardOutput:
        ended = f"its job ended with `{job.conclusion}`"
        if artifact is None:
            if job.conclusion != "success" or waited > _LISTED_WITHIN:
                shard.failure = f"{ended} and left no artifact"
            return ShardOutput()
        try:
            if artifact.expired:
                raise RunnerError("its artifact has expired")
            require_small(artifact.size_in_bytes)
            output = read_artifact(self._actions.download(artifact.id, MAX_PACKED_BYTES), submission.job)
        except RunnerError as error:
            shard.failure = str(error)
            return ShardOutput()
        except GitHubError as error:
            if error.refused or waited > _DOWNLOADED_WITHIN:
                shard.failure = "its artifact " + ("has expired" if error.status == 410 else "cannot be downloaded")
            return ShardOutput()
        shard.ending = output.ending
        if shard.ending is None:
            shard.failure = f"{ended} before the measuring did"
        return output

    def _fail_if_queued_too_long(self, submission: Submission, state: _State) -> None:
        if self._context.clock.now() - state.active_at > submission.runner.queue_timeout:
            labels, minutes = ", ".join(submission.runner.labels), submission.runner.queue_timeout / 60
            for dispatch in state.dispatches:
                dispatch.fail(f"no runner with the labels {labels} took it in {minutes:.0f} min")


def _job_result(shards: list[_Shard]) -> tuple[Ending | None, str | None]:
    """Return the job's (ending, failure). Both are None until every shard has finished."""
    if not all(shard.finished for shard in shards):
        return None, None
    if failed := [shard for shard in shards if shard.failure]:
        others = f" (and {len(failed) - 1} more failed)" if len(failed) > 1 else ""
        return None, f"{failed[0].name}: {failed[0].failure}{others}"
    unsettled = (shard.ending for shard in shards if shard.ending and not shard.ending.settled)
    found = joined(shard.ending.bisection for shard in shards if shard.ending and shard.ending.bisection)
    return next(unsettled, Ending(settled=True, bisection=found)), None
