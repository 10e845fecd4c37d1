"""Reduces a round's interleaved timing turns to one latency per worker."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

# On recorded noise this was as steady as the median of paired turns, and up to twice as steady as unpaired quantiles.
TRIM = 0.3

K = TypeVar("K")


def latencies(turns: Mapping[K, Sequence[Sequence[float]]]) -> dict[K, float]:
    """Return each worker's trimmed mean latency, with shared drift removed. Invalid timings omit a worker."""
    rows = {worker: list(map(statistics.median, own)) for worker, own in turns.items() if _possible(own)}
    length = min(map(len, rows.values()), default=0)
    if length < 3:
        return {worker: statistics.geometric_mean(row) for worker, row in rows.items()}
    logs = np.log([row[:length] for row in rows.values()])
    drift = np.median(logs - np.median(logs, axis=1, keepdims=True), axis=0)
    cut = int(TRIM * length)
    levels = np.sort(logs - drift, axis=1)[:, cut : length - cut].mean(axis=1)
    return {worker: math.exp(level) for worker, level in zip(rows, levels, strict=True)}


def _possible(turns: Sequence[Sequence[float]]) -> bool:
    calls = [call for turn in turns for call in turn]
    return bool(calls) and all(turns) and sum(calls) < 1e12 and min(calls) > 1e-9
