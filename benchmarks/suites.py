"""python -m benchmarks.suites FOLDER: runs every case of the suites once, backed and unbacked, at its CPU size.

Each case's results are kept in FOLDER, and a case that is there is not run again, so an interrupted run resumes.
"""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from benchmarks.project import Project, print_table
from drperf.perf.config import Policy, Selection, select_cases
from drperf.perf.formats.read import read_results
from drperf.perf.model.case import Case, names_case
from drperf.perf.model.findings import Cell
from drperf.perf.suites.catalog import SUITES

# One round compiles, proves the mode and checks the outputs. Judging only compile time leaves out the memory reading.
LEAST_WORK = ("--device", "cpu", "--rounds", "1", "-c", "metrics=compile_time")
MODES = ("backed", "unbacked")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--suite", "suites", multiple=True, type=click.Choice(list(SUITES)), help="[default: all]")
@click.option("--only", multiple=True, help="Run only these cases, in this order.")
@click.option("--torchbench", type=click.Path(exists=True, path_type=Path), help="A checkout, for that suite to run.")
@click.option("--minutes", type=float, default=float("inf"), help="Start no case after this. 0 only prints.")
def main(folder: Path, suites: Sequence[str], only: Sequence[str], torchbench: Path | None, minutes: float) -> None:
    """Prints what each mode really was, and which cases have not run. To run a case again, delete its file."""
    deadline = time.monotonic() + 60 * minutes
    folder.mkdir(parents=True, exist_ok=True)
    cases = [case for suite in suites or SUITES for case in select_cases(Policy(), Selection(suites=(suite,)), "cpu")]
    for case in [case for name in only or ["*"] for case in cases if names_case(name, case.name)]:
        can_run = torchbench or case.suite != "torchbench"
        if can_run and not file_of(folder, case).exists() and time.monotonic() < deadline:
            _run(case, file_of(folder, case), torchbench)
    print_table(["Suite", "Case", *map(str.capitalize, MODES)], _rows(folder, cases))
    for suite in suites or SUITES:
        if left := [case.name for case in cases if case.suite == suite and not file_of(folder, case).exists()]:
            click.echo(f"Not run in {suite}: {', '.join(left)}")


def file_of(folder: Path, case: Case) -> Path:
    """Where a case's results are kept. The name has its key, so those of other sizes are not taken for today's."""
    return folder / f"{case.suite}-{case.name}-{case.key[:8]}.json"


def _run(case: Case, file: Path, torchbench: Path | None) -> None:
    options = ["--suite", str(case.suite), "--only", case.name, "--modes", ",".join(MODES), *LEAST_WORK]
    if torchbench and case.suite == "torchbench":
        options += ["-c", f"args.checkout={torchbench.resolve()}"]
    with tempfile.TemporaryDirectory() as scratch:
        run = Project(Path(scratch)).drperf("run", *options)
    run.results.write(partial := file.with_suffix(".partial"))
    partial.rename(file)
    verdicts = "; ".join(f"{cell.mode} {_verdict(cell)}" for cell in run.results.cells)
    click.echo(f"{case.name}, in {run.seconds:.0f} s: {verdicts}", err=True)


def _rows(folder: Path, cases: Sequence[Case]) -> Iterator[list[str]]:
    for case in cases:
        if file_of(folder, case).exists():
            verdicts = {str(cell.mode): _verdict(cell) for cell in read_results(file_of(folder, case)).cells}
            yield [str(case.suite), case.name, *(verdicts.get(mode, verdicts.get("static", "–")) for mode in MODES)]


def _verdict(cell: Cell) -> str:
    """What the mode really was, whether the outputs matched eager's, and the cause of any fault."""
    outputs = {True: "correct", False: "wrong", None: "unchecked"}[cell.accurate]
    verdict = f"{cell.shapes or 'static'}, {outputs}" if cell.status == "ok" else cell.status
    if cell.fault is None:
        return verdict
    return f"{verdict}: {cell.fault.worded[:200]}" + (f" at {cell.fault.place}" if cell.fault.place else "")


if __name__ == "__main__":
    main()
