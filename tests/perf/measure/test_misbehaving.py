"""Whatever a worker, a command or a build does costs one cell, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from textwrap import indent

import psutil
import pytest

from drperf.perf.environments.site import Site, Unusable
from drperf.perf.environments.steps import run_step
from drperf.perf.measure.device import slots_of
from drperf.perf.measure.device_kind import CPU
from drperf.perf.measure.process import WorkerLost, WorkerProcess
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from drperf.perf.processes.handle import start
from drperf.perf.processes.output import OUTPUT_TAIL
from drperf.perf.processes.scratch import scratch_folder
from drperf.perf.processes.space import Space
from tests.perf.measure.test_round_runner import are_gone, wait_until
from tests.perf.measure.trees import make_case, measure_trees, write_tree

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans"),
]

# A daemon: forked twice, in a session of its own, deaf to SIGTERM, and holding every pipe.
ESCAPES = """
import os, signal, time
told, tell = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with open(os.environ["PIDS"], "a") as pids:
            print(os.getpid(), file=pids)
        os.write(tell, b"!")
        time.sleep(600)
    os._exit(0)
os.read(told, 1)
"""
SHELL_ESCAPES = """(env -i setsid sh -c 'echo $$ >$0; exec sleep 600' "$PIDS" &); until test -s "$PIDS"; do :; done"""
FLOODS = "for _ in range(800): os.write(1, bytes(2**16)), os.write(2, b'\\xff' * 2**16)"
FILLS = "import itertools\nfor at in itertools.count():\n    open(f'{folder}/{at}', 'wb').write(bytes(2**20))"


def tree_that(deed, when):
    """Only during turns is the collector off."""
    deed, healthy = f"{ESCAPES}{deed}\n", "def model():\n    return lambda x: x + 1\n"
    once = f"import functools, gc\n@functools.cache\ndef deed():\n{indent(deed, '    ')}"
    return {
        "import": deed + healthy,
        "model": f"{once}def model():\n    deed()\n    return lambda x: x + 1\n",
        "call": f"{once}def model():\n    return lambda x: (gc.isenabled() or deed(), x + 1)[1]\n",
        "exit": f"{once}import atexit\natexit.register(deed)\n{healthy}",
    }[when]


def test_a_worker_costs_only_its_own_sample_and_leaves_no_process(tmp_path):
    hangs = "signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"
    raw = "for fd in sorted(map(int, os.listdir('/proc/self/fd'))):\n    try: os.write(fd, bytes(2**23))\n"
    expected = {
        ("pass", "import"): ("ok", None),
        (FLOODS, "call"): ("ok", None),
        (hangs, "exit"): ("ok", None),
        ("raise ValueError('caf\\xe9 \\udcff')", "model"): ("error", "café ?"),
        ("input()", "import"): ("error", "EOFError"),
        ("open('/dev/tty')", "model"): ("error", "/dev/tty"),
        ("os._exit(0)", "import"): ("crash", "exited with status 0"),
        ("import ctypes; ctypes.string_at(0)", "call"): ("crash", "SIGSEGV"),
        ("os.killpg(0, signal.SIGKILL)", "model"): ("crash", "SIGKILL"),
        ("os.kill(os.getppid(), signal.SIGKILL); time.sleep(600)", "model"): ("crash", "SIGKILL"),
        (raw + "    except OSError: pass", "model"): ("crash", "too large"),
    }
    trees = {str(at): tree_that(*each) for at, each in enumerate(expected)}
    samples = measure_trees(tmp_path, trees, "eager", env={"PIDS": str(tmp_path / "pids")}, metrics=["memory"])

    for sample, (status, words) in zip(samples.values(), expected.values(), strict=True):
        assert sample.status == status, sample.fault
        assert words in sample.fault.message if words else sample.turns_ms
    assert len((tmp_path / "pids").read_text().split()) == len(trees) - 1
    assert are_gone(tmp_path / "pids")


@pytest.mark.parametrize("deed", ["trap '' TERM; sleep 600", "kill -s STOP $$", "yes"])
def test_a_worker_that_never_reads_a_long_command_times_out(tmp_path, deed):
    def spawn(pipes, output):
        environment = {"PATH": os.defpath, "PIDS": str(tmp_path / "pids")}
        return start(["/bin/sh", "-c", f"{SHELL_ESCAPES}; {deed}"], tmp_path, environment, output, pipes)

    worker = WorkerProcess(spawn, tmp_path, partial(Space, []))
    wait_until(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text())
    with pytest.raises(WorkerLost, match="late") as lost:
        worker.ask({"long": "x" * 2**20}, lambda: 0.2, "late")
    worker.close()

    assert lost.value.status == "timeout" and len(lost.value.fault.log or "") <= OUTPUT_TAIL
    assert are_gone(tmp_path / "pids")


def test_a_build_that_works_leaves_no_daemon_and_no_temporary_file(tmp_path):
    line = f"{SHELL_ESCAPES}; ! read -r answer && mktemp > made"
    run_step("The build", ["/bin/sh", "-c", line], tmp_path, {"PIDS": str(tmp_path / "pids")}, 600)

    assert are_gone(tmp_path / "pids")
    assert not Path((tmp_path / "made").read_text().strip()).exists()


def test_a_killed_coordinator_leaves_no_process_and_the_next_run_takes_its_files(tmp_path, monkeypatch):
    pids, temporary = tmp_path / "pids", tmp_path / "tmp"
    temporary.mkdir()
    script = "import sys, drperf.perf.environments.steps as s; s.run_step('', ['sh', '-c', sys.argv[1]], None, {}, 600)"
    environment = {**os.environ, "TMPDIR": str(temporary), "PIDS": str(pids)}
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with subprocess.Popen([sys.executable, "-c", script, f"mktemp; {SHELL_ESCAPES}; yes"], env=environment) as run:
        try:
            wait_until(lambda: pids.exists() and pids.read_text())
            pids.write_text(" ".join(str(each.pid) for each in psutil.Process(run.pid).children(recursive=True)))
            with scratch_folder():
                assert list(temporary.glob("*/tmp.*"))
        finally:
            run.send_signal(signal.SIGKILL)

    wait_until(lambda: are_gone(pids))
    with scratch_folder():
        assert not list(temporary.glob("*/tmp.*"))
    assert not list(temporary.iterdir())


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "none", disk], capture_output=True).returncode:
        pytest.skip("this user may not mount a small disk")
    monkeypatch.setattr(tempfile, "tempdir", str(disk))
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def take_on(disk, case, trees):
    """The samples, and the bytes in use when the round is over."""

    def site(tree, _environment):
        return Site(sys.executable, disk / tree, (disk / tree,), is_disposable=tree != "users")

    with RoundRunner(site, "test", CPU, slots_of(CPU, None)) as runner:
        taken = runner.take(RoundSpec(case=case, workers=[WorkerSpec(tree=tree, mode="eager") for tree in trees]))
        return {sample.tree: sample for sample in taken.samples}, psutil.disk_usage(disk).used


def test_a_worker_that_fills_the_disk_gives_the_space_back_and_the_others_get_results(small_disk):
    trees = {
        "checkout": f"folder = '.'\n{FILLS}",
        "cache": f"import os\nos.makedirs(folder := os.environ['TRITON_CACHE_DIR'], exist_ok=True)\n{FILLS}",
        "healthy": "import tempfile\ndef model():\n    def call(x):\n        with tempfile.TemporaryFile() as file:\n"
        "            file.write(bytes(2**20))\n        return x\n    return call",
    }
    for tree, source in trees.items():
        write_tree(small_disk / tree, source)
    samples, used = take_on(small_disk, make_case(metrics=["memory"]), trees)

    assert samples.pop("healthy").status == "ok"
    assert {sample.fault.cause for sample in samples.values()} == {"infrastructure"}
    assert used < 2**20 and (small_disk / "checkout/case.py").exists()


ALMOST_FILLS = "head -c 19M /dev/zero > big; sleep 600"


def test_a_command_is_stopped_before_the_disk_is_full_and_the_users_own_files_stay(small_disk):
    case = Case(name="suite", modes=["eager"], command=ALMOST_FILLS)
    for tree, stays in (("copy", False), ("users", True)):
        (small_disk / tree).mkdir()
        samples, _ = take_on(small_disk, case, [tree])

        assert "filling the disk" in samples[tree].fault.message
        assert (small_disk / tree / "big").exists() == stays


def test_a_build_is_stopped_before_the_disk_is_full(small_disk):
    with pytest.raises(Unusable, match="filling the disk"):
        run_step("The build", ["/bin/sh", "-c", ALMOST_FILLS], None, {}, 600)

    assert not list(small_disk.iterdir())
