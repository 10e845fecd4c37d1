"""Reads runs, jobs and logs, and charges them to the budget. Finished ones are cached in the store."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from drperf.bot.github.api import PAGE_SIZE, GitHubError
from drperf.bot.github.ci import Ci, CiJob, CiRun, latest_runs
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.model.ci_jobs import LogSummary
from drperf.bot.model.triage_config import TriageConfig
from drperf.bot.store.ci_budget import TriageBudget
from drperf.bot.tasks.context import TaskContext
from drperf.bot.triage.landings import Commit
from drperf.bot.triage.log import read_log
from drperf.bot.triage.sorting import FAILED, CiAttempt
from drperf.perf.value import Value, digest

HISTORY_RUNS = 20
HISTORY_COMMITS = 500
# The repository's other work waits while logs are read, so a task starts no new log after this long.
SECONDS_PER_TASK = 20
SECONDS_PER_LOG = 60
# A log, or the attempt that a rerun starts, can show up this much later.
LAG_SECONDS = 120


class LogNotReady(Exception):
    """A log cannot be read yet. Try again in `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"A log is left for {seconds:.0f} s.")
        self.seconds = seconds


class _CachedJobs(Value):
    stamp: str
    jobs: tuple[CiJob, ...]


class _CachedLog(Value):
    reading: LogSummary | None


class _Retry(Value):
    at: float
    refused: bool = False


class CiReader:
    """Reads CI data from GitHub for one task."""

    def __init__(self, context: TaskContext, settings: TriageConfig) -> None:
        self._context, self._settings = context, settings
        self._ci, self._notes = Ci(context.repository), context.store.ci_notes
        self._budget, self._started, self._has_read = TriageBudget(context.store), context.clock.now(), False
        self._runs: dict[str, list[CiRun]] = {}
        self._history: dict[int, list[CiRun]] = {}
        self._jobs: dict[int, tuple[CiJob, ...]] = {}

    @cached_property
    def trunk_commits(self) -> list[Commit]:
        """Trunk's latest commits, oldest first."""
        assert self._context.trunk
        limit, tip = f"-{HISTORY_COMMITS}", self._context.trunk.commit
        listed = self._context.mirror.git.run("log", "--first-parent", "--reverse", "-z", "--format=%H %B", limit, tip)
        return [Commit(*entry.partition(" ")[::2]) for entry in listed.split("\0") if entry]

    def runs_of(self, commit: str) -> list[CiRun]:
        if commit not in self._runs:
            self._charge()
            self._runs[commit] = latest_runs(self._ci.runs_of(commit))
        return self._runs[commit]

    def history(self, workflow: int, branch: str) -> list[CiRun]:
        if workflow not in self._history:
            self._charge()
            self._history[workflow] = self._ci.pushed_runs(workflow, branch, HISTORY_RUNS)
        return self._history[workflow]

    def jobs(self, run: CiRun) -> dict[str, list[CiJob]]:
        """Return each job's executions, oldest first, without the copies that GitHub lists in later attempts."""
        executions: dict[str, dict[object, CiJob]] = {}
        for job in sorted(self._list_jobs(run), key=lambda job: (job.run_attempt, job.id)):
            same = (job.started_at, job.completed_at, job.conclusion) if job.completed_at else job.id
            executions.setdefault(job.name, {}).setdefault(same, job)
        return {name: list(found.values()) for name, found in executions.items()}

    def attempts(self, executions: Iterable[CiJob]) -> list[CiAttempt]:
        return [
            CiAttempt(job.html_url, job.conclusion, self._log_summary(job) if job.conclusion in FAILED else None)
            for job in executions
        ]

    def retry(self, run: CiRun, names: list[str]) -> float | None:
        """Rerun these jobs if no other failed, or else the first. Ask again only if no new attempt appears.

        Return the seconds within which the new attempt should appear, or None if GitHub refuses.
        """
        key, now = f"{run.id} {run.run_attempt}", self._context.clock.now()
        asked = self._notes.get("retry", key, _Retry)
        if asked and asked.refused:
            return None
        if asked and now < asked.at + LAG_SECONDS:
            return asked.at + LAG_SECONDS - now
        present = {job.name: job for job in sorted(self._list_jobs(run), key=lambda job: (job.run_attempt, job.id))}
        broken = {name for name, job in present.items() if job.conclusion in FAILED}
        self._charge()
        self._notes.set("retry", key, _Retry(at=now))
        try:
            self._ci.rerun_failed_jobs(run.id) if broken <= set(names) else self._ci.rerun_job(present[names[0]].id)
        except RateLimited:
            self._notes.drop("retry", key)
            raise
        except GitHubError as error:
            if not error.refused:
                raise
            self._notes.set("retry", key, _Retry(at=now, refused=True))
            return None
        return LAG_SECONDS

    def _list_jobs(self, run: CiRun) -> tuple[CiJob, ...]:
        if run.id not in self._jobs:
            stamp = f"{run.run_attempt} {run.status} {run.updated_at}"
            known = self._notes.get("run", run.id, _CachedJobs)
            if known is None or known.stamp != stamp:
                self._charge()
                known = _CachedJobs(stamp=stamp, jobs=tuple(_with_unique_names(self._ci.jobs(run.id))))
                self._charge(requests=len(known.jobs) // PAGE_SIZE)
                if run.status == "completed":
                    self._notes.set("run", run.id, known)
            self._jobs[run.id] = known.jobs
        return self._jobs[run.id]

    def _log_summary(self, job: CiJob) -> LogSummary | None:
        key = f"{job.id} {digest(repr(self._settings.rules))}"
        if known := self._notes.get("log", key, _CachedLog):
            return known.reading
        now = self._context.clock.now()
        if now > self._started + SECONDS_PER_TASK:
            raise LogNotReady(1)
        # The first log is exempt from the request budget, or a triage whose lists use it up would never progress.
        wait = max(self._budget.wait("looks", now) if self._has_read else 0, self._budget.wait("reading", now))
        if wait:
            raise LogNotReady(wait)
        self._has_read = True
        reading: LogSummary | None = None
        try:
            with contextlib.closing(self._ci.log(job.id)) as chunks:
                reading = read_log(self._until(now + SECONDS_PER_LOG, chunks), self._settings.rules)
            if self._context.clock.now() > now + SECONDS_PER_LOG:
                reading = reading.model_copy(update={"complete": False})
        except GitHubError as error:
            if error.status not in (404, 410):
                raise
            if job.completed_at and (wait := job.completed_at.timestamp() + LAG_SECONDS - now) > 0:
                raise LogNotReady(min(wait, LAG_SECONDS)) from None
        finally:
            self._charge()
            self._budget.charge_reading(self._context.clock.now() - now, now)
        self._notes.set("log", key, _CachedLog(reading=reading))
        return reading

    def _until(self, deadline: float, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            yield chunk
            if self._context.clock.now() > deadline:
                return

    def _charge(self, requests: int = 1) -> None:
        self._budget.charge_requests("looks", requests, self._context.clock.now())


def _with_unique_names(jobs: list[CiJob]) -> Iterator[CiJob]:
    """Number the jobs that share a name like shards, or one that passed would look like a rerun of one that failed."""
    counts, seen = Counter((job.run_attempt, job.name) for job in jobs), Counter[tuple[int, str]]()
    for job in sorted(jobs, key=lambda job: job.id):
        key = job.run_attempt, job.name
        seen[key] += 1
        yield job if counts[key] == 1 else job.model_copy(update={"name": f"{job.name} ({seen[key]} of {counts[key]})"})
