"""A repository with a transformer's feed-forward block, at as many widths as a benchmark wants cases."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.project import Project, Run

MODEL = """\
import torch

# {comment}


def model(width):
    return torch.nn.Sequential(
        torch.nn.LayerNorm(width, eps={eps}),
        torch.nn.Linear(width, 4 * width),
        torch.nn.GELU(),
        torch.nn.Linear(4 * width, width),
    )


def inputs(batch, width):
    return (torch.randn(batch, 32, width),)
"""


class Blocks:
    """`base` is the first commit. Making this runs one comparison, as a machine's first also builds a C++ header."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.project = folder, Project(folder)
        self.base = self.edit("the base")
        self.compare(2, self.base, self.edit("a warm-up"), "--always-time")
        self.project.git.run("reset", "--hard", self.base)

    def edit(self, comment: str, eps: float = 1e-5) -> str:
        """Commit the model with this comment. Another `eps` gives another program of the same speed."""
        return self.project.commit(comment, {"block.py": MODEL.format(comment=comment, eps=eps)})

    def compare(self, cells: int, *arguments: str, entry: Sequence[str] = ("-m", "drperf.bot.cli")) -> Run:
        code = {"model": "block.py:model", "inputs": "block.py:inputs", "sizes": {"batch": 8}}
        cases = [{"name": f"block{at}", **code, "args": {"width": 128 + 16 * at}} for at in range(cells // 2)]
        config = self.folder / "drperf.yml"
        config.write_text(json.dumps({"cases": cases}))
        run = self.project.drperf("compare", *arguments, "--config", str(config), entry=entry)
        rounds = " ".join(f"{len(taken.samples)}{'c' * taken.cold}" for taken in run.results.rounds[:30])
        click.echo(f"{cells} cells: {run.results.outcome}, {run.seconds:.1f} s; workers by round: {rounds}", err=True)
        return run
