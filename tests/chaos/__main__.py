"""Plays many seeds: `bash .ci/postgres .venv/bin/python -m tests.chaos --seeds 0:500 --jobs 2`."""

import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import click

from tests.chaos.databases import POSTGRES
from tests.chaos.seed import needs_postgres, play, prepare


@click.command()
@click.option("--seeds", default="0:20", show_default=True, metavar="FIRST:END|N,N", help="END is left out.")
@click.option("--jobs", default=1, show_default=True, help="Seeds played at once.")
@click.option("--stories", is_flag=True, help="Print the story of each seed, and not only of those that fail.")
def main(seeds, jobs, stories):
    """Play seeds of random actions and faults, and check the invariants after each."""
    numbers = range(*map(int, seeds.split(":"))) if ":" in seeds else list(map(int, seeds.split(",")))
    if not POSTGRES and any(map(needs_postgres, numbers)):
        raise click.UsageError("Odd seeds need a PostgreSQL. Run this under `bash .ci/postgres`.")
    began, totals, failed = time.monotonic(), Counter(), []
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), prepare) as pool:
        for result in pool.map(play, numbers):
            totals.update(result.totals)
            failed += [result.number] * bool(result.wrong)
            print(f"{result}\n" if result.wrong or stories else f"Seed {result.number} holds", flush=True)
    for kind, count in sorted(totals.items()):
        print(f"{count:8}  {kind}")
    print(f"{len(numbers)} seeds in {time.monotonic() - began:.0f} s; {len(failed)} failed", *failed)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
