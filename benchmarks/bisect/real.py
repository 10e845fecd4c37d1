"""Runs `drperf bisect` with real compiles: on a commit of 32 hunks, and on 30 changes to torch's own sources."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks import torch_changes
from benchmarks.project import Project, Run

HUNKS, GUILTY_HUNK = 32, 21
TORCH_COMMITS, GUILTY_COMMIT = 30, 18
_CONFIG = """\
metrics: [latency]
modes: [unbacked]
cases:
  - {name: chain, model: "case.py:model", inputs: "case.py:inputs", sizes: {batch: 64}}
"""
_STEP = "def step_{number}(x):\n    return {body}\n\n\n"
_REST = """\
def chain(x):
{calls}
    return x


def model():
    return chain


def inputs(batch):
    return (torch.randn(batch, 1024),)
"""
_GUILTY = "x.sin().exp().tanh().log1p().cos().erf().atan()"
# Files whose code runs in every compile for the CPU, and some whose code does not.
_TORCH_FILES = (
    *("_inductor/codegen/cpp.py", "_inductor/codegen/triton.py", "_inductor/scheduler.py", "_inductor/lowering.py"),
    *("_dynamo/output_graph.py", "_dynamo/guards.py", "_inductor/graph.py", "nn/modules/conv.py", "optim/adam.py"),
)
_RETURN = re.compile(r"(?m)^( +)return (\w+)$")


@dataclass(frozen=True)
class Found:
    """`compiles` counts each tree that was compiled in full, and `recordings` each that was traced for the proof."""

    is_right: bool
    places: str
    compiles: int
    recordings: int
    seconds: float


def among_hunks(alter_the_program: bool) -> Found:
    """One commit edits 32 functions that the model calls. The innocent edits may each alter the program, too."""

    def source(edited: bool) -> str:
        def body(number: int) -> str:
            if edited and number == GUILTY_HUNK:
                return _GUILTY
            return f"x + {number + 1}.{(5 if alter_the_program else '00') if edited else 0}" + " * 1" * edited

        steps = "".join(_STEP.format(number=number, body=body(number)) for number in range(HUNKS))
        calls = "\n".join(f"    x = step_{number}(x)" for number in range(HUNKS))
        return f"import torch\n\n\n{steps}{_REST.format(calls=calls)}"

    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        good = project.commit("Add the model", {"case.py": source(False), ".github/drperf.yml": _CONFIG})
        bad = project.commit("Edit every step", {"case.py": source(True)})
        return _bisect(project, good, bad, "case.py", _line_of(source(True), _GUILTY))


def among_torch_commits() -> Found:
    """Each commit rewrites three lines of torch to no effect. One also stops Inductor from vectorising."""
    plant = torch_changes.PLANTS[0]
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        torch_changes.copy_torch(project.git.path)
        files = {"benchmarks/case.py": torch_changes.CASE, ".github/drperf.yml": torch_changes.CONFIG}
        good = project.commit("Add torch's sources", files)
        for number in range(1, TORCH_COMMITS + 1):
            edits = dict(_harmless_edits(project.git.path, number))
            if number == GUILTY_COMMIT:
                before = edits.get(plant.file) or (project.git.path / plant.file).read_text()
                edits[plant.file] = before.replace(plant.old, plant.new)
                line = _line_of(edits[plant.file], plant.new)
            project.commit(f"Change {number}", edits)
        guilty = project.git.run("rev-parse", f"HEAD~{TORCH_COMMITS - GUILTY_COMMIT}")
        return _bisect(project, good, guilty, plant.file, line)


def _harmless_edits(root: Path, number: int) -> Iterator[tuple[str, str]]:
    for at in range(3):
        name = f"torch/{_TORCH_FILES[(3 * number + at + number // 3) % len(_TORCH_FILES)]}"
        source = (root / name).read_text()
        if found := list(_RETURN.finditer(source)):
            match = found[7 * number % len(found)]
            yield name, f"{source[: match.start()]}{match[1]}return ({match[2]},)[0]{source[match.end() :]}"


def _line_of(source: str, text: str) -> int:
    if source.count(text) != 1:
        raise click.ClickException("This torch is not like 2.13, so the commit cannot be made.")
    return source[: source.index(text)].count("\n") + 1


def _bisect(project: Project, good: str, guilty: str, file: str, line: int) -> Found:
    log = project.git.path.parent / "workers"
    run: Run = project.drperf(
        "bisect",
        good,
        "HEAD",
        "--device=cpu",
        "--no-explain",
        entry=(str(Path(__file__).with_name("counted.py")), str(log)),
    )
    culprits, workers = run.results.culprits, log.read_text().splitlines()
    found = {(each.commit, hunk.file, hunk.line) for each in culprits for hunk in each.hunks}
    places = ", ".join(f"{name}:{number}" for _, name, number in sorted(found)) or "none"
    is_right = found == {(guilty, file, line)} and {each.commit for each in culprits} == {guilty}
    compiles, recordings = ({each for each in workers if each.startswith(kind)} for kind in ("compiles", "records"))
    return Found(is_right, places, len(compiles), len(recordings), run.seconds)
