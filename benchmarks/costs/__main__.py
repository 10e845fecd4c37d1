"""python -m benchmarks.costs. Run nothing else meanwhile."""

import json
import os
import tempfile
from pathlib import Path

import click

from benchmarks.project import Project, Run, print_table
from perf.config import CONFIG_PATH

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


@click.command()
def main() -> None:
    """Compare harmless changes to a transformer's feed-forward block, at default settings and with empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        base = project.commit("Add a model", {"block.py": MODEL.format(comment="the base")})
        stack = [project.commit("Reword", {"block.py": MODEL.format(comment=number)}) for number in range(STACK)]

        def compare(cells: int, head: str, *options: str, replay: bool = False) -> Run:
            config = _config(Path(folder), cells)
            entry = [str(Path(__file__).with_name("replay.py"))] if replay else ["-m", "bot.cli"]
            run = project.drperf("compare", base, head, "--config", config, *options, entry=entry)
            rounds = len(run.results.rounds)
            click.echo(f"{cells} cells: {run.results.outcome}, {rounds} rounds, {run.seconds:.0f} s", err=True)
            return run

        compare(2, stack[0])  # the machine's first compile also builds the precompiled header
        few, many = compare(2, stack[0]), compare(20, stack[0])
        whole = compare(2, stack[-1], "--stack").seconds
        singly = few.seconds + sum(
            compare(2, _squashed(project, base, stack[at - 1], stack[at]), "--stack").seconds for at in range(1, STACK)
        )
        first, later = (taken.model_dump(mode="json") for taken in few.results.rounds[:2])
        os.environ["ROUNDS"] = f"{folder}/rounds.json"
        Path(os.environ["ROUNDS"]).write_text(json.dumps({"first": first, "later": later}))
        small, large = (compare(cells, stack[0], replay=True).peak_mb for cells in (20, 200))
    outside = many.seconds - sum(taken.working_s for taken in many.results.rounds)
    rows = [
        ("Seconds outside the cases' own build, compile and calls, of all, for 20 cells", outside, many.seconds),
        (f"Seconds for a stack of {STACK}, against its PRs one by one", whole, singly),
        ("The coordinator's peak MB for 20 cells, against 2", many.peak_mb, few.peak_mb),
        ("The same for 200 cells against 20, with recorded rounds", large, small),
    ]
    print_table(["", "measured", "ratio"], ([what, f"{a:.0f} / {b:.0f}", f"{a / b:.2f}"] for what, a, b in rows))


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
