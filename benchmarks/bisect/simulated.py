"""Bisects simulated histories with the product's own search and judge, and with asv's rule on the same timings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from benchmarks.error_rates.noise import MODES as MODES_OF_A_DRAW
from benchmarks.error_rates.noise import Kind, Timings
from benchmarks.error_rates.pulls import COMPILE_SD, MEMORY_SD, MODES
from drperf.perf.bisect.job import Bisector
from drperf.perf.model.bisection import Bisection
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.evidence import Round, RoundSpec, Sample
from drperf.perf.model.job import Job

COMMITS = 64
# `asv find` takes the median of two processes with ten samples each.
_ASV_PROCESSES, _ASV_SAMPLES = 2, 10


@dataclass(frozen=True)
class Search:
    """`builds` counts the commits that ran, with both ends."""

    found: Bisection
    builds: int
    rounds: int

    @property
    def blamed(self) -> set[int]:
        return {int(each.commit or 0) for each in self.found.culprits}


class History:
    """Commit 0 is good. Each commit in `steps` slows one mode by that fraction. Every commit is another program."""

    def __init__(self, kind: Kind, steps: Mapping[int, float], rng: Generator) -> None:
        self._kind, self._rng, self._mode = kind, rng, int(rng.integers(len(kind.modes)))
        self._draw, self._draws = (kind.slowed or kind.noise)(rng), list[Timings]()
        self._levels = np.cumsum([math.log1p(steps.get(commit, 0)) for commit in range(COMMITS + 1)])

    def bisect(self) -> Search:
        rounds: list[Round] = []
        built: set[str] = set()

        def take(spec: RoundSpec) -> Round:
            cold = spec.cold or built.isdisjoint(worker.tree for worker in spec.workers)
            built.update(worker.tree for worker in spec.workers)
            samples = []
            for at, worker in enumerate(spec.workers):
                seat = sum(other.mode == worker.mode for other in spec.workers[:at])
                logs = self._timings(len(rounds), seat, int(worker.tree), MODES.index(worker.mode))
                sample = Sample(
                    tree=worker.tree,
                    mode=worker.mode,
                    shapes="verified",
                    accurate=True,
                    graph_breaks=0,
                    turns_ms=(10 * np.exp(logs)).tolist(),
                    compile_s=(20 if cold else 4) * math.exp(self._rng.normal(0, COMPILE_SD)),
                    memory_mb=500 * math.exp(self._rng.normal(0, MEMORY_SD)),
                )
                samples.append(sample)
            return Round(id=str(len(rounds)), case=spec.case.key, runner="simulated", cold=cold, samples=tuple(samples))

        bisector = Bisector(_job(self._kind), take, rounds.append)
        bisector.run()
        return Search(bisector.result(), len(built), len(rounds))

    def asv_find(self) -> int:
        """Return the commit that asv's rule names: it keeps the half with the larger rise, and never looks back."""
        results: dict[int, float] = {}

        def result(commit: int) -> float:
            if commit not in results:
                first = _ASV_PROCESSES * len(results)
                runs = (self._timings(first + each, 1, commit, self._mode) for each in range(_ASV_PROCESSES))
                results[commit] = float(np.median([np.exp(logs[:_ASV_SAMPLES]).mean(axis=1) for logs in runs]))
            return results[commit]

        good, bad = 0, COMMITS
        while bad - good > 1:
            middle = (good + bad) // 2
            is_earlier = max(result(middle) - result(good), 0) >= max(result(bad) - result(middle), 0)
            good, bad = (good, middle) if is_earlier else (middle, bad)
        return bad

    def _timings(self, number: int, seat: int, commit: int, mode: int) -> Timings:
        while len(self._draws) <= number:
            self._draws.append(self._draw())
        logs: Timings = self._draws[number][seat * MODES_OF_A_DRAW + mode]
        return logs + self._levels[commit] if mode == self._mode else logs


@cache
def _job(kind: Kind) -> Job:
    case = Case(name="model", model="m.py:model", inputs="m.py:inputs", sizes={"batch": 8}, modes=kind.modes)
    comparison = Comparison(
        trees=tuple(Tree(tree=str(commit), commit=str(commit)) for commit in range(COMMITS + 1)),
        pairs=(Pair(base="0", head=str(COMMITS), merge_base="0"),),
        cases=(case,),
        runner="simulated",
    )
    return Job(comparison=comparison, bisects=True)
