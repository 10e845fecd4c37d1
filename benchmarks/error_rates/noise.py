"""Kinds of noise. Each gives a case its own rounds: log timings of identical code, by worker, turn and call."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from drperf.perf.model.case import Mode

Timings = NDArray[np.float64]
NextRound = Callable[[], Timings]
Noise = Callable[[Generator], NextRound]
Offsets = Callable[[Generator], Timings]

# The base, the head and the base's twin, each in two modes.
TREES, MODES = 3, 2
WORKERS = TREES * MODES
TURNS = 30
CALLS = 2
PER_CALL_SD = 0.01


@dataclass(frozen=True)
class Kind:
    """`slowed` is the noise of the case that gets the slowdown, where that is not drawn like the others'."""

    noise: Noise
    modes: tuple[Mode, ...] = ("backed", "unbacked")
    slowed: Noise | None = None


def _normal(sd: float) -> Offsets:
    return lambda rng: rng.normal(0, sd, WORKERS)


def _levels(sd: float, step: float, odds: float) -> Offsets:
    return lambda rng: rng.normal(0, sd, WORKERS) + math.log1p(step) * (rng.random(WORKERS) < odds)


def _heavy(sd: float) -> Offsets:
    """Student's t with three degrees of freedom, whose variance is three."""
    return lambda rng: rng.standard_t(3, WORKERS) * sd / math.sqrt(3)


def _with_calls(offsets: Timings, rng: Generator) -> Timings:
    return offsets[:, None, None] + rng.normal(0, PER_CALL_SD, (WORKERS, TURNS, CALLS))


def _alike(offsets: Offsets) -> Noise:
    return lambda rng: lambda: _with_calls(offsets(rng), rng)


def _by_cell(choose: Callable[[Generator], Offsets]) -> Noise:
    """Each cell keeps the offsets that are chosen for it, on every tree."""

    def noise(rng: Generator) -> NextRound:
        cells = [choose(rng) for _ in range(MODES)]
        return lambda: _with_calls(np.stack([offsets(rng)[:TREES] for offsets in cells], axis=1).ravel(), rng)

    return noise


def _in_a_quarter(offsets: Offsets) -> Noise:
    return _by_cell(lambda rng: offsets if rng.random() < 0.25 else _normal(0.006))


def _drifting(offsets: Offsets) -> Noise:
    """The whole machine moves by 5% between rounds, and wanders by 1% a turn."""

    def draw(rng: Generator) -> Timings:
        drift = rng.normal(0, 0.05) + rng.normal(0, 0.01, TURNS).cumsum()
        return np.asarray(_with_calls(offsets(rng), rng) + drift[:, None])

    return lambda rng: lambda: draw(rng)


FAMILIES: dict[str, Kind] = {
    "quiet": Kind(_alike(_normal(0.006))),
    "bimodal": Kind(_alike(_levels(0.003, 0.02, 0.5))),
    "spiky": Kind(_alike(_levels(0.006, 0.08, 0.03))),
    "wide": Kind(_alike(_normal(0.014))),
    "normal-1.5": Kind(_alike(_normal(0.015))),
    "heavy-1.5": Kind(_alike(_heavy(0.015))),
    "drift": Kind(_drifting(_normal(0.012))),
    "normal-2": Kind(_alike(_normal(0.02))),
    "one-mode": Kind(_drifting(_normal(0.02)), modes=("backed",)),
    "normal-3": Kind(_alike(_normal(0.03))),
    "heavy-3": Kind(_alike(_heavy(0.03))),
    "two-level": Kind(_alike(_levels(0.003, 0.06, 0.5))),
    "some-two-level": Kind(_in_a_quarter(_levels(0.003, 0.05, 0.5))),
    "graded": Kind(_by_cell(lambda rng: _normal(0.005 * 6 ** rng.random()))),
    "unequal": Kind(_in_a_quarter(_normal(0.03))),
    "unequal-worst": Kind(_in_a_quarter(_normal(0.03)), slowed=_alike(_normal(0.03))),
}


def recorded(data: Path) -> dict[str, Kind]:
    """Real noise, resampled from the public files under `data`."""
    kinds = {path.stem: Kind(_taking_turns(path)) for path in sorted((data / "noise").glob("*.json"))}
    return kinds | {"pyperf": Kind(_pyperf(sorted((data / "results" / "pyperf").glob("bm-*.json"))))}


def _taking_turns(path: Path) -> Noise:
    """A round is a stretch of consecutive turns by different processes, less each turn's first call."""
    logs = np.log([turn["us"] for turn in json.loads(path.read_text())])[:, :, 1:]
    logs -= np.median(logs)

    def draw(rng: Generator) -> Timings:
        turns = rng.integers(0, len(logs) - TURNS) + np.arange(TURNS)
        drawn: Timings = logs[turns, rng.permutation(logs.shape[1])[:WORKERS, None]]
        return drawn

    return lambda rng: lambda: draw(rng)


def _pyperf(paths: list[Path]) -> Noise:
    """A case is one benchmark of one CPython build, and a worker is one of its processes, with three values."""
    runs = [
        np.log([run["values"] for run in benchmark["runs"] if "values" in run])
        for path in paths
        for benchmark in json.loads(path.read_text())["benchmarks"]
    ]
    runs = [values - np.median(values) for values in runs if values.shape[1] == 3]

    def noise(rng: Generator) -> NextRound:
        values = runs[rng.integers(len(runs))]
        return lambda: values[rng.integers(0, len(values), WORKERS)][..., None]

    return noise
