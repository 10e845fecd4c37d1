"""Runs a job on the server's own machine, as a `drperf measure` process that isolates each tree's code."""

import contextlib
import io
import itertools
import os
import re
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import psutil

from drperf.bot.github.wheels import download_artifacts
from drperf.bot.model.jobs import Handle
from drperf.bot.runners.interface import Progress, RunnerContext, RunnerError, Submission
from drperf.bot.runners.isolation import HOW_TO_ISOLATE, isolation_for, why_not_isolated
from drperf.bot.runners.results import MAX_DIAGNOSES, MAX_FILE_BYTES, V, parse_diagnosis, parse_result
from drperf.perf.environments.cache import KEPT_DAYS
from drperf.perf.environments.toolchain import BUILD_VARIABLES
from drperf.perf.environments.wheels import ARTIFACTS_VARIABLE
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending
from drperf.perf.processes.credentials import without_credentials
from drperf.perf.processes.sandbox import ISOLATION_VARIABLE

_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|CC|CXX|CPATH|(LD_|DYLD_)?LIBRARY_PATH|PYTHONPATH|VIRTUAL_ENV"
    r"|CONDA_PREFIX|XDG_CACHE_HOME|HF_HOME|HF_HUB_(CACHE|OFFLINE)|(CUDA|NVIDIA|TORCH|PYTORCH|TRITON|OMP|MKL|KMP)\w*"
    r"|(HIP|HIPBLASLT|HSA|MIOPEN|ROCBLAS|ROCR)_\w+|GPU_DEVICE_ORDINAL"
    rf"|MAX_JOBS|S?CCACHE_\w+|{BUILD_VARIABLES.pattern}"
)
# They can name a compiler cache on another host, which every tree would then write to.
_SHARED_CACHES = re.compile(r"S?CCACHE_\w+|TORCHINDUCTOR_REDIS_\w+|TRITON_(REMOTE_CACHE_BACKEND|REDIS_\w+)")
_GRACE_S = 5
_MAX_KEPT_BYTES = 64 * 2**20
_OUR_SETTINGS = ("DRPERF_LOCK_DIR", "DRPERF_CACHE_GB")


def job_environment(environment: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in environment.items() if _INHERITED.fullmatch(name)}
    return without_credentials(inherited) | {name: environment[name] for name in _OUR_SETTINGS if name in environment}


