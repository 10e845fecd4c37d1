"""Executes a run with act, on this machine and with every address on loopback."""

import contextlib
import json
import os
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import threading
import time
import venv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
import yaml

from drperf.bot.demo.fake_github.errors import CommandFailed
from drperf.bot.demo.fake_github.git import isolated_environment
from drperf.bot.demo.fake_github.keys import LOOPBACK
from tests.fake_github.actions import rewrite
from tests.fake_github.actions.expressions import as_text, evaluate
from tests.fake_github.actions.runs import FakeJob, FakeRunState
from tests.fake_github.actions.workflows import as_list

_OPTIONS = (
    *("--json", "--platform=self-hosted=-self-hosted", "--concurrent-jobs=1", "--action-offline-mode"),
    *("--container-daemon-socket=-", "--no-cache-server"),
    *(f"--artifact-server-addr={LOOPBACK}", f"--cache-server-addr={LOOPBACK}"),
    *("--workflows=workflow.yml", "--eventpath=event.json"),
    *("--env-file=env.yml", "--secret-file=secrets.yml", "--var-file=vars.yml"),
)
_POLL_SECONDS = 0.1


def find_act() -> Path | None:
    found = shutil.which("act") or shutil.which("act", path=Path(sys.prefix, "tools", "bin"))
    return Path(found) if found else None


def execute(run: FakeRunState, secrets: Mapping[str, str], extra: Mapping[str, str], timeout: float) -> str:
    """Run act to its end, adding jobs to the run as they start. Returns the run's conclusion."""
    act, github = find_act(), run.repo.github
    if act is None:
        raise CommandFailed("act is not installed. Put it on PATH, or in tools/bin under this Python's prefix.")
    folder = github.directory / "runs" / str(run.id)
    _write_files(run, secrets, folder)
    command = [str(act), run.event, *_OPTIONS, f"--github-instance={github.host}", f"--actor={run.cause.actor}"]
    environment = _runner_environment(folder, github.certificate) | dict(extra)
    run.start()
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        reader = threading.Thread(target=_read_log, args=(run, process.stdout), name="fake-github-act")
        reader.start()
        deadline = time.monotonic() + timeout
        try:
            while reader.is_alive() and run.status != "completed" and time.monotonic() < deadline:
                reader.join(_POLL_SECONDS)
        finally:
            if interrupted := reader.is_alive():
                _kill_tree(process.pid)
            reader.join()
    ran = any(job.conclusion != "skipped" for job in run.jobs)
    return "timed_out" if interrupted else "failure" if process.returncode else "success" if ran else "skipped"


def _write_files(run: FakeRunState, repository_secrets: Mapping[str, str], folder: Path) -> None:
    workflow = rewrite.for_act(run.definition)
    context = run.context["github"]
    # act reads the `github` context from these variables, and the commit from one of its own.
    variables = {f"GITHUB_{name.upper()}": value for name, value in context.items() if name != "event"}
    run.upload_token = run.grant({"actions": "read", "metadata": "read"})
    secrets = {
        **(repository_secrets if run.trusted else {}),
        **{rewrite.token_secret(job): run.token(job) for job in run.definition.jobs},
        rewrite.UPLOAD_SECRET: run.upload_token,
        # Without one, act would ask the `gh` command for this machine's own token.
        "GITHUB_TOKEN": run.grant({"metadata": "read"}),
    }
    files = {
        "workflow.yml": workflow,
        "env.yml": {**variables, "SHA_REF": run.cause.sha},
        "secrets.yml": secrets,
        "vars.yml": dict(run.variables),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content, sort_keys=False, width=sys.maxsize))
    (folder / "event.json").write_text(json.dumps(run.cause.payload))


def _runner_environment(folder: Path, certificate: Path) -> dict[str, str]:
    """Create the runner's virtual environment, which sees this Python's packages, and return its variables."""
    home, prefix = folder / "home", folder / "python"
    home.mkdir(exist_ok=True)
    venv.create(prefix, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))
    (packages / "outer.pth").write_text(
        "".join(f"import site; site.addsitedir({outer!r})\n" for outer in site.getsitepackages())
    )
    for name in ("pip", "pip3"):
        (prefix / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.quote(str(prefix))}/bin/python -m pip "$@"\n')
        (prefix / "bin" / name).chmod(0o755)
    environment = isolated_environment()
    return environment | {
        "PATH": os.pathsep.join([str(prefix / "bin"), sysconfig.get_path("scripts"), environment["PATH"]]),
        "HOME": str(home),
        "ACT_DISABLE_VERSION_CHECK": "1",
        "PIP_NO_INDEX": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        **dict.fromkeys(("SSL_CERT_FILE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE"), str(certificate)),
    }


def _read_log(run: FakeRunState, output: Any) -> None:
    jobs: dict[str, FakeJob] = {}
    for line in output:
        try:
            entry = dict(json.loads(line))
        except (TypeError, ValueError):
            entry = {"msg": line.decode(errors="replace")}
        text, key = str(entry.get("msg", "")).rstrip("\r\n"), entry.get("job")
        with run.repo.github.lock:
            if key and key not in jobs and run.status != "completed":
                jobs[key] = _add_job(run, entry["jobID"], entry.get("matrix") or {})
            job = jobs.get(str(key))
            run.log += f"[{job.name}] {text}\n" if job else f"{text}\n"
            if job:
                job.log += f"{text}\n"
                if "jobResult" in entry:
                    job.finish(entry["jobResult"])


def _add_job(run: FakeRunState, key: str, matrix: Mapping[str, Any]) -> FakeJob:
    """Name and label a job as GitHub would. act does not report other jobs' outputs, so `needs` is empty here."""
    declared = run.definition.jobs[key]
    context = run.context | {"matrix": matrix, "needs": {}, "strategy": {}}
    template = str(declared.get("name", key))
    name = as_text(evaluate(template, context))
    if matrix and "matrix" not in template:
        name += f" ({', '.join(map(as_text, matrix.values()))})"
    runs_on = declared.get("runs-on", [])
    templates = as_list(runs_on.get("labels", []) if isinstance(runs_on, dict) else runs_on)
    labels = [as_text(label) for each in templates for label in as_list(evaluate(each, context)) if label]
    return run.add_job(name, labels=labels)


def _kill_tree(pid: int) -> None:
    """Kill a process and its descendants. Killing the group would miss act's steps, which have their own sessions."""
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        root.suspend()
        for process in (*root.children(recursive=True), root):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
