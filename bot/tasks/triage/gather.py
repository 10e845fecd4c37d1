"""Reads runs, jobs and logs, and charges them to the budget. What cannot change any more is read once."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from drperf.bot.github.api import PAGE_SIZE, GitHubError
from drperf.bot.github.ci import Ci, CiJob, CiRun, latest_runs
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.intake.ci_events import notes_of
from drperf.bot.model.ci_jobs import LogSummary
from drperf.bot.model.triage_config import TriageConfig
from drperf.bot.store.ci_budget import Budget
from drperf.bot.tasks.context import TaskContext
from drperf.bot.triage.landings import Commit
from drperf.bot.triage.log import read_log
from drperf.bot.triage.sorting import FAILED, CiAttempt
from drperf.perf.value import Value, digest

HISTORY_RUNS = 20
HISTORY_COMMITS = 500
# The repository's other work waits while logs are read, so one task starts on no more after this long.
SECONDS_A_TASK = 20
SECONDS_A_LOG = 60
# A log, or the attempt that a rerun starts, can show up this much later.
LAG_SECONDS = 120


class Unread(Exception):
    """A log that is needed can be read in `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"A log is left for {seconds:.0f} s.")
        self.seconds = seconds


class _Jobs(Value):
    stamp: str
    jobs: tuple[CiJob, ...]


class _Log(Value):
    reading: LogSummary | None


class _Retry(Value):
    at: float
    refused: bool = False


class Gatherer:
    """Lives for one task."""

    def __init__(self, context: TaskContext, settings: TriageConfig) -> None:
        self._desk, self._settings = context, settings
        self._ci, self._notes = Ci(context.repository), notes_of(context.store)
        self._budget, self._started, self._has_read = Budget(context.store), context.clock.now(), False
        self._runs: dict[str, list[CiRun]] = {}
        self._history: dict[int, list[CiRun]] = {}
        self._jobs: dict[int, tuple[CiJob, ...]] = {}

    @cached_property
    def trunk_commits(self) -> list[Commit]:
        """Oldest first."""
        assert self._desk.trunk
        limit, tip = f"-{HISTORY_COMMITS}", self._desk.trunk.commit
        listed = self._desk.mirror.git.run("log", "--first-parent", "--reverse", "-z", "--format=%H %B", limit, tip)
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
        """Each job's executions, oldest first. Its copies in later attempts have its times, and are left out."""
        executions: dict[str, dict[object, CiJob]] = {}
        for job in sorted(self._listed(run), key=lambda job: (job.run_attempt, job.id)):
            same = (job.started_at, job.completed_at, job.conclusion) if job.completed_at else job.id
            executions.setdefault(job.name, {}).setdefault(same, job)
        return {name: list(found.values()) for name, found in executions.items()}

    def attempts(self, executions: Iterable[CiJob]) -> list[CiAttempt]:
        return [
            CiAttempt(job.html_url, job.conclusion, self._reading(job) if job.conclusion in FAILED else None)
            for job in executions
        ]

    def retry(self, run: CiRun, names: list[str]) -> float | None:
        """Runs the first of these jobs again, or all if no other failed. Gives the seconds until that must show.

        None where GitHub refuses. An attempt is retried once: a request is repeated only when it had no effect.
        """
        key, now = f"{run.id} {run.run_attempt}", self._desk.clock.now()
        asked = self._notes.get("retry", key, _Retry)
        if asked and asked.refused:
            return None
        if asked and now < asked.at + LAG_SECONDS:
            return asked.at + LAG_SECONDS - now
        present = {job.name: job for job in sorted(self._listed(run), key=lambda job: (job.run_attempt, job.id))}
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

    def _listed(self, run: CiRun) -> tuple[CiJob, ...]:
        if run.id not in self._jobs:
            stamp = f"{run.run_attempt} {run.status} {run.updated_at}"
            known = self._notes.get("run", run.id, _Jobs)
            if known is None or known.stamp != stamp:
                self._charge()
                known = _Jobs(stamp=stamp, jobs=tuple(_told_apart(self._ci.jobs(run.id))))
                self._charge(requests=len(known.jobs) // PAGE_SIZE)
                if run.status == "completed":
                    self._notes.set("run", run.id, known)
            self._jobs[run.id] = known.jobs
        return self._jobs[run.id]

    def _reading(self, job: CiJob) -> LogSummary | None:
        key = f"{job.id} {digest(repr(self._settings.rules))}"
        if known := self._notes.get("log", key, _Log):
            return known.reading
        now = self._desk.clock.now()
        if now > self._started + SECONDS_A_TASK:
            raise Unread(1)
        # One log is always read, or a look whose lists use up the budget would never get on.
        wait = max(self._budget.wait("looks", now) if self._has_read else 0, self._budget.wait("reading", now))
        if wait:
            raise Unread(wait)
        self._has_read = True
        reading: LogSummary | None = None
        try:
            with contextlib.closing(self._ci.log(job.id)) as chunks:
                reading = read_log(self._until(now + SECONDS_A_LOG, chunks), self._settings.rules)
            if self._desk.clock.now() > now + SECONDS_A_LOG:
                reading = reading.model_copy(update={"complete": False})
        except GitHubError as error:
            if error.status not in (404, 410):
                raise
            if job.completed_at and (wait := job.completed_at.timestamp() + LAG_SECONDS - now) > 0:
                raise Unread(min(wait, LAG_SECONDS)) from None
        finally:
            self._charge()
            self._budget.charge_reading(self._desk.clock.now() - now, now)
        self._notes.set("log", key, _Log(reading=reading))
        return reading

    def _until(self, deadline: float, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            yield chunk
            if self._desk.clock.now() > deadline:
                return

    def _charge(self, requests: int = 1) -> None:
        self._budget.charge_requests("looks", requests, self._desk.clock.now())


def _told_apart(jobs: list[CiJob]) -> Iterator[CiJob]:
    """Jobs of one name are numbered as shards, or one that passes would look like a rerun of one that failed."""
    counts, seen = Counter((job.run_attempt, job.name) for job in jobs), Counter[tuple[int, str]]()
    for job in sorted(jobs, key=lambda job: job.id):
        key = job.run_attempt, job.name
        seen[key] += 1
        yield job if counts[key] == 1 else job.model_copy(update={"name": f"{job.name} ({seen[key]} of {counts[key]})"})