class LocalRunner:
    """Keeps all of a job's state in the job's folder, so a restarted server can resume it."""

    poll_interval = 1.0
    embedded = True

    def __init__(self, context: RunnerContext) -> None:
        self._context = context
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, submission: Submission, again: bool) -> Handle:
        folder = self._folder(submission)
        if (folder / "process").exists() or (folder / "out" / "ending.json").exists():
            return {}
        if again and (
            unrecorded := next((each for each in psutil.process_iter() if _is_job_process(each, folder)), None)
        ):
            (folder / "process").write_text(str(unrecorded.pid))
            return {}
        environment = self._environment(submission)
        self._prune()
        self._context.mirror.fetch_files(tree.tree for tree in submission.job.comparison.trees)
        for commit in {case.environment.commit for case in submission.job.comparison.every_case.values()}:
            if commit:
                self._context.mirror.fetch_commit(commit)
        download_artifacts(
            self._context.repository, self._context.mirror.git, submission.job.comparison, folder / "artifacts"
        )
        (folder / "out").mkdir(parents=True, exist_ok=True)
        (folder / "job").write_text(submission.job.pack())
        command = [sys.executable, "-P", "-m", "drperf.bot.cli", "measure", "job"]
        with (folder / "log").open("wb") as log:
            child = subprocess.Popen(
                [
                    *command,
                    "--repository",
                    str(self._context.mirror.path),
                    "--out",
                    str(folder / "out"),
                    "--files",
                    "files",
                ],
                cwd=folder,
                env=environment | {ARTIFACTS_VARIABLE: str(folder / "artifacts")},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._children[submission.key] = child
        (folder / "process").write_text(str(child.pid))
        return {}

    def poll(self, submission: Submission, handle: Handle) -> Progress:
        out = self._folder(submission) / "out"
        # Check this before listing the files, so that nothing written just before the exit is missed.
        alive = self._process(submission) is not None
        ended = (out / "ending.json").exists()
        seen = handle.get("seen")
        files = sorted(out.glob("round-*.json"))
        rounds = tuple(_read(file, Round) for file in files if not (isinstance(seen, list) and file.name in seen))
        progress = Progress({"seen": [file.name for file in files]}, rounds)
        if alive and not ended:
            return progress
        explaining = sorted(out.glob("diagnosis-*.json"))[:MAX_DIAGNOSES]
        diagnoses = tuple(filter(None, (parse_diagnosis(_content(file), submission.job) for file in explaining)))
        if not ended:
            return replace(progress, diagnoses=diagnoses, failure=f"the runner died{self._last_log_line(submission)}")
        ending = _read(out / "ending.json", Ending)
        return replace(progress, diagnoses=diagnoses, ending=ending, files=_zipped(out.parent / "files"))

    def cancel(self, submission: Submission, handle: Handle) -> None:
        if process := self._process(submission):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
                psutil.wait_procs([process], timeout=_GRACE_S)
                process.kill()  # each worker's subreaper then kills its descendants
        if child := self._children.pop(submission.key, None):
            child.kill()
            child.wait()
        shutil.rmtree(self._folder(submission), ignore_errors=True)

    def _environment(self, submission: Submission) -> dict[str, str]:
        """Return the job's variables, with its isolation. Raises if that is wanted and cannot be had."""
        variables = job_environment(os.environ)
        if (exposure := self._context.exposure) is None:
            return variables
        if why := why_not_isolated():
            raise RunnerError(f"the local runner cannot isolate PR code, as {why}. {HOW_TO_ISOLATE.rstrip('.')}")
        variables = {name: value for name, value in variables.items() if not _SHARED_CACHES.fullmatch(name)}
        isolation = isolation_for(exposure, submission.job.python, variables)
        return variables | {ISOLATION_VARIABLE: isolation.model_dump_json()}

    def _prune(self) -> None:
        """Delete old job folders, which a server leaves behind if it is killed before `cancel`."""
        for out in self._context.folder.glob("*/out"):
            with contextlib.suppress(OSError):
                if time.time() - out.stat().st_mtime > KEPT_DAYS * 86400:
                    shutil.rmtree(out.parent)

    def _folder(self, submission: Submission) -> Path:
        return self._context.folder / submission.key

    def _process(self, submission: Submission) -> psutil.Process | None:
        """Return the job's process, or None if it has exited."""
        folder = self._folder(submission)
        try:
            if child := self._children.get(submission.key):
                return psutil.Process(child.pid) if child.poll() is None else None
            process = psutil.Process(int((folder / "process").read_text()))
            return process if _is_job_process(process, folder) else None
        except (OSError, ValueError, psutil.Error):
            return None

    def _last_log_line(self, submission: Submission) -> str:
        with contextlib.suppress(OSError, IndexError), (self._folder(submission) / "log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
            return ": " + log.read(1000).decode(errors="replace").strip().splitlines()[-1]
        return ""


def _is_job_process(process: psutil.Process, folder: Path) -> bool:
    """Return whether this is the job's process, by its command line, since a PID can be reused."""
    with contextlib.suppress(psutil.Error):
        return str(folder / "out") in process.cmdline()
    return False


def _zipped(folder: Path) -> bytes | None:
    """Return a zip of the folder, or None if it is empty. Where not all files fit, the largest are left out."""
    files = sorted((each for each in folder.rglob("*") if each.is_file()), key=lambda each: each.stat().st_size)
    sizes = itertools.accumulate(each.stat().st_size for each in files)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (each for each, size in zip(files, sizes, strict=True) if size <= _MAX_KEPT_BYTES):
            archive.write(file, file.relative_to(folder))
    return content.getvalue() if files else None


def _read(file: Path, kind: type[V]) -> V:
    return parse_result(_content(file), kind, file.name)


def _content(file: Path) -> bytes:
    if file.is_symlink() or not file.is_file():
        raise RunnerError(f"{file.name} is not a plain file")
    with file.open("rb") as opened:
        return opened.read(MAX_FILE_BYTES + 1)
