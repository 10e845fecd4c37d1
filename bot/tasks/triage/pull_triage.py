"""Triages one PR: finds each CI job's precedents, classifies the job, and retries it if that may help."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from drperf.bot.github.ci import CiJob, CiRun
from drperf.bot.model.ci_jobs import VERDICTS, JobFinding, OtherJobs
from drperf.bot.model.stack import StackEntry, Trunk
from drperf.bot.tasks.triage.ci_reader import CiReader, LogNotReady
from drperf.bot.triage.landings import TrunkHistory, trunk_history
from drperf.bot.triage.names import matches_job, without_shard
from drperf.bot.triage.sorting import CiAttempt, Precedents, TrunkJob, classify_job, deserves_retry, needs_precedents

# Jobs that are retried one at a time each take an attempt of their run.
MAX_ATTEMPTS = 4
_CREATED_WITHIN = 10


class PullTriage:
    """One triage of one PR. `unfinished` collects the runs that can still change the result."""

    def __init__(
        self,
        reader: CiReader,
        trunk: Trunk,
        entry: StackEntry,
        lower: Mapping[int, Sequence[JobFinding]],
        unstable: Mapping[str, str],
        may_retry: bool,
    ) -> None:
        self._reader, self._trunk, self._entry = reader, trunk, entry
        self._lower, self._unstable = lower, unstable
        self._may_retry = may_retry and trunk.config.triage.retry
        self._waits: list[float] = []
        self.unfinished: list[CiRun] = []

    def classify(self) -> tuple[OtherJobs, float | None]:
        """Return the findings, and the seconds after which to retry if they are incomplete."""
        runs = self._reader.runs_of(self._entry.pull.head.sha)
        self.unfinished += [run for run in runs if run.status != "completed"]
        found = [finding for run in runs if not _passed_first_time(run) for finding in self._classify_run(run)]
        found.sort(key=lambda finding: (VERDICTS.index(finding.verdict), finding.name))
        return OtherJobs(findings=tuple(found)), min(self._waits, default=None)

    def _classify_run(self, run: CiRun) -> Iterator[JobFinding]:
        jobs, ignore = {} if _not_started(run) else self._reader.jobs(run), self._trunk.config.triage.ignore
        ignored = (matches_job(pattern, run.name, "") or matches_job(pattern, "", run.name) for pattern in ignore)
        if not jobs and not any(ignored):
            conclusion = "startup_failure" if run.conclusion == "failure" else run.conclusion
            yield from filter(None, [classify_job(run.name, [CiAttempt(run.html_url, conclusion)], Precedents(), None)])
        retriable: dict[str, JobFinding] = {}
        all_read = True
        for name, executions in jobs.items():
            workflow = executions[-1].workflow_name or run.name
            if any(matches_job(pattern, workflow, name) for pattern in ignore):
                continue
            title = f"{workflow} / {name}"
            unstable = next(
                (why for marked, why in self._unstable.items() if matches_job(marked, workflow, name)), None
            )
            try:
                attempts = self._reader.attempts(executions)
                compared = needs_precedents(attempts) and not unstable
                precedents = self._precedents(run, name, title) if compared else Precedents()
            except LogNotReady as not_ready:
                self._waits.append(not_ready.seconds)
                all_read = False
                yield JobFinding(name=title, url=executions[-1].html_url, verdict="pending", cause="unread")
                continue
            if finding := classify_job(title, attempts, precedents, unstable):
                # GitHub lists the checks that workflows post among the jobs. They had no runner, and cannot be run.
                if deserves_retry(attempts) and executions[-1].runner_name and not unstable:
                    retriable[name] = finding
                else:
                    yield finding
        retrying = bool(retriable) and self._retry(run, list(retriable), all_read)
        for finding in retriable.values():
            yield finding.model_copy(update={"verdict": "pending", "cause": "retried"}) if retrying else finding

    def _retry(self, run: CiRun, names: list[str], all_read: bool) -> bool:
        """Rerun jobs once their run has ended and all its logs are read. Return whether they will run again."""
        if not self._may_retry or run.run_attempt >= MAX_ATTEMPTS or run.conclusion == "cancelled":
            return False
        if run.status != "completed" or not all_read:
            return True
        wait = self._reader.retry(run, names)
        self._waits += filter(None, [wait])
        return wait is not None

    @cached_property
    def _trunk_line(self) -> TrunkHistory:
        entry = self._entry
        return trunk_history(self._reader.trunk_commits, {entry.number, *entry.below}, entry.pull.title)

    def _precedents(self, run: CiRun, name: str, title: str) -> Precedents:
        """Return the job's results on trunk and on lower PRs. Trunk commits with this PR's own landing don't count."""
        line, entry = self._trunk_line, self._entry
        root = entry.merge_base.commit if entry.merge_base else None
        pushed = {one.head_sha: one for one in reversed(self._reader.history(run.workflow_id, self._trunk.branch))}
        recent = [pushed[commit] for commit in line.commits if commit in pushed]
        at_root = pushed.get(root or "")
        if root and at_root is None:
            same = (one for one in self._reader.runs_of(root) if one.workflow_id == run.workflow_id)
            at_root = next((one for one in same if one.event == "push"), None)
        merged = None
        if run.event == "pull_request" and entry.pull.base.ref == self._trunk.branch:
            after_root = line.commits[line.commits.index(root) + 1 :] if root in line.commits else line.commits
            tested = [one for one in recent if one.head_sha in after_root and one.created_at <= run.created_at]
            merged = tested[-1] if tested else None
        at_root, merged = (one if one and one.head_sha not in line.own else None for one in (at_root, merged))
        self.unfinished += [one for one in (at_root, merged) if one and one.status != "completed"]
        settled = (one for one in recent if one.status == "completed" and one.head_sha not in line.own | line.reverted)
        return Precedents(
            merge_base=self._on_trunk(at_root, name),
            merged=self._on_trunk(merged, name),
            history=[job for one in settled if (job := self._on_trunk(one, name))],
            lower={
                number: [finding for finding in theirs if without_shard(finding.name) == without_shard(title)]
                for number, theirs in self._lower.items()
            },
        )

    def _on_trunk(self, run: CiRun | None, name: str) -> TrunkJob | None:
        if run is None:
            return None
        if _passed_first_time(run):
            return TrunkJob([[CiAttempt(run.html_url, "success")]])
        shards: list[list[CiJob]] = [
            executions
            for other, executions in self._reader.jobs(run).items()
            if without_shard(other) == without_shard(name)
        ]
        return TrunkJob([self._reader.attempts(executions) for executions in shards]) if shards else None


def _not_started(run: CiRun) -> bool:
    """Return whether a run has no jobs to list yet. `queued` alone may mean that a later job awaits a runner."""
    untouched = (run.updated_at - run.created_at).total_seconds() < _CREATED_WITHIN
    return untouched and run.status not in ("in_progress", "completed") and run.run_attempt == 1


def _passed_first_time(run: CiRun) -> bool:
    """Return whether a run passed on its first attempt, so that its jobs need not be listed."""
    return run.conclusion == "success" and run.run_attempt == 1
