"""The measured commits and cases, which rounds refer to only by hash."""

from collections.abc import Collection, Iterable

from drperf.bot.store.database import RepositoryQueries, Window
from drperf.bot.store.schema import cases, commits
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Tree


class Commits(RepositoryQueries):
    def add(self, trees: Iterable[Tree]) -> None:
        for tree in trees:
            if tree.commit and tree.title:
                self._put(commits, {"commit": tree.commit}, content=tree.model_dump_json())
            elif tree.commit:
                self._add(commits, commit=tree.commit, content=tree.model_dump_json())

    def starting(self, prefix: str) -> list[Tree]:
        """Return up to two commits with this prefix, which is enough to show that it is ambiguous."""
        query = self._select(commits, commits.c.commit.between(prefix, prefix + "f" * 64))
        return [Tree.model_validate_json(row.content) for row in self._window(query, Window(0, 2))]

    def latest(self, count: int) -> list[Tree]:
        rows = self._window(self._select(commits).order_by(commits.c.id.desc()), Window(0, count))
        return [Tree.model_validate_json(row.content) for row in rows]


class Cases(RepositoryQueries):
    def add(self, batch: Collection[Case]) -> None:
        known = self.get([case.key for case in batch])
        for case in batch:
            content = case.model_dump_json(exclude_defaults=True)
            if case.key not in known or known[case.key].model_dump_json(exclude_defaults=True) != content:
                self._put(cases, {"key": case.key}, content=content)

    def get(self, keys: Collection[str]) -> dict[str, Case]:
        rows = self._database.read(self._select(cases, cases.c.key.in_(keys)))
        return {row.key: Case.model_validate_json(row.content) for row in rows}
