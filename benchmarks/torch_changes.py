"""python -m benchmarks.torch_changes: `drperf compare` on commits to torch itself, with the overlay."""

import importlib.util
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.project import Project, print_table
from drperf.perf.model.case import Mode

CASE = """\
import torch


def model():
    return lambda x: torch.tanh(x.sin() * 2 + x.cos()).sigmoid()


def inputs(batch):
    return (torch.randn(batch, 4096),)
"""
CONFIG = """\
environment: {strategy: overlay}
metrics: [latency, call_overhead]
cases:
  - {name: pointwise, model: "benchmarks/case.py:model", inputs: "benchmarks/case.py:inputs", sizes: {batch: 8}}
"""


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
        "or torch.fx.experimental.symbolic_shapes.free_unbacked_symbols(list(self.call_ranges)):",
        frozenset({"unbacked"}),
    ),
    Plant(
        "Dynamo: more work before every call",
        "torch/_dynamo/eval_frame.py",
        "cleanups = [enter() for enter in self.enter_exit_hooks]\n                prior_skip_guard_eval_unsafe",
        "cleanups = [enter() for enter in self.enter_exit_hooks]\n                sum(range(6_000))\n"
        "                prior_skip_guard_eval_unsafe",
        frozenset({"backed", "unbacked"}),
    ),
    Plant(
        "Inductor: an edit to Triton code generation, which a CPU never runs",
        "torch/_inductor/codegen/triton.py",
        "if old_shape_str == new_shape_str:\n        return value",
        "if new_shape_str == old_shape_str:\n        return value",
        frozenset(),
    ),
    Plant(
        "Inductor: a rewritten line that generates the same C++",
        "torch/_inductor/codegen/cpp_utils.py",
        'return f"static_cast<{INDEX_TYPE}>({cexpr(index)})"',
        'return "static_cast<{}>({})".format(INDEX_TYPE, cexpr(index))',
        frozenset(),
    ),
)


@click.command()
def main() -> None:
    """Fails unless each commit is blocked for exactly the modes that it slows, and a harmless one is not timed."""
    rows: list[list[str]] = []
    wrong = []
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        copy_torch(project.git.path)
        project.commit("Add torch's sources", {"benchmarks/case.py": CASE, ".github/drperf.yml": CONFIG})
        for plant in PLANTS:
            _commit(project, plant)
            run = project.drperf("compare", "main", "HEAD", "--device=cpu")
            findings = run.results.findings
            timed = [each for each in findings if each.metric in ("latency", "call_overhead")]
            shown = timed or [each for each in findings if each.metric == "status"]
            rows += ([plant.title, str(f.mode), f.metric, f.verdict, f.reason, f"{run.seconds:.0f}"] for f in shown)
            found = {each.mode for each in timed if each.verdict == "real" and each.blocks}
            blamed = {each.mode for each in findings if each.blocks and each.mode}
            if not found == blamed == plant.slows:
                wrong.append(f"{plant.title}: it slows {sorted(plant.slows)}, and {sorted(blamed)} were blamed.")
            if not plant.slows and any(taken.is_timed for taken in run.results.rounds):
                wrong.append(f"{plant.title}: it was timed, as {' '.join(f.why_timed or '' for f in findings)}")
    print_table(["commit", "mode", "metric", "verdict", "change", "seconds to compare"], rows)
    if wrong:
        raise click.ClickException("\n".join(wrong))


def copy_torch(folder: Path) -> None:
    """The installed torch's Python sources."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise click.ClickException("This needs torch. Install it with `pip install torch`.")
    packages = Path(spec.origin).parents[1]
    for source in packages.glob("torch/**/*.py"):
        copy = folder / source.relative_to(packages)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)


def _commit(project: Project, plant: Plant) -> None:
    project.git.run("checkout", "--quiet", "--detach", "main")
    source = (project.git.path / plant.file).read_text()
    if source.count(plant.old) != 1:
        raise click.ClickException(f"This torch's {plant.file} is not like 2.13's, so the commit cannot be made.")
    project.commit(plant.title, {plant.file: source.replace(plant.old, plant.new)})


if __name__ == "__main__":
    main()
