"""Compiles bytecode ahead of time, so that no worker pays for it and neither side starts warmer."""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from drperf.perf.environments.steps import StepFailed, run_step
from drperf.perf.processes.sandbox import Grants

_SECONDS = 3600


def precompile(program: str, folders: Sequence[Path], in_parallel: bool = False) -> None:
    """Runs compileall on the folders. It replaces a stale file, so it never writes through a hard link.

    `program` must be no layer that a tree has installed into, as it may write to all in the folders.
    """
    if not folders:
        return
    options = ["-qq", "--invalidation-mode=timestamp", f"-j{0 if in_parallel else 1}"]
    with contextlib.suppress(StepFailed):  # a syntax error is for the worker to report, if it imports that file
        command = [program, "-B", "-m", "compileall", *options, *map(str, folders)]
        run_step("Compiling bytecode", command, None, {}, _SECONDS, Grants(write=tuple(folders)))


def own_packages(checkout: Path) -> list[Path]:
    """The packages at a checkout's root or in src/, apart from its tests."""
    found = (file.parent for pattern in ("*/__init__.py", "src/*/__init__.py") for file in checkout.glob(pattern))
    return sorted(each for each in found if each.name not in ("test", "tests") and each.resolve() == each)


def borrow_bytecode(checkout: Path, earlier: Path) -> None:
    """Copies the bytecode of unchanged files from an earlier checkout."""
    for package in own_packages(earlier):
        for compiled in package.rglob("__pycache__/*.pyc"):
            theirs = compiled.parent.with_name(f"{compiled.name.partition('.')[0]}.py")
            ours, copy = (checkout / each.relative_to(earlier) for each in (theirs, compiled))
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                if (ours.resolve(), copy.resolve()) == (ours, copy) and filecmp.cmp(theirs, ours, shallow=False):
                    written = theirs.stat().st_mtime_ns
                    os.utime(ours, ns=(written, written))
                    copy.parent.mkdir(exist_ok=True)
                    shutil.copyfile(compiled, copy)
