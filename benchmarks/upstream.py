"""python -m benchmarks.upstream PATH: the gap of one model, by PyTorch's own harness and by `drperf run`, in turns."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median, stdev

import click

from benchmarks.project import Project, Run, print_table

THEIRS, OURS = "PyTorch's harness", "Dr. Perf, as many rounds as fit in that time"


@click.command()
@click.argument("harness", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", default="DistilBertForMaskedLM", help="One that has the same CPU sizes in both.")
@click.option("--runs", default=16)
def main(harness: Path, model: str, runs: int) -> None:
    """HARNESS is userbenchmark/dynamo/dynamobench of pytorch/benchmark. Run nothing else meanwhile."""
    seen: dict[str, list[tuple[float, float]]] = {THEIRS: [], OURS: []}
    with tempfile.TemporaryDirectory() as folder:
        copy, project = _offline_copy(harness, Path(folder)), Project(Path(folder))

        def ours(*options: str) -> Run:
            chosen = ["--suite", "huggingface", "--only", model, "--batch-size", "2", "--device", "cpu"]
            return project.drperf("run", *chosen, "--compare-backed-unbacked", "--warm", *options)

        _theirs(copy, model)  # these two warm the caches
        further_s = ours("--rounds", "2").results.rounds[-1].seconds
        first_s = ours("--rounds", "1").seconds
        for _ in range(runs):
            gap, seconds = _theirs(copy, model)
            run = ours("--rounds", str(1 + max(0, int((seconds - first_s) / further_s))))
            seen[THEIRS].append((gap, seconds))
            seen[OURS].append((run.results.gaps[0].change, run.seconds))
            click.echo(
                "; ".join(f"{name}: {got[-1][0]:+.2%} in {got[-1][1]:.0f} s" for name, got in seen.items()), err=True
            )
    spread = {name: stdev(gap for gap, _ in got) for name, got in seen.items()}
    wall = {name: median(seconds for _, seconds in got) for name, got in seen.items()}
    rows = (
        [
            *(name, f"{fmean(gap for gap, _ in got):+.2%}", f"{spread[name]:.2%}", f"{wall[name]:.1f}"),
            *(f"{spread[THEIRS] / spread[name]:.1f}", f"{wall[THEIRS] / wall[name]:.1f}"),
        ]
        for name, got in seen.items()
    )
    print_table(["", "mean gap", "SD", "median seconds", "times steadier", "times faster"], rows)


def _offline_copy(harness: Path, folder: Path) -> Path:
    """Without the models that need a hub, and without installing anything. What it measures is untouched."""
    copy = Path(shutil.copytree(harness, folder / "harness"))
    if not (copy / "huggingface.py").exists():
        raise click.ClickException(f"{harness} has no huggingface.py.")
    source = (copy / "huggingface.py").read_text()
    source = re.sub(r"^EXTRA_MODELS = \{.*?^\}", "EXTRA_MODELS = {}", source, flags=re.S | re.M)
    (copy / "huggingface.py").write_text(re.sub(r"^    pip_install\(.*", "    raise", source, flags=re.M))
    (copy / "huggingface_llm_models.py").write_text("HF_LLM_MODELS = {}\n")
    return copy


def _theirs(copy: Path, model: str) -> tuple[float, float]:
    """Its gap, as unbacked latency over backed less one, and its seconds."""
    flags = ["--backend", "inductor", "--performance", "--inference", "--compare-backed-unbacked", "-d", "cpu"]
    command = [sys.executable, "huggingface.py", *flags, "--only", model, "--batch-size", "2"]
    environment = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(copy / "cache"), "HF_HUB_OFFLINE": "1"}
    started = time.monotonic()
    done = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - started
    if not (found := re.search(r"=> diff: .*\(([\d.]+) ms vs ([\d.]+) ms\)", done.stdout)):
        raise click.ClickException(f"PyTorch's harness gave no gap:\n{done.stdout}{done.stderr}")
    return float(found[2]) / float(found[1]) - 1, seconds


if __name__ == "__main__":
    main()
