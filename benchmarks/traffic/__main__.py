"""python -m benchmarks.traffic counts | warm-start: prints the tables of docs/performance.md."""

import json
import subprocess
import sys
import tempfile
from itertools import tee
from pathlib import Path
from statistics import fmean

import click
import yaml

from benchmarks.project import Project, print_table
from drperf.perf.measure.requests import requests_of

MODES = ("backed", "unbacked", "auto", "size_oblivious")
_OF_FLOATS = ("mlp", "encoder", "attention", "convolution", "branch", "padding", "python_loop", "graph_break")
INPUTS = dict.fromkeys(_OF_FLOATS, "floats") | dict.fromkeys(("embedding", "bert"), "tokens")
TRAFFIC = {"batch": {"min": 1, "max": 16}, "seq": {"min": 16, "max": 400}}
_MODELS = Path(__file__).with_name("models.py")


@click.group()
def main() -> None:
    """Whether recompiles are counted rightly, and what judging the warm start costs."""


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(INPUTS)))
def counts(names: tuple[str, ...]) -> None:
    """The requests that compile in `drperf run` and in a plain loop, in each mode."""
    shown, rows = tee(map(_counted, names or INPUTS))
    print_table(["model", *MODES], shown)
    if any("against" in field for row in rows for field in row):
        raise click.ClickException("Some counts differ.")


@main.command("warm-start")
@click.option("--runs", default=4, type=click.IntRange(1), help="Of each kind, in turns.")
def warm_start(runs: int) -> None:
    """A default comparison of a harmless change, against one whose warm start is too lax to ask for a round."""
    case = {"name": "encoder", "model": "models.py:encoder", "inputs": "models.py:floats"}
    config = yaml.safe_dump({"cases": [case | {"sizes": {"batch": 8, "seq": 128}}]})
    kinds = {"judged": (), "not judged": ("-c", "thresholds.warm_start=100000%")}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.commit("Add a model", {"models.py": _MODELS.read_text(), ".github/drperf.yml": config})
        project.write({"models.py": f"{_MODELS.read_text()}# A comment\n"})
        order = [kind for run in range(runs) for kind in sorted(kinds, reverse=bool(run % 2))]
        taken = [(kind, project.drperf("compare", "--always-time", "--device=cpu", *kinds[kind])) for kind in order]
    seconds = {kind: fmean(run.seconds for own, run in taken if own == kind) for kind in kinds}
    rows = []
    for kind in kinds:
        rounds = [each for own, run in taken if own == kind for each in run.results.rounds]
        extra = sum(not (each.is_timed or each.cold) for each in rounds)
        figures = f"{seconds[kind]:.1f}", f"{seconds[kind] / seconds['not judged']:.3f}", str(len(rounds)), str(extra)
        rows.append([kind, *figures])
    print_table(["warm start", "mean seconds", "ratio", "rounds in all", "of them only for the warm start"], rows)


def _counted(name: str) -> list[str]:
    case = {"name": name, "model": f"models.py:{name}", "inputs": f"models.py:{INPUTS[name]}", "traffic": TRAFFIC}
    keys = {"backend": "aot_eager", "modes": list(MODES), "metrics": ["compile_time"], "requests": 100}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.write(
            {"models.py": _MODELS.read_text(), ".github/drperf.yml": yaml.safe_dump({**keys, "cases": [case]})}
        )
        results = project.drperf("run", "--rounds=1", "--device=cpu").results
    requests, row = json.dumps(requests_of(results.comparison.cases[0], Path())), [name]
    for cell in results.cells:
        command = [sys.executable, "-m", "benchmarks.traffic.plain_loop", name, INPUTS[name], cell.mode]
        loop = subprocess.run(command, input=requests, capture_output=True, text=True, check=False)
        theirs = json.loads(loop.stdout) if loop.returncode == 0 else None
        ours = [stall.request for stall in cell.traffic.stalls] if cell.traffic else None
        shown = (
            "fails in both" if ours is None else f"{len(ours)}{' (limit)' * bool(cell.traffic and cell.traffic.limit)}"
        )
        row.append(shown if ours == theirs else f"{ours} against {theirs}")
    return row


if __name__ == "__main__":
    main()
