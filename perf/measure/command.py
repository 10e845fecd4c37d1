"""Takes a round of a case that is a command."""

import os
import random
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from perf.case import Case
from perf.environments.site import Site
from perf.errors import InputError
from perf.evidence import Fault, Order, Sample, Seat, Status
from perf.formats.read import read_saved
from perf.formats.timings import timings_ms
from perf.watchdog import watch_over

OUTPUT = "DRPERF_OUTPUT"
# The content tells the format. Only PyTorch's harness minds the name, from which it derives its other files'.
_FILE_NAME = "result.csv"
_OUTPUT_TAIL = 8000
_FATAL = {signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGKILL}


def command_samples(
    order: Order, sites: Sequence[Site], environments: Sequence[Mapping[str, str]], rng: random.Random
) -> tuple[Sample, ...]:
    """One sample for each seat. The caller holds the device. Each environment has a private TMPDIR."""
    turns = rng.sample(range(len(order.seats)), len(order.seats))
    samples = {index: _sample(order.case, order.seats[index], sites[index], environments[index]) for index in turns}
    return tuple(samples[index] for index in sorted(samples))


def _sample(case: Case, seat: Seat, site: Site, given: Mapping[str, str]) -> Sample:
    assert case.command
    sample = Sample(tree=seat.tree, mode=seat.mode)
    limit, started = min(case.timeout, seat.timeout or case.timeout), time.monotonic()
    try:
        with tempfile.TemporaryDirectory(dir=given.get("TMPDIR"), ignore_cleanup_errors=True) as scratch:
            environment = _environment(site, given, Path(scratch))
            code, log = _execute(case.command, site.folder, environment, limit)
            seconds = time.monotonic() - started
            benchmarks, unreadable = ({}, None) if code is None else _read(Path(environment[OUTPUT]))
    except (OSError, ValueError) as error:
        fault = Fault(cause="infrastructure", message=f"The command could not start: {error}")
        return sample.model_copy(update={"status": "error", "fault": fault})
    found: dict[str, object] = {"benchmarks_ms": benchmarks, "ready_s": seconds}
    log = log.replace(f"{site.folder}/", "")
    if code != 0:
        status, fault = _failure(code, limit)
        found |= {"status": status, "fault": fault.model_copy(update={"log": log or None})}
    elif unreadable:
        found |= {
            "status": "error",
            "fault": Fault(cause="bad_case", message=unreadable, key="command", log=log or None),
        }
    return sample.model_copy(update=found)


def _environment(site: Site, given: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """`python` is the site's even where its folder has no such name. A link would lose a virtual environment."""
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


def _execute(line: str, folder: Path, environment: Mapping[str, str], seconds: float) -> tuple[int | None, str]:
    """The exit status, or None after a timeout, and the end of what it printed."""
    process = subprocess.Popen(
        ["/bin/sh", "-c", line],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    tail = bytearray()

    def keep_tail() -> None:
        assert process.stdout is not None
        with process.stdout as output:
            while chunk := os.read(output.fileno(), 2**16):
                tail[:] = (tail + chunk)[-_OUTPUT_TAIL:]

    reader = threading.Thread(target=keep_tail, daemon=True)
    reader.start()
    code, watchdog, deadline = None, None, time.monotonic() + seconds
    try:
        watchdog = watch_over(process.pid)
        # A bench that is closed from another thread removes its folders, which is the sign to stop.
        while code is None and time.monotonic() < deadline and Path(environment[OUTPUT]).parent.exists():
            with suppress(subprocess.TimeoutExpired):
                code = process.wait(0.25)
    finally:
        _end_all(process.pid, environment[OUTPUT])
        process.wait()
        if watchdog:
            watchdog.kill()
            watchdog.communicate()
    reader.join(1)
    return code, bytes(tail).decode(errors="replace").strip()


def _end_all(group: int, output: str) -> None:
    """What left the process group is known by the output file in its environment, which is this run's alone."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    started = psutil.Process().create_time()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.create_time() >= started and process.environ().get(OUTPUT) == output:
                process.kill()


def _read(path: Path) -> tuple[dict[str, tuple[float, ...]], str | None]:
    """The benchmarks, or why there are none. A suite that has one failing test still reports the others."""
    if path.is_symlink() or not path.is_file():
        return {}, f'The command wrote no result file. Make it write one to "${OUTPUT}".'
    try:
        return timings_ms(read_saved(path, f"${OUTPUT}")), None
    except InputError as error:
        return {}, str(error)


def _failure(code: int | None, limit: float) -> tuple[Status, Fault]:
    """Its output stays out of the message: counts of passed tests would make one failure look like two."""
    if code is None:
        return "timeout", Fault(cause="process", message=f"The command did not finish in {limit:g} s")
    # The shell adds 128 to the signal that ended its child.
    number = -code if code < 0 else code - 128
    if code < 0 or number in _FATAL:
        name = signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
        return "crash", Fault(cause="process", message=f"The command was killed by {name}")
    return "error", Fault(cause="run", message=f"The command exited with status {code}")
