"""One look at one PR's jobs: finds what each must be held to, has it sorted, and retries what deserves it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from drperf.bot.github.ci import CiJob, CiRun
from drperf.bot.model.ci_jobs import VERDICTS, JobFinding, OtherJobs
from drperf.bot.model.stack import StackEntry, Trunk
from drperf.bot.tasks.triage.gather import Gatherer, Unread
from drperf.bot.triage.landings import TrunkHistory, trunk_history
from drperf.bot.triage.names import matches_job, without_shard
from drperf.bot.triage.sorting import CiAttempt, Precedents, TrunkJob, classify_job, deserves_retry, needs_precedents

# Jobs that are retried one at a time each take an attempt of their run.
MAX_ATTEMPTS = 4
_CREATED_WITHIN = 10


class Look:
    """`unfinished` collects the runs whose end can change what was found."""

    def __init__(
        self,
        gatherer: Gatherer,
        trunk: Trunk,
        entry: StackEntry,
        lower: Mapping[int, Sequence[JobFinding]],
        unstable: Mapping[str, str],
        may_retry: bool,
    ) -> None:
        self._gatherer, self._trunk, self._entry = gatherer, trunk, entry
        self._lower, self._unstable = lower, unstable
        self._may_retry = may_retry and trunk.config.triage.retry
        self._waits: list[float] = []
        self.unfinished: list[CiRun] = []

    def sort(self) -> tuple[OtherJobs, float | None]:
        """With the seconds after which to look again, where something had to be left."""
        runs = self._gatherer.runs_of(self._entry.pull.head.sha)
        self.unfinished += [run for run in runs if run.status != "completed"]
        found = [finding for run in runs if not _passed_at_once(run) for finding in self._sort_run(run)]
        found.sort(key=lambda finding: (VERDICTS.index(finding.verdict), finding.name))
        return OtherJobs(findings=tuple(found)), min(self._waits, default=None)

    def _sort_run(self, run: CiRun) -> Iterator[JobFinding]:
        jobs, ignore = {} if _not_started(run) else self._gatherer.jobs(run), self._trunk.config.triage.ignore
        if not jobs and not any(
            matches_job(pattern, run.name, "") or matches_job(pattern, "", run.name) for pattern in ignore
        ):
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
                attempts = self._gatherer.attempts(executions)
                compared = needs_precedents(attempts) and not unstable
                precedents = self._precedents(run, name, title) if compared else Precedents()
            except Unread as unread:
                self._waits.append(unread.seconds)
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
        """Whether they will run again. GitHub allows it only once the run has ended, and one request may serve all."""
        if not self._may_retry or run.run_attempt >= MAX_ATTEMPTS or run.conclusion == "cancelled":
            return False
        if run.status != "completed" or not all_read:
            return True
        wait = self._gatherer.retry(run, names)
        self._waits += filter(None, [wait])
        return wait is not None

    @cached_property
    def _line(self) -> TrunkHistory:
        entry = self._entry
        return trunk_history(self._gatherer.trunk_commits, {entry.number, *entry.below}, entry.pull.title)

    def _precedents(self, run: CiRun, name: str, title: str) -> Precedents:
        """Only pushes to trunk are evidence: never a branch, another PR, or a commit with this PR's own landing."""
        line, entry = self._line, self._entry
        root = entry.merge_base.commit if entry.merge_base else None
        pushed = {one.head_sha: one for one in reversed(self._gatherer.history(run.workflow_id, self._trunk.branch))}
        recent = [pushed[commit] for commit in line.commits if commit in pushed]
        at_root = pushed.get(root or "")
        if root and at_root is None:
            same = (one for one in self._gatherer.runs_of(root) if one.workflow_id == run.workflow_id)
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
        if _passed_at_once(run):
            return TrunkJob([[CiAttempt(run.html_url, "success")]])
        shards: list[list[CiJob]] = [
            executions
            for other, executions in self._gatherer.jobs(run).items()
            if without_shard(other) == without_shard(name)
        ]
        return TrunkJob([self._gatherer.attempts(executions) for executions in shards]) if shards else None


def _not_started(run: CiRun) -> bool:
    """Its jobs need not be listed. A run is also `queued` whenever a later job waits for a runner."""
    untouched = (run.updated_at - run.created_at).total_seconds() < _CREATED_WITHIN
    return untouched and run.status not in ("in_progress", "completed") and run.run_attempt == 1


def _passed_at_once(run: CiRun) -> bool:
    """Its jobs need not be listed."""
    return run.conclusion == "success" and run.run_attempt == 1
