"""Computes a cell's noise prior from other cells and from trunk's history."""

import math
from collections.abc import Collection, Mapping, Sequence
from statistics import median

from drperf.perf.judge.estimate import variance
from drperf.perf.model.comparison import History, Noise, Pooled
from drperf.perf.model.metrics import COSTS, Metric

DEFAULT_DF = 2
# Instruction counts do not depend on machine load, so they have a fixed prior.
COUNTED = Noise(sd=0.005, df=DEFAULT_DF)
# Cells differ, so the pool contributes at most this many degrees of freedom to a prior.
POOL_DF = 4
HISTORY_DF = 8
# One cell's variance is capped at this multiple of the median.
POOL_CAP = 25


class Pool:
    """The pooled variance of all cells' changes between two trees."""

    def __init__(self, metric: Metric, changes: Mapping[str, Sequence[float]], outside: Pooled) -> None:
        self._metric = metric
        spreads = {cell: (variance(values) / 2, len(values) - 1) for cell, values in changes.items() if len(values) > 1}
        own_cap = POOL_CAP * median([v for v, _ in spreads.values()]) if len(spreads) > 4 else None
        self._cap = own_cap if outside.cap is None else outside.cap
        cap = math.inf if self._cap is None else self._cap
        # With many cells, weight them equally: noisy ones get more rounds and would inflate the pool.
        most = POOL_DF if self._cap is None else 1
        self._squares = {cell: (min(v, cap) * min(df, most), min(df, most)) for cell, (v, df) in spreads.items()}
        self._total = outside.squares + sum(squares for squares, _ in self._squares.values())
        self._df = outside.df + sum(df for _, df in self._squares.values())

    def without(self, cells: Collection[str]) -> Pooled:
        others = [spread for cell, spread in self._squares.items() if cell not in cells]
        return Pooled(squares=sum(squares for squares, _ in others), df=sum(df for _, df in others), cap=self._cap)

    def prior(self, cell: str, history: History | None) -> Noise:
        own_squares, own_df = self._squares.get(cell, (0.0, 0))
        df = DEFAULT_DF + self._df - own_df
        pooled = (DEFAULT_DF * COSTS[self._metric].noise ** 2 + max(self._total - own_squares, 0)) / df
        weight = min(df, POOL_DF)
        if history is None or (known := history.noise.get(self._metric)) is None:
            return Noise(sd=math.sqrt(pooled), df=weight)
        blended = (weight * pooled + known.df * known.sd**2) / (weight + known.df)
        return Noise(sd=math.sqrt(blended), df=min(weight + round(known.df), HISTORY_DF))
