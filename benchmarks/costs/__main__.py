"""python -m benchmarks.costs. Run nothing else meanwhile."""

import itertools
import json
import os
import tempfile
from pathlib import Path

import click

from benchmarks.project import Project, Run, print_table
from drperf.perf.config import CONFIG_PATH

MODEL = """\
import torch

# {comment}


def model(width):
    return torch.nn.Sequential(
        torch.nn.LayerNorm(width), torch.nn.Linear(width, 4 * width), torch.nn.GELU(), torch.nn.Linear(4 * width, width)
    )


def inputs(batch, width):
    return (torch.randn(batch, 32, width),)
"""
STACK = 5
Row = tuple[str, float, float]


@click.command()
@click.option("--only", type=click.Choice(["cells", "stack"]))
@click.option("--stacks", default=3, help="How often the stack is judged. Noise decides how many rounds each takes.")
def main(only: str | None, stacks: int) -> None:
    """Compare harmless changes to a transformer's feed-forward block, at default settings and with empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        changes = _Changes(Path(folder))
        changes.compare(2, changes.stack[0])  # the machine's first compile also builds the precompiled header
        rows = _many_cells(changes) if only != "stack" else []
        rows += [_stack(changes) for _ in range(stacks if only != "cells" else 0)]
    print_table(["", "measured", "ratio"], ([what, f"{a:.0f} / {b:.0f}", f"{a / b:.2f}"] for what, a, b in rows))


class _Changes:
    def __init__(self, folder: Path) -> None:
        self.folder, self.project = folder, Project(folder)
        self.base = self.project.commit("Add a model", {"block.py": MODEL.format(comment="the base")})
        self.stack = [self.project.commit("Reword", {"block.py": MODEL.format(comment=at)}) for at in range(STACK)]

    def compare(self, cells: int, head: str, *options: str, replay: bool = False) -> Run:
        config = _config(self.folder, cells)
        entry = [str(Path(__file__).with_name("replay.py"))] if replay else ["-m", "drperf.bot.cli"]
        run = self.project.drperf("compare", self.base, head, "--config", config, *options, entry=entry)
        rounds = " ".join(f"{len(taken.samples)}{'c' * taken.cold}" for taken in run.results.rounds[:30])
        click.echo(f"{cells} cells: {run.results.outcome}, {run.seconds:.0f} s; workers by round: {rounds}", err=True)
        return run


def _many_cells(changes: _Changes) -> list[Row]:
    head = changes.stack[0]
    few, many = changes.compare(2, head), changes.compare(20, head)
    first, later = (taken.model_dump(mode="json") for taken in few.results.rounds[:2])
    os.environ["ROUNDS"] = f"{changes.folder}/rounds.json"
    Path(os.environ["ROUNDS"]).write_text(json.dumps({"first": first, "later": later}))
    small, large = (changes.compare(cells, head, replay=True).peak_mb for cells in (20, 200))
    outside = many.seconds - sum(taken.working_s for taken in many.results.rounds)
    return [
        ("Seconds outside the cases' own build, compile and calls, of all, for 20 cells", outside, many.seconds),
        ("The coordinator's peak MB for 20 cells, against 2", many.peak_mb, few.peak_mb),
        ("The same for 200 cells against 20, with recorded rounds", large, small),
    ]


def _stack(changes: _Changes) -> Row:
    stack = changes.stack
    whole = changes.compare(2, stack[-1], "--stack").seconds
    heads = [stack[0], *(_squashed(changes.project, changes.base, *pair) for pair in itertools.pairwise(stack))]
    singly = sum(changes.compare(2, head, "--stack").seconds for head in heads)
    return f"Seconds for a stack of {STACK}, against its PRs one by one", whole, singly


def _config(folder: Path, cells: int) -> str:
    code = {"model": "block.py:model", "inputs": "block.py:inputs", "sizes": {"batch": 8}}
    cases = [{"name": f"block{at}", **code, "args": {"width": 128 + 16 * at}} for at in range(cells // 2)]
    file = folder / Path(CONFIG_PATH).name
    file.write_text(json.dumps({"cases": cases}))
    return str(file)


def _squashed(project: Project, base: str, parent: str, head: str) -> str:
    """The PR on one commit for all that is under it, so that it has both baselines and no other tree."""
    commit = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "commit-tree", "-m", "Reword"]
    under = project.git.run(*commit, "-p", base, f"{parent}^{{tree}}")
    return project.git.run(*commit, "-p", under, f"{head}^{{tree}}")


if __name__ == "__main__":
    main()
