"""python -m benchmarks.bisect noise | hunks | torch: prints the tables of docs/performance.md."""

import gc
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import click
import numpy as np

from benchmarks.bisect.real import Found, among_hunks, among_torch_commits
from benchmarks.bisect.simulated import COMMITS, History
from benchmarks.error_rates.tally import kinds_of
from benchmarks.project import print_table

STEP = 0.05


@click.group()
def main() -> None:
    """How often, and at what cost, `drperf bisect` finds the guilty commit and hunk."""


@main.command()
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Holds noise/ and results/pyperf/.")
@click.option("--trials", default=300, type=click.IntRange(1), help="Histories with a step, and as many with none.")
@click.option("--seed", default=0)
@click.option("--processes", default=1)
def noise(data: Path | None, trials: int, seed: int, processes: int) -> None:
    """A step of 5% among 64 commits, or none, on each kind of noise."""
    head = ["noise", "right", "an innocent commit blamed", "median builds", "median rounds", "blamed with no step"]
    with ProcessPoolExecutor(processes, initializer=gc.freeze) as pool:
        print_table([*head, "asv: right"], pool.map(partial(_row, data, trials, seed), kinds_of(data)))
    click.echo("asv's rule blames a commit in every history, with a step or not.")


@main.command()
def hunks() -> None:
    """One guilty hunk among 32, with real compiles."""
    _print({"leave the program alone": among_hunks(False), "each alter the program": among_hunks(True)}, "other hunks")


@main.command()
def torch() -> None:
    """A planted commit in 30 changes to torch's own sources, under `overlay`."""
    _print({"30 commits of 3 hunks": among_torch_commits()}, "history")


def _row(data: Path | None, trials: int, seed: int, name: str) -> list[str]:
    kind, rng = kinds_of(data)[name], np.random.default_rng([seed, zlib.crc32(name.encode())])
    guilty = [int(each) for each in rng.integers(1, COMMITS + 1, trials)]
    right = wrong = by_asv = 0
    builds, rounds = [], []
    for commit in guilty:
        history = History(kind, {commit: STEP}, rng)
        search = history.bisect()
        right += search.blamed == {commit}
        wrong += bool(search.blamed - {commit})
        by_asv += history.asv_find() == commit
        builds.append(search.builds)
        rounds.append(search.rounds)
    blamed = sum(bool(History(kind, {}, rng).bisect().blamed) for _ in range(trials))
    costs = [f"{median(each):.0f}" for each in (builds, rounds)]
    return [name, f"{right / trials:.1%}", str(wrong), *costs, f"{blamed} of {trials}", f"{by_asv / trials:.1%}"]


def _print(found: dict[str, Found], subject: str) -> None:
    rows = (
        [name, each.places, str(each.compiles), str(each.recordings), f"{each.seconds:.0f}"]
        for name, each in found.items()
    )
    print_table([subject, "found", "trees compiled", "trees recorded", "seconds"], rows)
    if not all(each.is_right for each in found.values()):
        raise click.ClickException("That is not the planted hunk.")


if __name__ == "__main__":
    main()
