"""Asks the proof about planted changes, each a pair of commits in one repository."""

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.project import Project
from benchmarks.same_program.plant import Plant
from drperf.bot.model.config import Config
from drperf.perf.config import CONFIG_PATH, Selection, parse_config, select_cases
from drperf.perf.measure.setup import round_runner_for
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.job import Job
from drperf.perf.model.sameness import Sameness
from drperf.perf.sameness.prover import Prover


def proofs_of(plants: Sequence[Plant], folder: Path, modes: tuple[Mode, ...]) -> Iterator[list[Sameness]]:
    """Yield each plant's answers, one for each mode. Nothing is timed, and one runner serves all."""
    project = Project(folder)
    changes = [_commit(project, plant, modes) for plant in plants]
    trees = tuple(tree for _, *both in changes for tree in both)
    whole = Job(comparison=Comparison(trees=trees, cases=(), runner="local-cpu"), device="cpu")
    with round_runner_for(whole, project.git, lambda _: None) as runner:
        for case, base, head in changes:
            pair = Pair(base=base.tree, head=head.tree, merge_base=base.tree)
            comparison = Comparison(trees=(base, head), pairs=(pair,), cases=(case,), runner="local-cpu")
            yield list(Prover(Job(comparison=comparison), project.git, runner.take).prove(case)[-1].proofs)


def _commit(project: Project, plant: Plant, modes: tuple[Mode, ...]) -> tuple[Case, Tree, Tree]:
    for entry in project.git.path.iterdir():
        if entry.name != ".git":
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    case = {"name": plant.name, "model": "case.py:model", "inputs": "case.py:inputs", "sizes": {"batch": 8}}
    config = json.dumps({"cases": [{**case, **plant.case}], **plant.top})
    trees = []
    for files in ({**plant.base, CONFIG_PATH: config}, plant.head):
        project.write({path: text for path, text in files.items() if text is not None})
        for path in (path for path, text in files.items() if text is None):
            (project.git.path / path).unlink()
        if plant.build:
            plant.build(project.git.path)
        commit = project.commit(plant.name, {})
        trees.append(Tree(tree=project.git.tree(commit), commit=commit))
    (selected,) = select_cases(parse_config(config.encode(), CONFIG_PATH, Config), Selection(modes=modes), "cpu")
    return selected, *trees  # type: ignore[return-value]
