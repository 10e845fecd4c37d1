"""What jobs leave besides their rounds: diagnoses, and the files of failing cells. They go when their job does."""

import zlib
from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement

from drperf.bot.model.jobs import Attempt
from drperf.bot.store.database import RepositoryQueries
from drperf.bot.store.schema import diagnoses, job_files, jobs
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.value import digest


class Diagnoses(RepositoryQueries):
    def add(self, found: Iterable[Diagnosis], attempt: Attempt) -> None:
        """Store those that the attempt has not given before."""
        for each in found:
            content = zlib.compress(each.model_dump_json(exclude_defaults=True).encode())
            name = digest([each.case, each.base_tree, each.tree])
            self._add(diagnoses, job=attempt.id, name=name, runner=each.runner, tree=each.tree, content=content)

    def of_trees(self, runner: str, trees: Collection[str]) -> list[Diagnosis]:
        return self._where(diagnoses.c.runner == runner, diagnoses.c.tree.in_(trees))

    def of_attempt(self, attempt: Attempt, tree: str) -> list[Diagnosis]:
        return self._where(diagnoses.c.job == attempt.id, diagnoses.c.tree == tree)

    def _where(self, *conditions: ColumnElement[bool]) -> list[Diagnosis]:
        return [Diagnosis.model_validate_json(zlib.decompress(r.content)) for r in self._rows(diagnoses, *conditions)]


class JobFiles(RepositoryQueries):
    def add(self, content: bytes, attempt: Attempt) -> None:
        self._add(job_files, job=attempt.id, content=content)

    def holding(self, tree: str) -> list[int]:
        """Return the jobs that measured the tree and have files, oldest first."""
        query = self._select(job_files).join(jobs, jobs.c.id == job_files.c.job).where(jobs.c.trees.contains(tree))
        return [row.job for row in self._database.read(query.with_only_columns(job_files.c.job).order_by(jobs.c.id))]

    def get(self, job: int) -> bytes | None:
        return next(iter(self._values(job_files.c.content, job_files.c.job == job)), None)
