"""python -m benchmarks.costs. Run nothing else meanwhile."""

import json
import os
import tempfile
from pathlib import Path

import click

from benchmarks.blocks import Blocks
from benchmarks.project import print_table


@click.command()
def main() -> None:
    """Time a harmless change to a transformer's feed-forward block, with `--always-time` and empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        blocks = Blocks(Path(folder))
        change = blocks.base, blocks.edit("reworded"), "--always-time"
        few, many = blocks.compare(2, *change), blocks.compare(20, *change)
        first, later = (taken.model_dump(mode="json") for taken in few.results.rounds[:2])
        os.environ["ROUNDS"] = f"{folder}/rounds.json"
        Path(os.environ["ROUNDS"]).write_text(json.dumps({"first": first, "later": later}))
        replay = [str(Path(__file__).with_name("replay.py"))]
        small, large = (blocks.compare(cells, *change, entry=replay).peak_mb for cells in (20, 200))
    outside = many.seconds - sum(taken.working_s for taken in many.results.rounds)
    rows = [
        ("Seconds outside the cases' own build, compile and calls, of all, for 20 cells", outside, many.seconds),
        ("The coordinator's peak MB for 20 cells, against 2", many.peak_mb, few.peak_mb),
        ("The same for 200 cells against 20, with recorded rounds", large, small),
    ]
    print_table(["", "measured", "ratio"], ([what, f"{a:.0f} / {b:.0f}", f"{a / b:.3f}"] for what, a, b in rows))


if __name__ == "__main__":
    main()
