"""Runs a job on GitHub Actions: dispatches its shards, follows the runs and collects the artifacts.

A failed shard fails the attempt once the others have ended. The retry holds their rounds, so it repeats none of them.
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
from drperf.bot.runners.actions_artifact import MAX_PACKED_BYTES, read_artifact, require_small
from drperf.bot.runners.actions_shards import Inputs, dispatches, minutes_for
from drperf.bot.runners.interface import Progress, RunnerContext, RunnerError, Submission
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending

# Seconds. An artifact takes a while to be listed.
_LISTED_WITHIN = 90
_DOWNLOADED_WITHIN = 900
_OVERDUE_AFTER = 600
_MOST_SENDS = 3


class _Shard(BaseModel):
    name: str
    started_at: float | None = None
    stopped_at: float | None = None
    ending: Ending | None = None
    failure: str | None = None

    @property
    def over(self) -> bool:
        return bool(self.ending or self.failure)


class _Dispatch(BaseModel):
    """One workflow run. Its `inputs` are kept until the run is found."""

    id: str
    inputs: Inputs
    shards: list[_Shard]
    sends: int = 0
    sent_at: float | None = None
    """The latest that it may have been sent."""
    accepted: bool = False
    permit: str | None = None
    """Lets the process that issued it send once. It is stored first, so others know that it may have been used."""
    run: int | None = None
    url: str | None = None

    def may_still_appear(self, now: float) -> bool:
        return self.run is None and may_still_appear(self.sent_at, self.accepted, now)

    def fail(self, why: str) -> None:
        for shard in self.shards:
            if not shard.over:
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

    def __init__(self, site: RunnerContext) -> None:
        self._site = site
        self._actions = Actions(site.repository)
        self._permits: dict[str, str] = {}

    def start(self, ticket: Submission, again: bool) -> Handle:
        now = self._site.clock.now()
        state = _State(active_at=now)
        for inputs in dispatches(ticket):
            shards = [_Shard(name=name) for name in json.loads(inputs["shards"])]
            state.dispatches.append(dispatch := _Dispatch(id=inputs["id"], inputs=inputs, shards=shards))
            if again:
                dispatch.sent_at = now
            else:
                self._send(ticket, dispatch)
        return state.model_dump(mode="json")

    def poll(self, ticket: Submission, handle: Handle) -> Progress:
        state = _State.model_validate(handle)
        rounds: list[Round] = []
        for dispatch in state.dispatches:
            if dispatch.run is None and not all(shard.over for shard in dispatch.shards):
                self._find(ticket, dispatch)
            if dispatch.run is not None and not all(shard.over for shard in dispatch.shards):
                rounds += self._follow(ticket, state, dispatch, dispatch.run)
        self._give_up_on_queue(ticket, state)
        url = next((dispatch.url for dispatch in state.dispatches if dispatch.url), None)
        return Progress(state.model_dump(mode="json"), tuple(rounds), url, *_end_of(state.shards))

    def cancel(self, ticket: Submission, handle: Handle) -> None:
        state = _State.model_validate(handle)
        for dispatch in state.dispatches:
            self._permits.pop(dispatch.id, None)
        shards, sent_once = state.shards, all(dispatch.sends == 1 for dispatch in state.dispatches)
        if shards and sent_once and all(shard.stopped_at is not None for shard in shards):
            return
        # A dead runner never answers a plain cancel.
        force = any(shard.failure and shard.stopped_at is None for shard in shards)
        now = self._site.clock.now()
        known = [dispatch.run for dispatch in state.dispatches if dispatch.run]
        try:
            # GitHub cuts the list off at 1,000, which on a busy fleet can leave out a run that has queued for long.
            runs = [run for number in known if (run := self._actions.run(number))]
            if not (known and sent_once and len(known) == len(state.dispatches)):
                listed = self._workflow(ticket, ticket.key).runs()
                runs += [run for run in listed if run.id not in known]
        except GitHubError as error:
            if not error.refused:
                raise
            return
        for run in runs:
            if run.status != "completed":
                self._actions.cancel(run.id, force=force)
        # A run that is not listed yet would be left to take a GPU for nothing.
        awaited = [dispatch.id for dispatch in state.dispatches if dispatch.may_still_appear(now)]
        if not state.dispatches and may_still_appear(ticket.issued_at, False, now):
            awaited.append(ticket.key)  # `start` was cut short
        if any(all(name not in run.display_title for run in runs) for name in awaited):
            raise RateLimited(self.poll_interval)

    def _workflow(self, ticket: Submission, key: str) -> WorkflowDispatch:
        repository = self._site.repository
        return WorkflowDispatch(
            repository, ticket.runner.workflow, repository.info.default_branch, key, ticket.issued_at
        )

    def _permit(self, dispatch: _Dispatch) -> None:
        dispatch.permit = self._permits[dispatch.id] = dispatch.permit or secrets.token_hex(8)

    def _send(self, ticket: Submission, dispatch: _Dispatch) -> None:
        workflow = ticket.runner.workflow
        try:
            self._workflow(ticket, dispatch.id).send(dispatch.inputs, WritePriority.DISPATCH)
            dispatch.accepted = True
        except RateLimited:
            self._permit(dispatch)
            return
        except GitHubError as error:
            # After any other error the run may exist, so it is looked for before it is sent again.
            if error.refused:
                raise RunnerError(f"GitHub refused to start {workflow}; run `drperf doctor`. {error}") from None
        dispatch.sends, dispatch.sent_at, dispatch.permit = dispatch.sends + 1, self._site.clock.now(), None

    def _find(self, ticket: Submission, dispatch: _Dispatch) -> None:
        now = self._site.clock.now()
        try:
            runs = self._workflow(ticket, dispatch.id).runs()
        except GitHubError as error:
            if not error.refused:
                raise
            raise RunnerError(f"{ticket.runner.workflow} cannot be read; run `drperf doctor`. {error}") from None
        if runs:
            dispatch.run, dispatch.url, dispatch.inputs = runs[0].id, runs[0].html_url, {}
        elif dispatch.permit and dispatch.permit != self._permits.get(dispatch.id):
            dispatch.sent_at, dispatch.permit = now, None
        elif ticket.stopping or dispatch.may_still_appear(now):
            return
        elif dispatch.permit:
            del self._permits[dispatch.id]
            self._send(ticket, dispatch)
        elif dispatch.accepted or dispatch.sends >= _MOST_SENDS:
            dispatch.fail(f"GitHub started no run of {ticket.runner.workflow}")
        else:
            self._permit(dispatch)

    def _follow(self, ticket: Submission, state: _State, dispatch: _Dispatch, number: int) -> list[Round]:
        now, run = self._site.clock.now(), self._actions.run(number)
        if run is None:
            dispatch.fail("its run was deleted")
            return []
        jobs = self._actions.jobs(number)
        artifacts: dict[str, Artifact] | None = None
        rounds = []
        for shard in (shard for shard in dispatch.shards if not shard.over):
            job = jobs.get(shard.name) or RunJob(name=shard.name, status="queued", conclusion=run.conclusion)
            if "completed" in (job.status, run.status):
                if shard.stopped_at is None:
                    shard.stopped_at = state.active_at = now
                artifacts = self._actions.artifacts(number) if artifacts is None else artifacts
                rounds += self._collect(ticket, shard, job, artifacts.get(shard.name), now - shard.stopped_at)
            elif job.status == "in_progress":
                shard.started_at, state.active_at = shard.started_at or now, now
                if now - shard.started_at > minutes_for(ticket.job) * 60 + _OVERDUE_AFTER:
                    shard.failure = "its runner stopped answering"
        return rounds

    def _collect(
        self, ticket: Submission, shard: _Shard, job: RunJob, artifact: Artifact | None, waited: float
    ) -> list[Round]:
        ended = f"its job ended with `{job.conclusion}`"
        if artifact is None:
            if job.conclusion != "success" or waited > _LISTED_WITHIN:
                shard.failure = f"{ended} and left no artifact"
            return []
        try:
            if artifact.expired:
                raise RunnerError("its artifact has expired")
            require_small(artifact.size_in_bytes)
            rounds, shard.ending = read_artifact(self._actions.download(artifact.id, MAX_PACKED_BYTES), ticket.job)
        except RunnerError as error:
            shard.failure = str(error)
            return []
        except GitHubError as error:
            if error.refused or waited > _DOWNLOADED_WITHIN:
                shard.failure = (
                    "its artifact has expired" if error.status == 410 else "its artifact cannot be downloaded"
                )
            return []
        if shard.ending is None:
            shard.failure = f"{ended} before the measuring did"
        return rounds

    def _give_up_on_queue(self, ticket: Submission, state: _State) -> None:
        if self._site.clock.now() - state.active_at > ticket.runner.queue_timeout:
            labels = ", ".join(ticket.runner.labels)
            for dispatch in state.dispatches:
                dispatch.fail(
                    f"no runner with the labels {labels} took it in {ticket.runner.queue_timeout / 60:.0f} min"
                )


def _end_of(shards: list[_Shard]) -> tuple[Ending | None, str | None]:
    """The job's ending or its failure, once every shard is over."""
    if not all(shard.over for shard in shards):
        return None, None
    if failed := [shard for shard in shards if shard.failure]:
        others = f" (and {len(failed) - 1} more failed)" if len(failed) > 1 else ""
        return None, f"{failed[0].name}: {failed[0].failure}{others}"
    unsettled = (shard.ending for shard in shards if shard.ending and not shard.ending.settled)
    return next(unsettled, Ending(settled=True)), None
