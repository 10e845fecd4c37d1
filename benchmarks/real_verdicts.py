"""python -m benchmarks.real_verdicts: `drperf compare` for real, on identical code and on a planted slowdown."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import click

from benchmarks.project import Project, print_table
from drperf.perf.model.findings import Finding
from drperf.perf.model.results import Results

MODEL = """\
import torch

STEPS = {steps}  # {comment}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(256, 256)

    def forward(self, x):
        for _ in range(STEPS):
            x = torch.relu(self.layer(x))
        return x


def inputs(batch):
    return (torch.randn(batch, 16, 256),)
"""
CONFIG = """\
modes: [{modes}]
cases:
  - {{name: mlp, model: "mlp.py:Model", inputs: "mlp.py:inputs", sizes: {{batch: 8}}}}
"""
# Bursts of arithmetic and of copying memory, with short rests, so that the load keeps changing.
LOAD = """\
import random, time
block = bytearray(64 << 20)
while True:
    until = time.monotonic() + random.uniform(0.05, 2)
    work = random.choice([lambda: sum(range(100_000)), lambda: bytes(block)])
    while time.monotonic() < until:
        work()
    time.sleep(random.uniform(0, 0.2))
"""
CHANGES = {"identical": 10, "10% slower": 11}


@click.command()
@click.option("--runs", default=10, help="Comparisons of each change, on a quiet machine and again under load.")
@click.option("--modes", default="unbacked")
def main(runs: int, modes: str) -> None:
    """Run nothing else meanwhile: this makes its own load."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        base = MODEL.format(steps=CHANGES["identical"], comment="the base")
        project.commit("Add a model", {".github/drperf.yml": CONFIG.format(modes=modes), "mlp.py": base})
        for machine in ("quiet", "loaded"):
            seen: dict[str, list[tuple[Results, float]]] = {change: [] for change in CHANGES}
            with _load() if machine == "loaded" else contextlib.nullcontext():
                for run in range(runs):
                    for change, steps in CHANGES.items():
                        project.write({"mlp.py": MODEL.format(steps=steps, comment=f"run {run}")})
                        compared = project.drperf("compare", "--always-time")
                        results, seconds = compared.results, compared.seconds
                        seen[change].append((results, seconds))
                        said = "; ".join(f"{f.verdict}, {f.reason}" for f in _latencies(results))
                        click.echo(f"{machine}, {change}: {results.outcome} ({said}), {seconds:.0f} s", err=True)
            rows += [_row(change, machine, found) for change, found in seen.items()]
    head = ["change", "machine", "blocked", "latency real", "measured change", "median rounds", "median seconds"]
    print_table(head, rows)


@contextlib.contextmanager
def _load() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", LOAD]) as process:
        try:
            yield
        finally:
            process.kill()


def _latencies(results: Results) -> list[Finding]:
    return [finding for finding in results.findings if finding.metric == "latency"]


def _row(change: str, machine: str, found: list[tuple[Results, float]]) -> list[str]:
    changes = [f.change for results, _ in found for f in _latencies(results) if f.change is not None]
    cells = [
        f"{sum(results.outcome != 'pass' for results, _ in found)} of {len(found)}",
        f"{sum(any(f.verdict == 'real' for f in _latencies(results)) for results, _ in found)} of {len(found)}",
        f"{min(changes):+.1%} to {max(changes):+.1%}" if changes else "none",
        f"{median(len(results.rounds) for results, _ in found):g}",
        f"{median(seconds for _, seconds in found):.0f}",
    ]
    return [change, machine, *cells]


if __name__ == "__main__":
    main()
