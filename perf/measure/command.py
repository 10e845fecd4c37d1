"""Takes a round of a case that is a shell command."""

import os
import random
import shlex
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from drperf.perf.environments.site import Site
from drperf.perf.errors import InputError
from drperf.perf.formats.read import read_saved
from drperf.perf.formats.timings import timings_ms
from drperf.perf.measure.environment import space_of
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import Fault, RoundSpec, Sample, Status, WorkerSpec
from drperf.perf.processes.execute import ExecutionResult, execute
from drperf.perf.processes.handle import signal_name
from drperf.perf.processes.sandbox import Grants
from drperf.perf.processes.scratch import folder_in

OUTPUT = "DRPERF_OUTPUT"
# The content sets the format. The name matters only to PyTorch's harness, which names other files after it.
_FILE_NAME = "result.csv"
_FATAL = {signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGKILL}


def command_samples(
    round_spec: RoundSpec, sites: Sequence[Site], environments: Sequence[Mapping[str, str]], rng: random.Random
) -> tuple[Sample, ...]:
    """Runs the command once for each worker spec, in random order. The caller holds the device lock."""
    runs = list(enumerate(zip(round_spec.workers, sites, environments, strict=True)))
    samples = {index: _sample(round_spec.case, *run) for index, run in rng.sample(runs, len(runs))}
    return tuple(samples[index] for index in sorted(samples))


def _sample(case: Case, spec: WorkerSpec, site: Site, given: Mapping[str, str]) -> Sample:
    assert case.command
    sample = Sample(tree=spec.tree, mode=spec.mode)
    limit, started = min(case.timeout, spec.timeout or case.timeout), time.monotonic()
    try:
        with ExitStack() as held:
            # Beside an isolated tree's private folder and not in it, where its other processes could swap it.
            scratch = held.enter_context(folder_in(site.private.parent if site.private else given.get("TMPDIR")))
            site = replace(site, grants=site.grants + Grants(write=(scratch,)))
            space = space_of(site, given)
            held.callback(space.reclaim)
            command, environment = ["/bin/sh", "-c", case.command], _environment(site, given, scratch)
            # A RoundRunner that another thread closes removes its folders, which is the signal to stop.
            ended = execute(command, site.folder, environment, limit, space, scratch.exists, site.mounts, site.grants)
            seconds = time.monotonic() - started
            benchmarks, unreadable = ({}, None) if ended.status is None else _read(Path(environment[OUTPUT]))
    except OSError as error:
        fault = Fault(cause="infrastructure", message=f"The command could not start: {error}")
        return sample.model_copy(update={"status": "error", "fault": fault})
    fields: dict[str, object] = {"benchmarks_ms": benchmarks, "ready_s": seconds}
    log = ended.log or None
    if ended.status != 0:
        status, fault = _failure(ended, limit)
        fields |= {"status": status, "fault": fault.model_copy(update={"log": log})}
    elif unreadable:
        fields |= {"status": "error", "fault": Fault(cause="bad_case", message=unreadable, key="command", log=log)}
    return sample.model_copy(update=fields)


def _environment(site: Site, given: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """The command's variables. `python` on its PATH is a wrapper script, as a symlink would leave the virtualenv."""
    programs = scratch / "bin"
    programs.mkdir()
    for name in ("python", "python3"):
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(site.python)} "$@"\n')
        (programs / name).chmod(0o700)
    path = [programs, Path(site.python).parent, given.get("PATH", os.defpath)]
    import_path = [*site.import_path, given.get("PYTHONPATH")]
    return {
        **given,
        "PATH": os.pathsep.join(map(str, path)),
        "PYTHONPATH": os.pathsep.join(str(each) for each in import_path if each),
        "PYTHONDONTWRITEBYTECODE": "1",
        OUTPUT: str(scratch / _FILE_NAME),
    }


def _read(path: Path) -> tuple[dict[str, tuple[float, ...]], str | None]:
    """The timings in the result file, or why there are none."""
    if path.is_symlink() or not path.is_file():
        return {}, f'The command wrote no result file. Make it write one to "${OUTPUT}".'
    try:
        return timings_ms(read_saved(path, f"${OUTPUT}")), None
    except InputError as error:
        return {}, str(error)


def _failure(ended: ExecutionResult, limit: float) -> tuple[Status, Fault]:
    """Why the command failed. The message omits its output, where test counts would make one failure look like two."""
    code = ended.status
    if ended.filling:
        return "error", Fault(cause="infrastructure", message=f"The command {ended.filling}")
    if code is None:
        return "timeout", Fault(cause="process", message=f"The command did not finish in {limit:g} s")
    # The shell adds 128 to the signal that ended its child.
    number = -code if code < 0 else code - 128
    if code < 0 or number in _FATAL:
        return "crash", Fault(cause="process", message=f"The command was killed by {signal_name(number)}")
    return "error", Fault(cause="run", message=f"The command exited with status {code}")
