"""Simulated PRs, measured by the product's own loop and judged by its own judge, at default settings."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from benchmarks.error_rates.noise import FAMILIES, Kind, NextRound, Timings
from drperf.perf.judge import Outside, judge, noise_outside
from drperf.perf.measure.loop import run_job
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.evidence import Fault, Place, Round, RoundSpec, Sample, Status, original_of, twin_of
from drperf.perf.model.findings import Finding, Judgement
from drperf.perf.model.job import Job

CELLS = 40
MODES: tuple[Mode, ...] = ("backed", "unbacked")
# In the order of a round's timings.
PLACES: tuple[Place, ...] = (
    *(("base", mode) for mode in MODES),
    *(("head", mode) for mode in MODES),
    *(twin_of(("base", mode)) for mode in MODES),
)
SCREENING_ROUNDS = 2
COMPILE_SD = 0.04
MEMORY_SD = 0.005
# A warm start is short, so its noise is large, and now and then it takes twice as long.
WARM_SD, WARM_SPIKES = 0.08, 0.02
# What a quarter of a case's traffic adds to its process's own offset.
BAND_SD = 0.01
# The kinds of noise that PRs with failures are drawn from.
FAILING_KINDS = ("quiet", "bimodal", "spiky", "wide")

Sampler = Callable[[int, int, Place, bool], Sample]  # from the case's index, its round's, the place, and whether cold


class CaseTimings:
    """A case's rounds, each drawn when it is first asked for. The head is slower in the mode at index `mode`."""

    def __init__(self, draw: NextRound, slowdown: float = 0, mode: int = 0) -> None:
        self._draw, self._rounds = draw, list[Timings]()
        self._shift = np.zeros((len(PLACES), 1, 1))
        self._shift[PLACES.index(("head", MODES[mode]))] = math.log1p(slowdown)

    def first(self, count: int) -> list[Timings]:
        while len(self._rounds) < count:
            self._rounds.append(self._draw() + self._shift)
        return self._rounds[:count]


@dataclass(frozen=True)
class Unchanged:
    """A PR that changes nothing. `lent` is the noise that its other cases lend to the first, once they are screened."""

    timings: Sequence[CaseTimings]
    blocked: bool
    rounds_per_case: float
    latencies: Sequence[Finding]
    lent: Outside


@dataclass(frozen=True)
class Slowed:
    """A PR whose first case is slower in the mode at index `mode`. `latency` is that cell's finding."""

    timings: Sequence[CaseTimings]
    mode: int
    rounds: int
    latency: Finding


def unchanged_trial(kind: Kind, rng: Generator) -> Unchanged:
    comparison = _comparison(kind.modes)
    timings = [CaseTimings(kind.noise(rng)) for _ in comparison.cases]
    judgement, rounds = _measure(comparison, _healthy(timings, rng))
    return Unchanged(
        timings=timings,
        blocked=judgement.outcome != "pass",
        rounds_per_case=len(rounds) / len(timings),
        latencies=[finding for finding in judgement.findings if finding.metric == "latency"],
        lent=noise_outside(comparison, rounds[: SCREENING_ROUNDS * len(timings)])([comparison.cases[0].key]),
    )


def slowed_trial(kind: Kind, slowdown: float, rest: Unchanged, rng: Generator) -> Slowed:
    """A new first case for the PR `rest`. It is measured as a shard of its own, which spares measuring the others."""
    mode = int(rng.integers(len(kind.modes)))
    own = CaseTimings((kind.slowed or kind.noise)(rng), slowdown, mode)
    judgement, rounds = _measure(_shard(kind.modes, rest.lent), _healthy([own], rng))
    (latency,) = (f for f in judgement.findings if (f.metric, f.mode) == ("latency", MODES[mode]))
    return Slowed([own, *rest.timings[1:]], mode, len(rounds), latency)


