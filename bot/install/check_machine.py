"""Checks what is set up on this machine. It changes nothing."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from drperf.bot.install.checkup import CheckResult, failed, ok, warning
from drperf.bot.runners.isolation import HOW_TO_ISOLATE, why_not_isolated
from drperf.bot.settings import sqlite_in
from drperf.bot.store import Database
from drperf.perf.environments.interpreters import interpreter
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.measure.device import find_device
from drperf.perf.merges import merged_tree
from drperf.perf.model.case import Device
from drperf.perf.model.comparison import Merge

_PROGRAM = "#include <Python.h>\n#include <concepts>\nstd::integral auto answer() { return 42; }\n"
_INCLUDE = "import sysconfig; print(sysconfig.get_path('include'))"


def check_database(url: str | None, data: Path) -> CheckResult:
    try:
        database = Database(url or sqlite_in(data))
    except InputError as error:
        return failed("database", str(error), "Correct DRPERF_DATABASE_URL, or unset it to use SQLite.")
    engine = database.engine
    if engine.dialect.name == "sqlite":
        file = Path(str(engine.url.database)).absolute()
        nearest = next(folder for folder in file.parents if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)) or (file.exists() and not os.access(file, os.W_OK)):
            return failed("database", f"{file} cannot be written", "Give --data a folder that this user owns.")
        if not file.exists():
            return ok("database", f"{file} will be made when the server starts")
    try:
        may_create = database.may_create_tables()
    except InputError as error:
        return failed("database", str(error), "Start the database or restore its file, and check DRPERF_DATABASE_URL.")
    finally:
        database.close()
    if not may_create:
        return failed("database", f"{engine.url}: the user may not create tables", "Make it the database's owner.")
    return ok("database", f"{engine.url} answers")


def check_git() -> CheckResult:
    """Check that git can merge without a checkout, as judging a PR on trunk's tip needs."""
    fix = "Install git 2.38 or newer."
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(Path(scratch))
        try:
            git.run("init", "--bare")
            empty = git.run("mktree")
            merged = merged_tree(git, Merge(base=empty, onto=empty, head=empty))
        except InputError as error:
            return failed("git", str(error), fix)
    if merged is None:
        return failed("git", "it is too old to merge a PR onto trunk's tip, so such a PR cannot pass", fix)
    return ok("git", "it merges without a checkout")


def check_isolation(is_off: bool) -> CheckResult:
    if is_off:
        detail = "it is off, so PR code can read the App's key"
        return warning("isolation", detail, "Remove --no-isolation, or measure on a class of `kind: actions`.")
    if why := why_not_isolated():
        return failed("isolation", f"the local runner refuses every job, as {why}", HOW_TO_ISOLATE)
    return ok("isolation", "bubblewrap starts Python in a sandbox")


def check_compiler(python: str | None) -> CheckResult:
    """Check that C++20 compiles against the measured Python's headers, as Inductor needs."""
    compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")
    try:
        include = _run([interpreter(python), "-c", _INCLUDE]).strip()
        with tempfile.TemporaryDirectory() as scratch:
            flags = ["-std=c++20", "-x", "c++", "-c", f"-I{include}", "-o", f"{scratch}/probe.o", "-"]
            _run([*shlex.split(compiler), *flags], _PROGRAM)
    except InputError as error:
        return failed("compiler", str(error), "Correct `python` in the config, or --python.")
    except (OSError, ValueError, subprocess.TimeoutExpired):
        fix = "Install g++ (apt install g++), or name a compiler in CXX."
        return failed("compiler", f"{compiler} cannot be run", fix)
    except subprocess.CalledProcessError as error:
        if "Python.h" in error.stderr:
            return failed("compiler", "Python's headers are missing", "Install them (apt install python3-dev).")
        return failed("compiler", f"{compiler} fails: {error.stderr.strip()[:300]}", "Name a C++20 compiler in CXX.")
    return ok("compiler", f"{compiler} compiles C++20 with Python's headers")


def check_device(wanted: Device | None, python: str | None) -> CheckResult:
    try:
        device = find_device(wanted, python)
    except InputError as error:
        fix = "Install a torch that fits this machine's driver, or measure elsewhere with a class of `kind: actions`."
        return failed("device", str(error), fix)
    if device == "cpu" and wanted is None:
        fix = "For a GPU, install its driver and a CUDA or ROCm build of torch. Or write `device: cpu` on the class."
        return warning("device", "this machine has no NVIDIA driver and no ROCm, so it can measure only the CPU", fix)
    return ok("device", f"torch runs on {device}")


def _run(command: list[str], stdin: str = "") -> str:
    return subprocess.run(command, input=stdin, capture_output=True, errors="replace", timeout=120, check=True).stdout
