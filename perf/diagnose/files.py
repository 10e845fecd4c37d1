"""Writes what an issue report needs into a folder, as `CASE/MODE/SIDE/` for each cell."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from drperf.perf.diagnose.inspector import Inspector, OutOfTime, WorkerFailed, ask
from drperf.perf.environments.site import Unusable
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.case import Case, CellKey, Mode
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.findings import Finding
from drperf.perf.value import digest

MAX_FILE_BYTES = 256 * 2**20
_WRITTEN = re.compile(r"repro\.py|output_code_\d{1,3}\.py|profile\.json|tracebacks\.txt|output\.log")
_MAX_FILES = 200


class CellSide(NamedTuple):
    case: Case
    mode: Mode
    tree: str


def every_cell(comparison: Comparison) -> list[CellSide]:
    cases = [case for case in comparison.every_case.values() if not case.command]
    return [CellSide(c, mode, tree.tree) for c in cases for mode in c.running_modes for tree in comparison.trees]


def failing_cells(comparison: Comparison, findings: Iterable[Finding]) -> list[CellSide]:
    """Both sides of the findings' cells."""
    wanted = {(CellKey.parse(f.cell).case, f.mode, tree) for f in findings for tree in (f.base_tree, f.head_tree)}
    return [each for each in every_cell(comparison) if (each.case.key, each.mode, each.tree) in wanted]


def write_cell_files(
    out: Path,
    cells: Iterable[CellSide],
    comparison: Comparison,
    runner: RoundRunner,
    deadline: float,
    say: Callable[[str], None],
) -> None:
    """Run each cell once more, with torch's logs on. They would disturb a timed worker."""
    names, sides = folder_names(each.name for each in comparison.every_case.values()), _sides(comparison)
    for case, mode, tree in cells:
        inspector = Inspector(runner, case, tree, deadline, say)
        inspector.say(f"writing the files of {mode} mode")
        with suppress(Unusable, OutOfTime), runner.folder_for(case, tree) as folder:
            with inspector.worker(mode, files_to=str(folder)) as worker:
                with suppress(WorkerFailed):
                    ask(worker, "write_script")
                    worker.prepare()
                    ask(worker, "write_script")
                    ask(worker, "write_profile")
                sample = worker.sample(())
            target = out / names[case.name] / mode / sides[tree]
            _collect(folder, target)
            faults = filter(None, (sample.fault, sample.shapes_fault, sample.accuracy_fault))
            if (lines := [f"{each.worded}\n{each.log or ''}" for each in faults]) and not (
                target / "tracebacks.txt"
            ).exists():
                (target / "tracebacks.txt").write_text("\n".join(lines), "utf-8")


def folder_names(names: Iterable[str]) -> Mapping[str, str]:
    """A folder's name for each case, which every file system takes, and which no other case has."""
    found: dict[str, str] = {}
    for name in dict.fromkeys(names):
        plain = re.sub(r"[^\w.=,\[\]-]+|^\.+", "_", name)[:60]
        is_taken = plain.lower() in (each.lower() for each in found.values()) or plain.endswith(".patch")
        found[name] = f"{plain}-{digest(name)[:6]}" if is_taken else plain
    return found


def _sides(comparison: Comparison) -> dict[str, str]:
    """`base` and `head`, and between them in a stack the PR's number or the commit."""
    trees = comparison.trees
    names = {tree.tree: f"pr-{tree.pr}" if tree.pr else (tree.commit or tree.tree)[:12] for tree in trees}
    return names | {trees[0].tree: "base"} | {trees[-1].tree: "head"}


def _collect(source: Path, target: Path) -> None:
    """Copy the worker's files over an earlier run's. It may have run PR code, so only plain files of known names."""
    target.mkdir(parents=True, exist_ok=True)
    for earlier in (
        *(each for each in target.iterdir() if _WRITTEN.fullmatch(each.name)),
        *target.glob("torch_trace*.log"),
    ):
        earlier.unlink()
    if source.is_symlink():
        return
    files = {each.name: each for each in source.iterdir() if _WRITTEN.fullmatch(each.name)}
    traces = [] if (source / "trace").is_symlink() else sorted(source.glob("trace/*.log"))
    files |= {f"torch_trace{f'_{at}' * bool(at)}.log": each for at, each in enumerate(traces)}
    for name, file in list(files.items())[:_MAX_FILES]:
        with suppress(OSError), os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
            found = os.fstat(opened.fileno())
            if stat.S_ISREG(found.st_mode) and 0 < found.st_size <= MAX_FILE_BYTES:
                with (target / name).open("wb") as copy:
                    shutil.copyfileobj(opened, copy)
