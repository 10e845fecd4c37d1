"""python -m benchmarks.torch_changes: `drperf compare` on commits to torch itself, with the overlay."""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import click

from perf.case import Mode
from perf.git import Git
from perf.results import Results

CASE = """\
import torch


def model():
    return lambda x: torch.tanh(x.sin() * 2 + x.cos()).sigmoid()


def inputs(batch):
    return (torch.randn(batch, 4096),)
"""
CONFIG = """\
environment: {strategy: overlay}
metrics: [latency]
cases:
  - {name: pointwise, model: "benchmarks/case.py:model", inputs: "benchmarks/case.py:inputs", sizes: {batch: 8}}
"""
IDENTITY = {f"GIT_{role}_{field}": "drperf" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}


@dataclass(frozen=True)
class Plant:
    """A commit that replaces the one `old` in `file`, and the modes that it slows."""

    title: str
    file: str
    old: str
    new: str
    slows: frozenset[Mode]


PLANTS = (
    Plant(
        "Inductor: no vector code for loops of unbacked length",
        "torch/_inductor/codegen/cpp.py",
        "if not self.picked_vec_isa or not self.itervars:",
        "if not self.picked_vec_isa or not self.itervars "
        "or torch.fx.experimental.symbolic_shapes.free_unbacked_symbols(list(self.ranges)):",
        frozenset({"unbacked"}),
    ),
    Plant(
        "Dynamo: more work before every call",
        "torch/_dynamo/eval_frame.py",
        "cleanups = [enter() for enter in self.enter_exit_hooks]\n                prior_skip_guard_eval_unsafe",
        "cleanups = [enter() for enter in self.enter_exit_hooks]\n                sum(range(20_000))\n"
        "                prior_skip_guard_eval_unsafe",
        frozenset({"backed", "unbacked"}),
    ),
)


@click.command()
def main() -> None:
    """Fails unless each commit is blocked for exactly the modes that it slows."""
    rows, wrong = [], []
    with tempfile.TemporaryDirectory() as folder:
        git = _repository(Path(folder, "pytorch"))
        for plant in PLANTS:
            _commit(git, plant)
            started = time.monotonic()
            results = _compare(git)
            seconds = time.monotonic() - started
            timed = [finding for finding in results.findings if finding.metric == "latency"]
            for each in timed:
                cells = (plant.title, each.mode, each.verdict, each.reason, f"{seconds:.0f}")
                rows.append(f"| {' | '.join(map(str, cells))} |")
            found = {each.mode for each in timed if each.verdict == "real" and each.blocks}
            blamed = {each.mode for each in results.findings if each.blocks and each.mode}
            if not found == blamed == plant.slows or len(timed) != 2:
                wrong.append(f"{plant.title}: it slows {sorted(plant.slows)}, and {sorted(blamed)} were blamed.")
    click.echo("| commit | mode | verdict | latency | seconds to compare |\n|---|---|---|---|---|\n" + "\n".join(rows))
    if wrong:
        raise click.ClickException("\n".join(wrong))


def _repository(folder: Path) -> Git:
    """The installed torch's Python sources and one case, on `main`."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise click.ClickException("This needs torch. Install it with `pip install torch`.")
    packages = Path(spec.origin).parents[1]
    for source in packages.glob("torch/**/*.py"):
        copy = folder / source.relative_to(packages)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    for path, text in {"benchmarks/case.py": CASE, ".github/drperf.yml": CONFIG}.items():
        (folder / path).parent.mkdir()
        (folder / path).write_text(text)
    git = Git(folder, IDENTITY)
    git.run("init", "--quiet", "--initial-branch=main")
    git.run("add", "--all", "--force")
    git.run("commit", "--quiet", "--no-gpg-sign", "--message=Add torch's sources")
    return git


def _commit(git: Git, plant: Plant) -> None:
    git.run("checkout", "--quiet", "--detach", "main")
    source = (git.path / plant.file).read_text(encoding="utf-8")
    if source.count(plant.old) != 1:
        raise click.ClickException(f"This torch's {plant.file} is not like 2.13's, so the commit cannot be made.")
    (git.path / plant.file).write_text(source.replace(plant.old, plant.new), encoding="utf-8")
    git.run("commit", "--quiet", "--no-gpg-sign", "--all", f"--message={plant.title}")


def _compare(git: Git) -> Results:
    out = git.path.parent / "results.json"
    out.unlink(missing_ok=True)
    command = [sys.executable, "-P", "-m", "bot.cli", "compare", "main", "HEAD", "--device=cpu", f"--json={out}"]
    status = subprocess.run(command, cwd=git.path, stdout=sys.stderr, check=False).returncode
    if not out.exists():
        raise click.ClickException(f"drperf compare ended with status {status} and no results.")
    return Results.read(out)


if __name__ == "__main__":
    main()
