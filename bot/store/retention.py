"""Deletes old rows that no verdict depends on any more."""

import json
from collections.abc import Collection

from sqlalchemy import func

from drperf.bot.model.jobs import kind_of
from drperf.bot.store.database import RepositoryQueries, Window
from drperf.bot.store.jobs import of_kinds
from drperf.bot.store.schema import diagnoses, heads, histories, job_files, jobs, needs, pulls, round_trees, rounds
from drperf.perf.judge.history import WINDOW


class Retention(RepositoryQueries):
    def old_jobs(self, before: float, live_trees: Collection[str]) -> list[int]:
        """Return the jobs that ended before then, except those that an open PR or trunk's history depends on."""
        unneeded = jobs.c.work.not_in(self._select(needs).with_only_columns(needs.c.work))
        query = self._select(jobs, jobs.c.ended_at < before, unneeded)
        rows = self._database.read(query.with_only_columns(jobs.c.id, jobs.c.trees, jobs.c.runner, jobs.c.work))
        runners = {row.runner for row in rows if kind_of(row.work).feeds_history}
        history = {job for runner in runners for job in self._last_on_trunk(runner)}
        return [r.id for r in rows if r.id not in history and not any(t in live_trees for t in json.loads(r.trees))]

    def drop_job(self, job: int) -> None:
        its_rounds = self._select(rounds, rounds.c.job == job).with_only_columns(rounds.c.id)
        with self._database.transaction():
            self._database.write(round_trees.delete().where(round_trees.c.round.in_(its_rounds)))
            for table in (rounds, diagnoses, job_files):
                self._database.write(table.delete().where(table.c.job == job))
            self._delete(jobs, jobs.c.id == job)

    def drop_histories(self, pinned: Collection[int]) -> None:
        """Delete every history except the pinned ones and each runner class's latest."""
        latest = self._select(histories).with_only_columns(func.max(histories.c.id)).group_by(histories.c.runner)
        self._delete(histories, histories.c.id.not_in(pinned), histories.c.id.not_in(latest.correlate(None)))

    def drop_heads(self, before: float) -> None:
        """Delete the old heads of PRs that are not open."""
        is_open = self._select(pulls, pulls.c.number == heads.c.number).exists()
        self._delete(heads, heads.c.since < before, ~is_open)

    def _last_on_trunk(self, runner: str) -> list[int]:
        """Return the trunk jobs that cover the history's window. Each has at least one round of a case."""
        done = jobs.c.state == "done", of_kinds(lambda kind: kind.feeds_history), jobs.c.runner == runner
        query = self._select(jobs, *done).with_only_columns(jobs.c.id).order_by(jobs.c.id.desc())
        return [row.id for row in self._window(query, Window(0, WINDOW))]
