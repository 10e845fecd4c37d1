"""Simulated PRs, measured by the product's own loop and judged by its own judge, at default settings."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from benchmarks.error_rates.noise import FAMILIES, Noise, Timings
from perf.case import Case, Mode
from perf.comparison import Comparison, Pair, Tree
from perf.evidence import Fault, Order, Round, Sample
from perf.findings import Judgement
from perf.job import Job
from perf.judge import judge
from perf.measure.loop import run_job

CASES = tuple(
    Case(name=f"model{index}", model="m.py:model", inputs="m.py:inputs", sizes={"batch": 8}) for index in range(20)
)
WORKERS: tuple[tuple[str, Mode], ...] = (
    ("base", "backed"),
    ("base", "unbacked"),
    ("head", "backed"),
    ("head", "unbacked"),
)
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
        return _healthy(worker, timings[case, number % ROUNDS, worker], cold, rng)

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


def crash_trial(base_rate: float, head_rate: float, rng: Generator) -> tuple[bool, bool]:
    """One default case of a 40-cell PR, in one of the four families. Each worker crashes at its side's rate.

    The head's backed cell is seen to crash in the first round. Gives whether that is `real`, and whether the PR blocks.
    """
    noise = list(FAMILIES.values())[rng.integers(len(FAMILIES))]

    def sample(_case: int, number: int, worker: int, cold: bool) -> Sample:
        tree, mode = WORKERS[worker]
        seen = (tree, mode, number) == ("head", "backed", 0)
        if seen or rng.random() < (head_rate if tree == "head" else base_rate):
            fault = Fault(cause="process", message=f"killed by SIGSEGV at {int(rng.integers(2**40)):#x}")
            return Sample(tree=tree, mode=mode, status="crash", fault=fault)
        return _healthy(worker, noise(rng, (1, 1, 1))[0, 0, 0], cold, rng)

    judgement, _ = _measure(CASES[:1], sample)
    caught = any((f.mode, f.metric, f.verdict) == ("backed", "status", "real") for f in judgement.findings)
    return caught, judgement.outcome != "pass"


def _healthy(worker: int, timings: Timings, cold: bool, rng: Generator) -> Sample:
    tree, mode = WORKERS[worker]
    return Sample(
        tree=tree,
        mode=mode,
        shapes="verified",
        accurate=True,
        graph_breaks=0,
        turns_ms=(10 * np.exp(timings)).tolist(),
        compile_s=(20 if cold else 4) * math.exp(rng.normal(0, COMPILE_SD)),
        memory_mb=500 * math.exp(rng.normal(0, MEMORY_SD)),
    )


def _measure(
    cases: tuple[Case, ...], sample: Callable[[int, int, int, bool], Sample]
) -> tuple[Judgement, Counter[str]]:
    comparison = Comparison(
        trees=(Tree(tree="base"), Tree(tree="head")),
        pairs=(Pair(base="base", head="head", merge_base="base"),),
        cases=cases,
        runner="simulated",
        cells=2 * len(CASES),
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
