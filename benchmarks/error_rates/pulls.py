"""Simulated PRs, measured by the product's own loop and judged by its own judge, at default settings."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from benchmarks.error_rates.noise import Noise, Timings
from perf.case import Case
from perf.comparison import Comparison, Pair, Tree
from perf.evidence import Fault, Order, Round, Sample
from perf.findings import Judgement
from perf.job import Job
from perf.judge import judge
from perf.measure.loop import run_job

CASES = tuple(
    Case(name=f"model{index}", model="m.py:model", inputs="m.py:inputs", sizes={"batch": 8}) for index in range(20)
)
WORKERS = (("base", "backed"), ("base", "unbacked"), ("head", "backed"), ("head", "unbacked"))
ROUNDS = 20
COMPILE_SD = 0.04
MEMORY_SD = 0.005


@dataclass(frozen=True)
class Trial:
    """One PR. Its slowdown, if any, is in the first case, in the mode at index `mode`."""

    timings: Timings
    mode: int
    blocked: bool
    caught: bool
    rounds_per_unchanged_case: float
    rounds_of_planted_case: int
    intervals: int
    covering: int


def trial(noise: Noise, slowdown: float, rng: Generator) -> Trial:
    mode = int(rng.integers(2))
    planted = CASES[0].name, WORKERS[mode][1]
    timings = noise(rng, (len(CASES), ROUNDS, len(WORKERS)))
    timings[0, :, 2 + mode] += math.log1p(slowdown)

    def sample(case: int, number: int, worker: int, cold: bool) -> Sample:
        # A case gets more than ROUNDS only where cold compiles follow its timings; those take earlier noise again.
        return Sample(
            tree=WORKERS[worker][0],
            mode=CASES[case].modes[worker % 2],
            shapes="verified",
            accurate=True,
            graph_breaks=0,
            turns_ms=(10 * np.exp(timings[case, number % ROUNDS, worker])).tolist(),
            compile_s=(20 if cold else 4) * math.exp(rng.normal(0, COMPILE_SD)),
            memory_mb=500 * math.exp(rng.normal(0, MEMORY_SD)),
        )

    judgement, taken = _measure(CASES, sample)
    latencies = [f for f in judgement.findings if f.metric == "latency"]
    own = [f for f in latencies if (f.case, f.mode) == planted]
    intervals = [f.interval for f in (own if slowdown else latencies) if f.interval]
    return Trial(
        timings=timings,
        mode=mode,
        blocked=judgement.outcome != "pass",
        caught=own[0].verdict == "real",
        rounds_per_unchanged_case=sum(taken[case.key] for case in CASES[1:]) / (len(CASES) - 1),
        rounds_of_planted_case=taken[CASES[0].key],
        intervals=len(intervals),
        covering=sum(low <= slowdown <= high for low, high in intervals),
    )


def crash_trial(base_rate: float, head_rate: float, rng: Generator) -> Judgement:
    """One cell, whose head is seen to crash in the first round. After that, each side crashes at its rate."""

    def sample(_case: int, number: int, worker: int, _cold: bool) -> Sample:
        tree = WORKERS[worker][0]
        if (tree == "head" and number == 0) or rng.random() < (head_rate if tree == "head" else base_rate):
            fault = Fault(cause="process", message=f"killed by SIGSEGV at {int(rng.integers(2**40)):#x}")
            return Sample(tree=tree, mode="backed", status="crash", fault=fault)
        return Sample(tree=tree, mode="backed", turns_ms=((10 * math.exp(rng.normal(0, 0.006)),),))

    return _measure((CASES[0].changed(modes=["backed"]),), sample)[0]


def _measure(
    cases: tuple[Case, ...], sample: Callable[[int, int, int, bool], Sample]
) -> tuple[Judgement, Counter[str]]:
    comparison = Comparison(
        trees=(Tree(tree="base"), Tree(tree="head")),
        pairs=(Pair(base="base", head="head", merge_base="base"),),
        cases=cases,
        runner="simulated",
    )
    index = {case.key: number for number, case in enumerate(cases)}
    taken: Counter[str] = Counter()
    rounds: list[Round] = []

    def take(order: Order) -> Round:
        key = order.case.key
        cold = order.cold or not taken[key]
        samples = [sample(index[key], taken[key], WORKERS.index((s.tree, s.mode)), cold) for s in order.seats]
        taken[key] += 1
        return Round(id=str(len(rounds)), case=key, runner=comparison.runner, cold=cold, samples=tuple(samples))

    ending = run_job(Job(comparison=comparison), take, rounds.append)
    return judge(comparison, rounds, ending.reason or None), taken
