"""Prepares each tree once."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from drperf.perf.environments.cache import Cache, cache_root
from drperf.perf.environments.checkouts import untracked_files, working_tree
from drperf.perf.environments.history import CommitHistory
from drperf.perf.environments.interpreters import interpreter
from drperf.perf.environments.site import Site, Sites, Unusable, infra_error
from drperf.perf.environments.steps import StepFailed
from drperf.perf.environments.strategies import Strategies
from drperf.perf.git import Git, GitError
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.environment import Environment
from drperf.perf.processes.scratch import scratch_folder


@contextlib.contextmanager
def prepared(
    git: Git | None,
    comparison: Comparison,
    python: str | None,
    on_progress: Callable[[str], None],
    in_place: Mapping[str, Path] | None = None,
    parts: Mapping[str, str] | None = None,
) -> Iterator[Sites]:
    """Yields a function that prepares a tree's Site on first use. Trees `in_place` are the user's own folders."""
    with contextlib.ExitStack() as held:
        kept = held.enter_context(Cache(cache_root()))
        scratch = held.enter_context(scratch_folder())

        def strategies(repository: Git, trees: list[str]) -> Strategies:
            return Strategies(CommitHistory(repository, comparison, parts), trees, kept, scratch, on_progress)

        shared = strategies(git, [each.tree for each in comparison.trees]) if git else None

        @cache
        def snapshot(folder: Path) -> tuple[Strategies, str]:
            top = Git(folder).ask("rev-parse", "--show-toplevel")
            if top is None or Path(top).resolve() != folder.resolve():
                raise infra_error(f"This `environment` needs the root of a git checkout, and {folder} is none.")
            view, tree = held.enter_context(working_tree(Git(folder)))
            return strategies(view, [tree]), tree

        def prepare(tree: str, environment: Environment) -> Site:
            program = interpreter(python or environment.python)
            own = (in_place or {}).get(tree)
            if own is None and shared:
                site = shared.site(tree, environment, program)
                is_working_tree = {each.commit for each in comparison.trees if each.tree == tree} == {None}
                return replace(site, untracked=untracked_files(git)) if git and is_working_tree else site
            own = own or Path(tree)
            if environment.strategy == "checkout" and not environment.pins:
                return Site.in_place(program, own)
            ours, tree = snapshot(own)
            return ours.site(tree, environment, program, own)

        yield _SiteCache(comparison, prepare).site


class _SiteCache:
    """Caches each tree's site or failure, and decides whether the tree or the machine is at fault."""

    def __init__(self, comparison: Comparison, prepare: Sites) -> None:
        self._comparison, self._prepare = comparison, prepare
        self._attempts: dict[tuple[str, Environment, int], Site | Unusable] = {}
        self._lock = threading.Lock()

    def site(self, tree: str, environment: Environment) -> Site:
        with self._lock:
            outcome = self._outcome(tree, environment)
            if isinstance(outcome, Site):
                return outcome
            fault = outcome.fault
            # Where no baseline builds either, nothing was measured, and that must not pass as trunk's failure.
            if isinstance(outcome, StepFailed) and self._a_baseline_works(tree, environment):
                fault = fault.model_copy(update={"cause": "load"})
            raise Unusable(fault)

    def _a_baseline_works(self, tree: str, environment: Environment) -> bool:
        pairs = self._comparison.pairs
        if any(pair.merge_base == tree for pair in pairs):
            return False
        # A tree that a bisection tries is in no pair.
        own = [pair for pair in pairs if tree in (pair.head, pair.base)] or pairs[:1]
        baselines = (each for pair in own for each in (pair.merge_base, pair.base))
        return any(isinstance(self._outcome(each, environment), Site) for each in baselines)

    def _outcome(self, tree: str, environment: Environment) -> Site | Unusable:
        """The tree's site or failure. A failed step is retried once, as every round would seem to confirm it."""
        first = self._attempt(tree, environment, 1)
        if not isinstance(first, StepFailed):
            return first
        second = self._attempt(tree, environment, 2)
        if isinstance(second, Site):
            return replace(second, notes=(*second.notes, f"It took a second attempt. {first.fault.message}"))
        return second

    def _attempt(self, tree: str, environment: Environment, number: int) -> Site | Unusable:
        key = tree, environment, number
        if key not in self._attempts:
            try:
                self._attempts[key] = self._prepare(tree, environment)
            except Unusable as failure:
                self._attempts[key] = failure
            except (OSError, GitError) as error:
                self._attempts[key] = infra_error(f"The tree cannot be prepared: {' '.join(str(error).split())[:400]}")
        return self._attempts[key]
