"""Runs a job on the server's own machine, as a `drperf measure` process that inherits no credential."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

from drperf.bot.model.jobs import Handle
from drperf.bot.runners.interface import Progress, RunnerContext, RunnerError, Submission
from drperf.bot.runners.results import MAX_FILE_BYTES, V, parse_result
from drperf.perf.environments.cache import KEPT_DAYS
from drperf.perf.environments.toolchain import BUILD_VARIABLES
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending
from drperf.perf.processes.credentials import without_credentials

_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|CC|CXX|CPATH|(LD_|DYLD_)?LIBRARY_PATH|PYTHONPATH|VIRTUAL_ENV"
    r"|CONDA_PREFIX|XDG_CACHE_HOME|HF_HOME|(CUDA|NVIDIA|TORCH|PYTORCH|TRITON|OMP|MKL|KMP)\w*"
    rf"|MAX_JOBS|S?CCACHE_\w+|{BUILD_VARIABLES.pattern}"
)
_GRACE_S = 5
_OUR_SETTINGS = ("DRPERF_LOCK_DIR", "DRPERF_CACHE_GB")


def job_environment(environment: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in environment.items() if _INHERITED.fullmatch(name)}
    return without_credentials(inherited) | {name: environment[name] for name in _OUR_SETTINGS if name in environment}


class LocalRunner:
    """All that it knows of a job is in the job's folder, so a restarted server picks the job up again."""

    poll_interval = 1.0
    embedded = True

    def __init__(self, site: RunnerContext) -> None:
        self._site = site
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, ticket: Submission, again: bool) -> Handle:
        folder = self._folder(ticket)
        if (folder / "process").exists() or (folder / "out" / "ending.json").exists():
            return {}
        if again and (unrecorded := next((each for each in psutil.process_iter() if _works_in(each, folder)), None)):
            (folder / "process").write_text(str(unrecorded.pid))
            return {}
        self._prune()
        self._site.mirror.fetch_files(tree.tree for tree in ticket.job.comparison.trees)
        for commit in {case.environment.commit for case in ticket.job.comparison.every_case.values()}:
            if commit:
                self._site.mirror.fetch_commit(commit)
        (folder / "out").mkdir(parents=True, exist_ok=True)
        (folder / "job").write_text(ticket.job.pack())
        command = [sys.executable, "-P", "-m", "drperf.bot.cli", "measure", "job"]
        with (folder / "log").open("wb") as log:
            child = subprocess.Popen(
                [*command, "--repository", str(self._site.mirror.path), "--out", str(folder / "out")],
                cwd=folder,
                env=job_environment(os.environ),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._children[ticket.key] = child
        (folder / "process").write_text(str(child.pid))
        return {}

    def poll(self, ticket: Submission, handle: Handle) -> Progress:
        out = self._folder(ticket) / "out"
        # Asked before the files are listed, so that whatever it wrote before it ended is seen.
        alive = self._process(ticket) is not None
        ended = (out / "ending.json").exists()
        seen = handle.get("seen")
        files = sorted(out.glob("round-*.json"))
        rounds = tuple(_read(file, Round) for file in files if not (isinstance(seen, list) and file.name in seen))
        handle = {"seen": [file.name for file in files]}
        if ended:
            return Progress(handle, rounds, ending=_read(out / "ending.json", Ending))
        return Progress(handle, rounds, failure=None if alive else f"the runner died{self._last_words(ticket)}")

    def cancel(self, ticket: Submission, handle: Handle) -> None:
        if process := self._process(ticket):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
                psutil.wait_procs([process], timeout=_GRACE_S)
                process.kill()  # its workers' subreapers then see to the rest
        if child := self._children.pop(ticket.key, None):
            child.kill()
            child.wait()
        shutil.rmtree(self._folder(ticket), ignore_errors=True)

    def _prune(self) -> None:
        """A server that is killed just as a job ends never cancels it."""
        for out in self._site.folder.glob("*/out"):
            with contextlib.suppress(OSError):
                if time.time() - out.stat().st_mtime > KEPT_DAYS * 86400:
                    shutil.rmtree(out.parent)

    def _folder(self, ticket: Submission) -> Path:
        return self._site.folder / ticket.key

    def _process(self, ticket: Submission) -> psutil.Process | None:
        """The job's process while it lives."""
        folder = self._folder(ticket)
        try:
            if child := self._children.get(ticket.key):
                return psutil.Process(child.pid) if child.poll() is None else None
            process = psutil.Process(int((folder / "process").read_text()))
            return process if _works_in(process, folder) else None
        except (OSError, ValueError, psutil.Error):
            return None

    def _last_words(self, ticket: Submission) -> str:
        with contextlib.suppress(OSError, IndexError), (self._folder(ticket) / "log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
            return ": " + log.read(1000).decode(errors="replace").strip().splitlines()[-1]
        return ""


def _works_in(process: psutil.Process, folder: Path) -> bool:
    """The command line tells a job's process from another that has been given its id."""
    with contextlib.suppress(psutil.Error):
        return str(folder / "out") in process.cmdline()
    return False


def _read(file: Path, kind: type[V]) -> V:
    if file.is_symlink() or not file.is_file():
        raise RunnerError(f"{file.name} is not a plain file")
    with file.open("rb") as opened:
        return parse_result(opened.read(MAX_FILE_BYTES + 1), kind, file.name)