def failure_trial(status: Status, base_rate: float, head_rate: float, rng: Generator) -> tuple[bool, bool]:
    """One case of a 40-cell PR, whose backed workers fail at their side's rate. The head's does in the first round.

    Gives whether that failure is `real`, and whether the PR blocks.
    """
    kind = FAMILIES[FAILING_KINDS[rng.integers(len(FAILING_KINDS))]]
    healthy = _healthy([CaseTimings(kind.noise(rng))], rng)

    def sample(case: int, number: int, place: Place, cold: bool) -> Sample:
        tree, mode = original_of(place)
        rate = base_rate if tree == "base" else head_rate if number else 1
        if mode == "backed" and rng.random() < rate:
            fault = Fault(cause="process" if status == "crash" else "run", message=f"at {int(rng.integers(2**40)):#x}")
            return Sample(tree=tree, mode=mode, status=status, fault=fault)
        return healthy(case, number, place, cold)

    judgement, _ = _measure(_shard(kind.modes, ()), sample)
    caught = any((f.mode, f.metric, f.verdict) == ("backed", "status", "real") for f in judgement.findings)
    return caught, judgement.outcome != "pass"


@cache
def _comparison(modes: tuple[Mode, ...]) -> Comparison:
    """A quarter of the cases have traffic, but not the first, which is the one that gets a slowdown."""
    cases = (
        Case(
            name=f"model{index}",
            model="m.py:model",
            inputs="m.py:inputs",
            sizes={"batch": 8},
            modes=modes,
            traffic="sizes.csv" if index % 4 == 3 else None,
        )
        for index in range(CELLS // len(modes))
    )
    return Comparison(
        trees=(Tree(tree="base"), Tree(tree="head")),
        pairs=(Pair(base="base", head="head", merge_base="base"),),
        cases=tuple(cases),
        runner="simulated",
        cells=CELLS,
    )


def _shard(modes: tuple[Mode, ...], lent: Outside) -> Comparison:
    whole = _comparison(modes)
    return whole.model_copy(update={"cases": whole.cases[:1], "outside": lent})


def _healthy(timings: Sequence[CaseTimings], rng: Generator) -> Sampler:
    def sample(case: int, number: int, place: Place, cold: bool) -> Sample:
        tree, mode = original_of(place)
        warm_s = 4 * math.exp(rng.normal(0, WARM_SD)) * (2 if rng.random() < WARM_SPIKES else 1)
        logs = timings[case].first(number + 1)[number][PLACES.index(place)]
        small, large = (np.median(logs) + rng.normal(0, BAND_SD, 2)).tolist()
        return Sample(
            tree=tree,
            mode=mode,
            shapes="verified",
            accurate=True,
            graph_breaks=0,
            turns_ms=(10 * np.exp(logs)).tolist(),
            small_ms=math.exp(small),
            large_ms=30 * math.exp(large),
            compile_s=20 * math.exp(rng.normal(0, COMPILE_SD)) if cold else warm_s,
            warm_start_s=None if cold else warm_s,
            memory_mb=500 * math.exp(rng.normal(0, MEMORY_SD)),
        )

    return sample


def _measure(comparison: Comparison, sample: Sampler) -> tuple[Judgement, list[Round]]:
    index = {case.key: number for number, case in enumerate(comparison.cases)}
    taken: Counter[str] = Counter()
    rounds: list[Round] = []

    def take(order: RoundSpec) -> Round:
        key = order.case.key
        cold = order.cold or not taken[key]
        places: list[Place] = []
        for seat in order.workers:
            place = seat.tree, seat.mode
            places.append(twin_of(place) if place in places else place)
        samples = tuple(sample(index[key], taken[key], place, cold) for place in places)
        taken[key] += 1
        return Round(id=str(len(rounds)), case=key, runner=comparison.runner, cold=cold, samples=samples)

    ending = run_job(Job(comparison=comparison), take, rounds.append)
    return judge(comparison, rounds, ending.reason or None), rounds
