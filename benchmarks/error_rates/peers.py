"""Other tools' rules. Each takes both sides' timings by cell, round, turn and call, and flags cells as slower."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from asv.commands.compare import _is_result_better
from asv_runner.statistics import compute_stats
from numpy.typing import NDArray
from pyperf._utils import is_significant
from scipy.stats import wilcoxon

from benchmarks.error_rates.noise import Timings
from benchmarks.error_rates.pulls import CELLS, MODES, CaseTimings

Flags = NDArray[np.bool_]
ASV_SAMPLES = 20


@dataclass(frozen=True)
class Peer:
    rounds: int
    rule: Callable[[Timings, Timings], Flags]
    rounds_used: str = ""

    def flags(self, timings: Timings) -> Flags:
        """From a trial's log timings, one flag per case and mode."""
        by_cell = np.exp(timings[:, : self.rounds]).swapaxes(1, 2)
        base, head = (side.reshape(-1, *side.shape[2:]) for side in (by_cell[:, :2], by_cell[:, 2:]))
        return self.rule(base, head).reshape(-1, 2)


def timings_for_peers(cases: Sequence[CaseTimings]) -> Timings:
    """Forty cells, by case, round, worker, turn and call: the rounds that Dr. Perf took and more, with no twins."""
    rounds = max(peer.rounds for peer in PEERS.values())
    return np.array([case.first(rounds) for case in cases[: CELLS // len(MODES)]])[:, :, : 2 * len(MODES)]


def _fixed(limit: float) -> Callable[[Timings, Timings], Flags]:
    def rule(base: Timings, head: Timings) -> Flags:
        over = np.median(head, axis=(2, 3)) > (1 + limit) * np.median(base, axis=(2, 3))
        return np.asarray(over.sum(axis=1) >= 2)

    return rule


def _asv(base: Timings, head: Timings) -> Flags:
    """asv's own code, on its default of two rounds of ten samples. Where a process has fewer, it gets more rounds."""

    def slower(old: list[float], new: list[float]) -> bool:
        (a, a_stats), (b, b_stats) = compute_stats(old, 1), compute_stats(new, 1)
        return bool(_is_result_better(a, b, (a_stats, old), (b_stats, new), 1.1))

    old, new = (side[:, :, :10].mean(axis=3).reshape(len(side), -1)[:, :ASV_SAMPLES] for side in (base, head))
    # asv needs a ratio of 1.1 whatever its test says, so the others are spared that slow test.
    near = np.median(new, axis=1) > 1.09 * np.median(old, axis=1)
    return np.array([bool(n) and slower(a.tolist(), b.tolist()) for n, a, b in zip(near, old, new, strict=True)])


def _pyperf(base: Timings, head: Timings) -> Flags:
    """pyperf's own code, on its default of twenty processes with three values each, pooled."""
    old, new = (
        np.stack([part.mean(axis=(2, 3)) for part in np.array_split(side, 3, axis=2)], axis=2).reshape(len(side), -1)
        for side in (base, head)
    )
    # Its test needs a t of about 2, so those far under that are spared it.
    t = (new.mean(axis=1) - old.mean(axis=1)) / np.sqrt((old.var(axis=1) + new.var(axis=1)) / old.shape[1])
    cells = zip(t > 1.5, old, new, strict=True)
    return np.array([bool(near and is_significant(a.tolist(), b.tolist())[0]) for near, a, b in cells])


def _wilcoxon(corrected: bool) -> Callable[[Timings, Timings], Flags]:
    """Chromium's A/B analysis: paired logs of each run's mean; corrected, the i-th least p must be under 0.05 i/m."""

    def rule(base: Timings, head: Timings) -> Flags:
        changes = np.log(head.mean(axis=(2, 3)) / base.mean(axis=(2, 3)))
        p = np.asarray(wilcoxon(changes, axis=1, method="exact", zero_method="zsplit").pvalue)
        limit = 0.05 * (p.argsort().argsort() + 1) / len(p) if corrected else 0.05
        return np.asarray((p < limit) & (np.median(changes, axis=1) > 0))

    return rule


PEERS = {
    "1% in 2 of 3": Peer(3, _fixed(0.01)),
    "3% in 2 of 3": Peer(3, _fixed(0.03)),
    "5% in 2 of 3": Peer(3, _fixed(0.05)),
    "asv": Peer(7, _asv, "2; 7 on pyperf"),
    "pyperf": Peer(20, _pyperf),
    "Wilcoxon": Peer(20, _wilcoxon(corrected=False)),
    "Wilcoxon, corrected": Peer(20, _wilcoxon(corrected=True)),
}
