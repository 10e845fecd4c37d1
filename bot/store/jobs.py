"""Attempts at jobs. A job's key (`work`) comes from its content, so several PRs can need the same job."""

import json
import secrets
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Row, case, func, or_

from drperf.bot.model.config import RunnerClass
from drperf.bot.model.jobs import JOB_KINDS, OPEN, Attempt, Handle, JobKind, JobPriority, JobState
from drperf.bot.store.database import Condition, RepositoryQueries, Window
from drperf.bot.store.listing import EVERY_ROW, ListColumn, ListQuery, as_json, time_column
from drperf.bot.store.schema import jobs, needs
from drperf.perf.model.job import Job


class Jobs(RepositoryQueries):
    def queue(self, work: str, job: Job, runner: RunnerClass, priority: JobPriority, due: float) -> None:
        self._add(
            jobs,
            runner=runner.name,
            work=work,
            ticket=secrets.token_hex(8),
            priority=int(priority),
            state="queued",
            counts=True,
            runner_class=runner.model_dump_json(),
            handle="{}",
            received=0,
            held_until=0,
            errors=0,
            reason="",
            due=due,
            **_job_columns(job),
        )

    def attempts(self, work: str) -> list[Attempt]:
        """Return a job's attempts that count towards its retry limit, oldest first."""
        return self._attempts(jobs.c.work == work, jobs.c.counts, jobs.c.state != "cancelled")

    def open(self) -> list[Attempt]:
        return sorted(self._attempts(jobs.c.state.in_(OPEN)), key=lambda attempt: attempt.priority)

    def counts(self) -> dict[JobState, int]:
        """Count the open attempts by state."""
        query = self._select(jobs, jobs.c.state.in_(OPEN)).group_by(jobs.c.state)
        rows = self._database.read(query.with_only_columns(jobs.c.state, func.count().label("jobs")))
        return {row.state: row.jobs for row in rows}

    def listing(self, states: Sequence[JobState], window: Window, asked: ListQuery = EVERY_ROW) -> list[Attempt]:
        """Return a page of attempts, by default by state: queued ones in starting order, others newest first."""
        if not asked.is_plain:
            return self._search(states, window, asked)
        end = window.start + window.size
        rows: list[Row[Any]] = []
        for state in states:
            order = (jobs.c.priority, jobs.c.id) if state == "queued" else (jobs.c.id.desc(),)
            query = self._select_without("job", jobs, jobs.c.state == state)
            rows += self._window(query.order_by(*order), Window(0, end - len(rows)))
        return [_attempt(row) for row in rows[window.start :]]

    def _search(self, states: Sequence[JobState], window: Window, asked: ListQuery) -> list[Attempt]:
        numbers = func.replace(func.replace(jobs.c.pulls, "[", "#"), ", ", " #")
        columns = {
            "job": ListColumn([func.substr(jobs.c.ticket, 1, 8)]),
            "state": ListColumn([jobs.c.state]),
            "for": ListColumn([numbers], as_json(self._database, jobs.c.pulls)[0].as_integer()),
            "runner": ListColumn([jobs.c.runner]),
            "started-by": ListColumn([asked.label(jobs.c.priority)]),
            "started-utc-": time_column(self._database, jobs.c.started_at),
            "notes": ListColumn([jobs.c.reason]),
        }
        is_queued = jobs.c.state == "queued"
        order = (
            case({state: rank for rank, state in enumerate(states)}, value=jobs.c.state),
            case((is_queued, jobs.c.priority), else_=0),
            case((is_queued, jobs.c.id), else_=-jobs.c.id),
        )
        query = asked.apply(self._select_without("job", jobs, jobs.c.state.in_(states)), columns, *order)
        return [_attempt(row) for row in self._window(query, window)]

    def content(self, attempt: Attempt) -> Job:
        return Job.unpack(self._values(jobs.c.job, jobs.c.id == attempt.id)[0])

    def revise(self, attempt: Attempt, job: Job, runner: RunnerClass, priority: JobPriority, due: float) -> None:
        """Update a queued attempt to match the present config and waivers."""
        values = {"runner_class": runner.model_dump_json(), "priority": int(priority), "due": due}
        self._update(jobs, jobs.c.id == attempt.id, jobs.c.state == "queued", **_job_columns(job), **values)

    def mark_starting(self, attempt: Attempt, job: Job, now: float) -> None:
        """Record a start before calling the runner, so that after a crash its run is looked for, not repeated."""
        self._update(jobs, jobs.c.id == attempt.id, state="starting", job=job.pack(), started_at=now)

    def mark_running(self, attempt: Attempt, handle: Handle, url: str | None, received: int, due: float) -> None:
        values = {"handle": json.dumps(handle), "url": url, "received": received, "due": due}
        self._update(jobs, jobs.c.id == attempt.id, state="running", **values)

    def hold(self, attempt: Attempt, until: float, errors: int | None = None) -> None:
        """Leave an attempt alone until a given time, even if it should be cancelled."""
        errors = attempt.errors if errors is None else errors
        self._update(jobs, jobs.c.id == attempt.id, due=until, held_until=until, errors=errors)

    def postpone(self, attempt: Attempt, awaits: str, until: float) -> None:
        """Keep an attempt queued, or put it back, and record what it waits for. Its next run gets a new ticket."""
        afresh = {"ticket": secrets.token_hex(8), "handle": "{}", "started_at": None, "url": None, "errors": 0}
        self._update(
            jobs, jobs.c.id == attempt.id, state="queued", reason=awaits, due=until, held_until=until, **afresh
        )

    def reset_errors(self, attempt: Attempt) -> None:
        self._update(jobs, jobs.c.id == attempt.id, errors=0)

    def poll_now(self, ticket: str, now: float) -> None:
        self._update(jobs, jobs.c.ticket == ticket, jobs.c.state == "running", due=now, heard_at=now)

    def end(self, attempt: Attempt, state: JobState, reason: str, now: float) -> None:
        clean = "".join(character if character.isprintable() else " " for character in reason[:500])
        self._update(jobs, jobs.c.id == attempt.id, state=state, reason=clean, job="", ended_at=now)

    def reset_retries(self, number: int) -> None:
        """Reset the retry count of the jobs that a PR needs."""
        work = self._values(needs.c.work, needs.c.number == number)
        resettable = of_kinds(lambda kind: kind.is_retried)
        self._update(jobs, jobs.c.work.in_(work), resettable, jobs.c.state.not_in(OPEN), counts=False)

    def need(self, number: int, work: Collection[str]) -> bool:
        """Replace the set of job keys that a PR needs, and return whether it changed."""
        with self._database.transaction():
            dropped = self._delete(needs, needs.c.number == number, needs.c.work.not_in(work))
            return bool(dropped + sum(self._add(needs, number=number, work=key) for key in work))

    def running_for(self, number: int) -> set[str]:
        """Return the keys of the running jobs that a PR needs."""
        work = self._values(needs.c.work, needs.c.number == number)
        return set(self._values(jobs.c.work, jobs.c.work.in_(work), jobs.c.state == "running"))

    def needed(self) -> set[str]:
        """Return the keys of the open jobs that anything needs."""
        open_work = self._select(jobs, jobs.c.state.in_(OPEN)).with_only_columns(jobs.c.work)
        return set(self._values(needs.c.work, needs.c.work.in_(open_work)))

    def needed_by(self, work: str) -> list[int]:
        return self._values(needs.c.number, needs.c.work == work)

    def _attempts(self, *where: Condition) -> list[Attempt]:
        query = self._select_without("job", jobs, *where).order_by(jobs.c.id)
        return [_attempt(row) for row in self._database.read(query)]


def of_kinds(test: Callable[[JobKind], bool]) -> Condition:
    """Return the condition that a job is of a kind that passes `test`."""
    return or_(*(jobs.c.work.startswith(kind.key("")) for kind in JOB_KINDS.values() if test(kind)))


def _job_columns(job: Job) -> dict[str, str]:
    pairs, trees = job.comparison.pairs, job.comparison.trees
    pulls = [pair.pr for pair in pairs if pair.pr]
    return {"job": job.pack(), "pulls": json.dumps(pulls), "trees": json.dumps([tree.tree for tree in trees])}


_runner_class = lru_cache(64)(RunnerClass.model_validate_json)


def _attempt(row: Row[Any]) -> Attempt:
    return Attempt(
        id=row.id,
        work=row.work,
        ticket=row.ticket,
        runner=_runner_class(row.runner_class),
        priority=JobPriority(row.priority),
        state=row.state,
        handle=json.loads(row.handle),
        received=row.received,
        url=row.url,
        reason=row.reason,
        due=max(row.due, row.held_until),
        held_until=row.held_until,
        errors=row.errors,
        started_at=row.started_at,
        heard_at=row.heard_at,
        pulls=tuple(json.loads(row.pulls)),
        ended_at=row.ended_at or 0,
    )
