"""Replays a model library's history: each commit is compared with its parent, as its PR would have been."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.project import Project, Run
from drperf.perf.git import Git

# timm's own smallest members of five families. They use the same classes as the full-sized ones.
MODELS = ("test_vit", "test_resnet", "test_efficientnet", "test_convnext", "test_nfnet")
CASE = """\
import torch

# With these declared, PyPI's torchvision imports beside a CPU build of torch. timm calls neither.
operators = torch.library.Library("torchvision", "FRAGMENT")
for name in ("nms", "qnms"):
    operators.define(f"{name}(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")

import timm


def model(name):
    return timm.create_model(name)


def inputs(batch):
    return (torch.randn(batch, 3, 160, 160),)
"""


class History:
    """A copy of a repository's last commits, with a case file added to each."""

    def __init__(self, source: Path, folder: Path, count: int, modes: Sequence[str]) -> None:
        self._project, theirs = Project(folder), Git(source)
        code = {"model": "drperf_case.py:model", "inputs": "drperf_case.py:inputs", "sizes": {"batch": 2}}
        cases = [{"name": name, "args": {"name": name}, **code} for name in MODELS]
        self._config = folder / "drperf.yml"
        self._config.write_text(json.dumps({"modes": modes, "cases": cases}))
        self.commits = []
        for commit in reversed(theirs.run("rev-list", "--first-parent", f"-{count + 1}", "HEAD").split()):
            for entry in self._project.git.path.iterdir():
                if entry.name != ".git":
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            theirs.export(commit, self._project.git.path)
            self.commits.append(self._project.commit(commit, {"drperf_case.py": CASE}))

    def compare(self, number: int, *options: str) -> Run:
        """Judge the commit with this number, from 1."""
        pair = self.commits[number - 1 : number + 1]
        run = self._project.drperf("compare", *pair, "--config", str(self._config), "--no-explain", *options)
        why = {finding.why_timed for finding in run.results.findings if finding.why_timed}
        touched = {proof.touched for taken in run.results.rounds for proof in taken.proofs if proof.touched}
        click.echo(
            f"{number}: {run.results.outcome}, {run.device_s:.0f} s of {run.seconds:.0f}; {touched or ''} {why or ''}",
            err=True,
        )
        return run
