"""Each cell's noise and what it can detect, and the cost of a push, from the trials' rounds."""

import math
from collections.abc import Iterator
from statistics import fmean

from drperf.perf.calibrate.calibration import CellNoise, PushCost
from drperf.perf.calibrate.plants import BASE
from drperf.perf.calibrate.trials import Trials
from drperf.perf.judge.estimate import Estimate
from drperf.perf.judge.history import history_of
from drperf.perf.judge.noise import DEFAULT_DF
from drperf.perf.judge.sequential import CLOSE_LEVELS_ROUNDS, CONFIRM_ROUNDS, MAX_ROUNDS, SequentialRule
from drperf.perf.model.case import CellKey
from drperf.perf.model.comparison import Noise

SOON = CONFIRM_ROUNDS + CLOSE_LEVELS_ROUNDS


def noise_of(trials: Trials) -> Iterator[CellNoise]:
    """The noise as trunk's history would give it. A steady slowdown adds none, so that trial's rounds count too."""
    nothing, slowdown = trials.trial("nothing"), trials.trial("slowdown")
    cases = {case.key: case for case in trials.cases}
    keys = {case.name: case.key for case in trials.cases}
    original = {case.key: keys[case.name] for case in slowdown.comparison.cases}
    slowed = [taken.model_copy(update={"case": original[taken.case]}) for taken in slowdown.rounds]
    history = history_of(trials.cases, nothing.comparison.runner, [*nothing.rounds, *slowed])
    cells = sum(len(case.running_modes) for case in trials.cases)
    for cell in nothing.judged().cells:
        case, known = cases[CellKey.parse(cell.cell).case], history.get(cell.cell)
        if cell.tree == BASE and "latency" in case.metrics and known and (noise := known.noise.get("latency")):
            rule = SequentialRule(math.log1p(case.thresholds.latency), math.ceil(cells * case.tests))
            soon = _detectable(rule, noise, SOON)
            yield CellNoise(
                case=cell.case,
                mode=cell.mode,
                latency_ms=cell.latency_ms,
                noise=noise.sd,
                df=noise.df,
                threshold=case.thresholds.latency,
                detectable_soon=soon,
                detectable=min(soon, _detectable(rule, noise, MAX_ROUNDS)),
            )


def _detectable(rule: SequentialRule, noise: Noise, rounds: int) -> float:
    error = noise.sd * math.sqrt(2 / rounds)  # each round's ratio has the noise of two processes
    return rule.detectable(Estimate(rounds, 0, error, error, DEFAULT_DF + rounds - 1))


def push_cost(trials: Trials) -> PushCost | None:
    """What the change of nothing took, and a case with the slowdown. None before the first round."""
    nothing, slowdown = trials.trial("nothing"), trials.trial("slowdown")
    if not nothing.rounds:
        return None
    at_once = min(trials.concurrency, len(trials.cases))
    slowed = [sum(r.seconds for r in slowdown.rounds if r.case == case.key) for case in slowdown.comparison.cases]
    return PushCost(
        cases=len(trials.cases),
        unchanged_s=sum(taken.seconds for taken in nothing.rounds) / at_once,
        is_settled=nothing.ended is None,
        slowdown_s=fmean(slowed) if slowed and slowdown.ended is None else None,
    )
