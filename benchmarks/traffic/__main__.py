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

from benchmarks.project import Project, Run, print_table
from benchmarks.traffic import with_history
from drperf.perf.judge.history import history_of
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
    """A default comparison of a harmless change, against one whose warm start is too lax to ask for a round.

    Their rounds then serve as trunk's history, with which one round clears the latency.
    """
    case = {"name": "encoder", "model": "models.py:encoder", "inputs": "models.py:floats"}
    config = yaml.safe_dump({"cases": [case | {"sizes": {"batch": 8, "seq": 128}}]})
    kinds = {"judged": (), "not judged": ("-c", "thresholds.warm_start=100000%")}
    compare = ("compare", "--always-time", "--device=cpu")
    taken: dict[str, list[Run]] = {kind: [] for kind in kinds}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.commit("Add a model", {"models.py": _MODELS.read_text(), ".github/drperf.yml": config})
        project.write({"models.py": f"{_MODELS.read_text()}# A comment\n"})
        for kind in (kind for run in range(runs) for kind in sorted(kinds, reverse=bool(run % 2))):
            taken[kind].append(project.drperf(*compare, *kinds[kind]))
        entry = _with_history(Path(folder, "history.json"), [run for own in taken.values() for run in own])
        taken["judged, with history"] = [project.drperf(*compare, entry=entry) for _ in range(runs)]
    print_table(
        ["warm start", "mean seconds", "rounds in all", "of them only for the warm start", "their mean seconds"],
        (_cost_row(kind, own) for kind, own in taken.items()),
    )


def _with_history(file: Path, runs: list[Run]) -> tuple[str, ...]:
    """How to start `drperf` with the rounds of `runs` as trunk's history."""
    comparison = runs[0].results.comparison
    rounds = [taken for run in runs for taken in run.results.rounds]
    file.write_bytes(with_history.HISTORIES.dump_json(history_of(comparison.cases, comparison.runner, rounds)))
    return with_history.__file__, str(file)


def _cost_row(kind: str, runs: list[Run]) -> list[str]:
    rounds = [taken for run in runs for taken in run.results.rounds]
    extra = [taken.seconds for taken in rounds if not (taken.is_timed or taken.cold)]
    seconds = fmean(run.seconds for run in runs)
    return [kind, f"{seconds:.1f}", str(len(rounds)), str(len(extra)), f"{sum(extra) / len(runs):.1f}"]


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
