"""python -m benchmarks.error_rates: prints the tables of docs/performance.md, and draws its plot."""

import gc
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.error_rates.failures import chance_of_blame
from benchmarks.error_rates.peers import PEERS
from benchmarks.error_rates.plot import draw
from benchmarks.error_rates.pulls import failure_trial
from benchmarks.error_rates.tally import OURS, SLOWDOWNS, Sizes, Tally, kinds_of, tallies_of
from drperf.perf.model.evidence import Status

FAILURE_RATES = (0.1, 0.3, 0.5, 0.7, 0.9)
FAILURES: tuple[Status, ...] = ("error", "crash")
ByKind = dict[str, dict[float, Tally]]


@click.command()
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Holds noise/ and results/pyperf/.")
@click.option("--unchanged", default=500, type=click.IntRange(1), help="Unchanged PRs per kind of noise.")
@click.option("--slowed", default=1000, type=click.IntRange(5), help="5% slowdowns per kind; a fifth as many of 10%.")
@click.option("--peers", default=100, type=click.IntRange(1), help="How many of each other tools' rules also judge.")
@click.option("--failing", default=1000, type=click.IntRange(1), help="PRs per kind of failure.")
@click.option("--seed", default=0)
@click.option("--processes", default=1)
@click.option("--plot", type=click.Path(path_type=Path))
def main(
    data: Path | None,
    unchanged: int,
    slowed: int,
    peers: int,
    failing: int,
    seed: int,
    processes: int,
    plot: Path | None,
) -> None:
    """Simulate 40-cell PRs through the product's loop and judge, and through other tools' rules."""
    kinds = list(kinds_of(data))
    with ProcessPoolExecutor(processes, initializer=_spare_the_collector) as pool:
        counted = pool.map(partial(tallies_of, data, Sizes(unchanged, slowed, peers), seed), kinds)
        failures = pool.map(partial(_failures, failing, seed), FAILURES)
        tallies = dict(zip(kinds, counted, strict=True))
        _print_ours(tallies)
        _print_peers(tallies)
        if plot:
            _plot(tallies, plot)
        head = ["failure, once seen", "real, where only the head has it", "blocked, where both have it"]
        _table(head, failures)
    _print_blame()


def _spare_the_collector() -> None:
    """Trials make many short-lived tuples and hardly a cycle."""
    gc.freeze()
    gc.set_threshold(200_000)


def _failures(pulls: int, seed: int, status: Status) -> list[str]:
    """A row of the table, for a failure that hits half the runs."""
    rng = np.random.default_rng([seed, FAILURES.index(status)])
    caught = sum(failure_trial(status, 0, 0.5, rng)[0] for _ in range(pulls))
    blocked = sum(failure_trial(status, 0.5, 0.5, rng)[1] for _ in range(pulls))
    return [status, f"{caught:,} of {pulls:,}", f"{blocked:,} of {pulls:,}"]


def _print_ours(tallies: ByKind) -> None:
    head = ["noise", "unchanged blocked", "5% stopped", "10% stopped", "rounds: 0, 5, 10%", "coverage: 0, 5, 10%"]
    rows = (
        [
            kind,
            f"{own[0].stopped} of {own[0].pulls:,}",
            *(f"{own[size].rate(OURS):.1%}" for size in SLOWDOWNS[1:]),
            ", ".join(f"{tally.rounds / tally.pulls:.2f}" for tally in own.values()),
            ", ".join(f"{tally.covering / tally.intervals:.1%}" for tally in own.values()),
        ]
        for kind, own in tallies.items()
    )
    _table(head, rows)
    slowed = [own[size] for own in tallies.values() for size in SLOWDOWNS[1:]]
    for verdict in sorted({verdict for tally in slowed for verdict in tally.verdicts}):
        click.echo(f"Slowed cells that were {verdict}: {sum(tally.verdicts[verdict] for tally in slowed):,}")
    click.echo()


def _print_peers(tallies: ByKind) -> None:
    rows = (
        [kind, *(" / ".join(f"{tally.rate(rule):.0%}" for tally in own.values()) for rule in PEERS)]
        for kind, own in tallies.items()
    )
    _table(["blocked / 5% caught / 10% caught", *PEERS], rows)


def _print_blame() -> None:
    rows = (
        [
            f"innocent PRs in 1,000 blamed: {status}",
            *(f"{1000 * chance_of_blame(status, p, p):.2f}" for p in FAILURE_RATES),
        ]
        for status in FAILURES
    )
    _table(["share of runs that fail on both sides", *(f"{rate:.0%}" for rate in FAILURE_RATES)], rows)


def _plot(tallies: ByKind, path: Path) -> None:
    usual = [own[0].rounds / own[0].pulls for own in tallies.values()]
    rounds = {OURS: f"{min(usual):.0f} to {max(usual):.0f} on average"}
    rounds |= {name: peer.rounds_used or str(peer.rounds) for name, peer in PEERS.items()}
    rates = {
        kind: ({rule: own[0].rate(rule) for rule in rounds}, {rule: own[0.05].rate(rule) for rule in rounds})
        for kind, own in tallies.items()
    }
    draw(rates, [f"{rule}\nrounds: {used}" for rule, used in rounds.items()], path)


def _table(head: list[str], rows: Iterable[list[str]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        click.echo(f"| {' | '.join(row)} |")
    click.echo()


if __name__ == "__main__":
    main()
