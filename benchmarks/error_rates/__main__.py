"""python -m benchmarks.error_rates: prints the tables of docs/performance.md, and draws its plot."""

import gc
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.error_rates.noise import FAMILIES, Noise, recorded
from benchmarks.error_rates.peers import PEERS
from benchmarks.error_rates.plot import draw
from benchmarks.error_rates.pulls import crash_trial, trial

OURS = "Dr. Perf"
SLOWDOWNS = (0.0, 0.05, 0.10)
Setting = tuple[str, float]


@click.command()
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Holds noise/ and results/pyperf/.")
@click.option("--unchanged", default=2000, help="Unchanged PRs per kind of noise, and PRs per crash scenario.")
@click.option("--slowed", default=1000, help="Slowed PRs per family and size. Recorded noise gets a quarter as many.")
@click.option("--seed", default=0)
@click.option("--processes", default=1)
@click.option("--plot", type=click.Path(path_type=Path))
def main(data: Path | None, unchanged: int, slowed: int, seed: int, processes: int, plot: Path | None) -> None:
    """Simulate 40-cell PRs through the product's loop and judge, and through other tools' rules."""
    kinds = list(_kinds(data))
    settings = [(kind, slowdown) for kind in kinds for slowdown in SLOWDOWNS]
    with ProcessPoolExecutor(processes, initializer=_spare_the_collector) as pool:
        counted = pool.map(partial(_tally, data, unchanged, slowed, seed), settings)
        crashes = pool.map(partial(_crashes, unchanged, seed), (0.0, 0.5))
        tallies = dict(zip(settings, counted, strict=True))
        (caught, _), (_, blocked) = crashes
    rates = {s: {rule: tally[rule] / tally["pulls"] for rule in (OURS, *PEERS)} for s, tally in tallies.items()}

    head = [
        "noise",
        "unchanged blocked",
        "5% caught",
        "10% caught",
        "rounds: unchanged, 5%, 10%",
        "coverage: 0, 5, 10%",
    ]
    _table(head, ([kind, *_ours([tallies[kind, slowdown] for slowdown in SLOWDOWNS])] for kind in kinds))
    rounds = {OURS: "see above"} | {name: peer.rounds_used or str(peer.rounds) for name, peer in PEERS.items()}
    _table(
        ["blocked / 5% caught / 10% caught", "rounds", *kinds],
        (
            [rule, rounds[rule], *(" / ".join(f"{rates[k, size][rule]:.1%}" for size in SLOWDOWNS) for k in kinds)]
            for rule in rounds
        ),
    )
    click.echo(f"Once a crash is seen, where only the head crashes, in half its runs: {caught} of {unchanged} real")
    click.echo(f"Once a crash is seen, where both sides crash in half: {blocked} of {unchanged} blocked")
    if plot:
        usual = max(tallies[kind, 0]["rounds"] for kind in kinds)
        labels = [
            f"{rule}\nrounds: {used}" for rule, used in (rounds | {OURS: f"up to {usual:.1f} on average"}).items()
        ]
        draw({kind: (rates[kind, 0], rates[kind, 0.05]) for kind in kinds}, labels, plot)


def _spare_the_collector() -> None:
    """Trials make many short-lived tuples and hardly a cycle."""
    gc.freeze()
    gc.set_threshold(200_000)


def _crashes(pulls: int, seed: int, base_rate: float) -> tuple[int, int]:
    """The PRs whose crash was found real, and those blocked for any reason."""
    rng = np.random.default_rng([seed, int(100 * base_rate)])
    trials = [crash_trial(base_rate, 0.5, rng) for _ in range(pulls)]
    return sum(caught for caught, _ in trials), sum(blocked for _, blocked in trials)


def _kinds(data: Path | None) -> dict[str, Noise]:
    return FAMILIES | (recorded(data) if data else {})


def _tally(data: Path | None, unchanged: int, slowed: int, seed: int, setting: Setting) -> dict[str, float]:
    """For each rule, the unchanged PRs that it blocked or the slowdowns that it caught."""
    kind, slowdown = setting
    noise, rng = _kinds(data)[kind], np.random.default_rng([seed, zlib.crc32(repr(setting).encode())])
    pulls = unchanged if not slowdown else slowed if kind in FAMILIES else max(slowed // 4, 1)
    counts: Counter[str] = Counter()
    rounds = 0.0
    for _ in range(pulls):
        pull = trial(noise, slowdown, rng)
        counts.update({OURS: int(pull.caught if slowdown else pull.blocked)})
        counts.update(intervals=pull.intervals, covering=pull.covering)
        rounds += pull.rounds_of_planted_case if slowdown else pull.rounds_per_unchanged_case
        for name, peer in PEERS.items():
            flags = peer.flags(pull.timings)
            counts[name] += bool(flags[0, pull.mode] if slowdown else flags.any())
    click.echo(f"{kind}, {slowdown:.0%}: {counts[OURS]} of {pulls}", err=True)
    return {**counts, "pulls": pulls, "rounds": rounds / pulls}


def _ours(tallies: list[dict[str, float]]) -> Iterator[str]:
    yield f"{tallies[0][OURS]:.0f} of {tallies[0]['pulls']:,}"
    yield from (f"{tally[OURS] / tally['pulls']:.1%}" for tally in tallies[1:])
    yield ", ".join(f"{tally['rounds']:.1f}" for tally in tallies)
    yield ", ".join(f"{tally['covering'] / tally['intervals']:.1%}" for tally in tallies)


def _table(head: list[str], rows: Iterable[list[str]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        click.echo(f"| {' | '.join(row)} |")
    click.echo()


if __name__ == "__main__":
    main()
