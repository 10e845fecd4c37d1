"""Kinds of noise. Each draws log timings of identical code, indexed by case, round, worker, turn and call."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Timings = NDArray[np.float64]
Shape = tuple[int, int, int]
Noise = Callable[[Generator, Shape], Timings]

TURNS = 30
CALLS = 2
PER_CALL_SD = 0.01


def _family(offsets: Noise) -> Noise:
    def draw(rng: Generator, shape: Shape) -> Timings:
        return offsets(rng, shape)[..., None, None] + rng.normal(0, PER_CALL_SD, (*shape, TURNS, CALLS))

    return draw


FAMILIES: dict[str, Noise] = {
    "quiet": _family(lambda rng, shape: rng.normal(0, 0.006, shape)),
    "bimodal": _family(lambda rng, shape: rng.normal(0, 0.003, shape) + np.log(1.02) * (rng.random(shape) < 0.5)),
    "wide": _family(lambda rng, shape: rng.normal(0, 0.014, shape)),
    "spiky": _family(lambda rng, shape: rng.normal(0, 0.006, shape) + np.log(1.08) * (rng.random(shape) < 0.03)),
}


def recorded(data: Path) -> dict[str, Noise]:
    """Real noise, resampled from the public files under `data`."""
    kinds = {path.stem: _taking_turns(path) for path in sorted((data / "noise").glob("*.json"))}
    return kinds | {"pyperf": _pyperf(sorted((data / "results" / "pyperf").glob("bm-*.json")))}


def _taking_turns(path: Path) -> Noise:
    """A round is a stretch of consecutive turns by different processes, less each turn's first call."""
    logs = np.log([turn["us"] for turn in json.loads(path.read_text())])[:, :, 1:]
    logs -= np.median(logs)

    def draw(rng: Generator, shape: Shape) -> Timings:
        turns = rng.integers(0, len(logs) - TURNS, shape[:2])[..., None, None] + np.arange(TURNS)
        processes = rng.random((*shape[:2], logs.shape[1])).argsort()[..., : shape[2], None]
        drawn: Timings = logs[turns, processes]
        return drawn

    return draw


def _pyperf(paths: list[Path]) -> Noise:
    """A case is one benchmark of one CPython build, and a worker is one of its processes, with three values."""
    runs = [
        np.log([run["values"] for run in benchmark["runs"] if "values" in run])
        for path in paths
        for benchmark in json.loads(path.read_text())["benchmarks"]
    ]
    runs = [values - np.median(values) for values in runs if values.shape[1] == 3]

    def draw(rng: Generator, shape: Shape) -> Timings:
        chosen = (runs[index] for index in rng.integers(0, len(runs), shape[0]))
        return np.array([values[rng.integers(0, len(values), shape[1:])] for values in chosen])[..., None]

    return draw
