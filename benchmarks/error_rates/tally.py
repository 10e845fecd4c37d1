"""Counts what became of many simulated PRs on one kind of noise."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click
import numpy as np

from benchmarks.error_rates.noise import FAMILIES, Kind, recorded
from benchmarks.error_rates.peers import PEERS, timings_for_peers
from benchmarks.error_rates.pulls import CaseTimings, slowed_trial, unchanged_trial
from drperf.perf.model.findings import Finding

OURS = "Dr. Perf"
SLOWDOWNS = (0.0, 0.05, 0.10)


@dataclass(frozen=True)
class Sizes:
    """How many PRs are unchanged, how many are 5% slower, and how many of each size the peers judge too."""

    unchanged: int
    slowed: int
    peers: int


@dataclass
class Tally:
    """Of the PRs with one size of slowdown. `stopped` counts `no_result` too."""

    slowdown: float
    pulls: int = 0
    stopped: int = 0
    rounds: float = 0
    intervals: int = 0
    covering: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    peer_pulls: int = 0
    flagged: Counter[str] = field(default_factory=Counter)

    def add(self, stopped: bool, rounds: float, latencies: Sequence[Finding]) -> None:
        intervals = [finding.interval for finding in latencies if finding.interval]
        self.pulls += 1
        self.stopped += stopped
        self.rounds += rounds
        self.intervals += len(intervals)
        self.covering += sum(low <= self.slowdown <= high for low, high in intervals)
        self.verdicts.update(finding.verdict for finding in latencies)

    def ask_peers(self, cases: Sequence[CaseTimings], slowed_mode: int | None) -> None:
        timings = timings_for_peers(cases)
        self.peer_pulls += 1
        for name, peer in PEERS.items():
            flags = peer.flags(timings)
            self.flagged[name] += bool(flags.any() if slowed_mode is None else flags[0, slowed_mode])

    def rate(self, rule: str) -> float:
        return self.stopped / self.pulls if rule == OURS else self.flagged[rule] / self.peer_pulls


def kinds_of(data: Path | None) -> dict[str, Kind]:
    return FAMILIES | (recorded(data) if data else {})


def tallies_of(data: Path | None, sizes: Sizes, seed: int, name: str) -> dict[float, Tally]:
    """By size of slowdown. The slowed PRs are spread evenly over the unchanged ones, whose other cases they share."""
    kind, rng = kinds_of(data)[name], np.random.default_rng([seed, zlib.crc32(name.encode())])
    none, small, large = (Tally(slowdown) for slowdown in SLOWDOWNS)
    for number in range(1, sizes.unchanged + 1):
        rest = unchanged_trial(kind, rng)
        none.add(rest.blocked, rest.rounds_per_case, rest.latencies)
        if none.peer_pulls < sizes.peers:
            none.ask_peers(rest.timings, None)
        for tally, total in ((small, sizes.slowed), (large, sizes.slowed // 5)):
            while tally.pulls < total * number // sizes.unchanged:
                pull = slowed_trial(kind, tally.slowdown, rest, rng)
                tally.add(pull.latency.blocks, pull.rounds, [pull.latency])
                if tally.peer_pulls < sizes.peers:
                    tally.ask_peers(pull.timings, pull.mode)
    click.echo(f"{name}: {none.stopped} of {none.pulls} blocked, {small.stopped} of {small.pulls} stopped", err=True)
    return {tally.slowdown: tally for tally in (none, small, large)}
