import os
import signal
import subprocess
import sys
import time
import venv

import psutil
import pytest

from drperf.perf.environments.cache import cache_root
from drperf.perf.errors import InputError
from drperf.perf.measure.device import find_device
from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from tests.perf.measure.trees import assert_proved, make_case, measure, measure_trees, runner_in, write_tree

pytestmark = pytest.mark.slow

HEALTHY = """
def model():
    return lambda x: x + 1
"""
HANGS_WITH_A_CHILD = """
import os, pathlib, subprocess, time

def model():
    child = subprocess.Popen(["sleep", "600"])
    pathlib.Path(os.environ["PIDS"]).write_text(f"{os.getpid()} {child.pid}\\n")
    time.sleep(600)
"""


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def are_gone(pids_file):
    def is_gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(is_gone(int(pid)) for pid in pids_file.read_text().split())


def test_the_same_source_gives_the_same_program_in_another_folder_and_from_a_warm_cache(tmp_path):
    source = """
    def model():
        return torch.nn.Sequential(torch.nn.Linear(4, 65536), torch.nn.ReLU())
    """
    write_tree(tmp_path / "base", source)
    write_tree(tmp_path / "head", "\n\n    # A comment shifts the lines.\n" + source)
    case, base, head = (
        make_case(backend="inductor"),
        *(WorkerSpec(tree=tree, mode="unbacked") for tree in ("base", "head")),
    )
    with runner_in(tmp_path) as runner:
        first = runner.take(RoundSpec(case=case, workers=(base, head)))
        second = runner.take(RoundSpec(case=case, workers=(head,)))

    assert (first.cold, second.cold) == (True, False)
    assert first.environment["torch"]
    assert any(int(file.read_text() or 0) > 10**6 for file in cache_root().glob("toolchain-*.ready"))
    samples = [*first.samples, *second.samples]
    for sample in samples:
        assert_proved(sample)
        program = sample.program
        assert (program.kernels, program.extern_calls, program.index_bits) == (1, {"addmm": 1}, 64)
        assert program.guards and program.runtime_asserts
        assert {"aten::addmm", "cpp_fused_relu"} <= program.operators_us.keys()
        assert sample.speedup > 0 and sample.compile_s > 0
        assert sample.memory_mb == pytest.approx(1.25 + 1.5, rel=0.01)  # the weights, and one output
    assert len({(sample.program.code, sample.outputs) for sample in samples}) == 1


def test_each_way_to_fail_costs_only_its_own_sample(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "not-a-real-token")
    trees = {
        "noisy": """
        import os, sys
        def model():
            assert "GITHUB_TOKEN" not in os.environ and os.environ["COLOUR"] == "red" and sys.stdin.read() == ""
            print("{not json" * 1_000_000)
            return lambda x: x + 1
        """,
        "hungry": """
        def model():
            return lambda x: x + len(b"x" * 100 * 2**20)
        """,
        "crash": """
        import os
        def model():
            def forward(x):
                if not __import__("gc").isenabled():
                    print("last words")
                    os.abort()
                return x
            return forward
        """,
        "oom": "def model():\n    return lambda x: torch.empty(2**60, dtype=torch.uint8)",
        "skip": "import unittest\nraise unittest.SkipTest('needs a GPU')",
        "load": "def model(:",
        "missing": "",
        "eager": "def model():\n    return lambda x: x @ x",
        "sized": "def model(batch):\n    return torch.relu",
    }
    samples = measure_trees(tmp_path, trees, "eager", env={"COLOUR": "red"})

    assert {tree: (each.status, each.fault and each.fault.cause) for tree, each in samples.items()} == {
        "noisy": ("ok", None),
        "hungry": ("ok", None),
        "crash": ("crash", "process"),
        "oom": ("oom", "process"),
        "skip": ("skipped", "skip"),
        "load": ("error", "load"),
        "missing": ("error", "missing"),
        "eager": ("error", "eager"),
        "sized": ("error", "bad_case"),
    }
    assert len(samples["noisy"].turns_ms) == len(samples["hungry"].turns_ms) >= 5
    assert samples["noisy"].memory_mb < 1 < 90 < samples["hungry"].memory_mb < 110
    assert "SIGABRT" in samples["crash"].fault.message
    assert "last words" in samples["crash"].fault.log
    assert samples["skip"].fault.message == "needs a GPU"
    assert (samples["load"].fault.key, samples["load"].fault.place) == ("model", "case.py:6")
    assert samples["eager"].fault.place == "case.py:7"
    assert samples["sized"].fault.key == "dynamic"


def test_a_worker_past_its_timeout_is_killed_with_its_children(tmp_path):
    (sample,) = measure(tmp_path, HANGS_WITH_A_CHILD, "eager", timeout=3, env={"PIDS": str(tmp_path / "pids")})

    assert (sample.status, sample.fault.cause) == ("timeout", "process")
    wait_until(lambda: are_gone(tmp_path / "pids"))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_coordinator(tmp_path, how):
    pids = tmp_path / "pids"
    script = (
        "import pathlib, signal, sys; from tests.perf.measure.test_round_runner import *;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "measure(pathlib.Path(sys.argv[1]), HANGS_WITH_A_CHILD, 'eager', env={'PIDS': sys.argv[2]})"
    )
    environment = {**os.environ, "TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path, pids], env=environment) as coordinator:
        try:
            wait_until(lambda: pids.exists() and pids.read_text().endswith("\n"))
        finally:
            coordinator.send_signal(how)

    wait_until(lambda: are_gone(pids))


def test_workers_that_do_not_fit_together_take_the_device_one_after_another(tmp_path, monkeypatch):
    monkeypatch.setattr("drperf.perf.measure.worker_client.free_memory_mb", lambda: 0)
    samples = measure_trees(tmp_path, {"base": HEALTHY, "head": HEALTHY}, "eager")

    for sample in samples.values():
        assert len(sample.turns_ms) == 30
        assert "did not fit in memory" in sample.notes[0]


def test_a_missing_compiler_is_the_machines_fault(tmp_path):
    (sample,) = measure(tmp_path, HEALTHY, "static", backend="inductor", env={"CXX": str(tmp_path / "no-compiler")})

    assert (sample.status, sample.fault.cause) == ("error", "infrastructure")
    assert "compiler" in sample.fault.message


def test_a_python_without_torch_is_refused_and_is_the_machines_fault(tmp_path, monkeypatch):
    venv.create(tmp_path / "bare", symlinks=True)
    python = str(tmp_path / "bare/bin/python")
    write_tree(tmp_path / "tree", HEALTHY)
    order = RoundSpec(case=make_case(), workers=(WorkerSpec(tree="tree", mode="backed"),))

    (tmp_path / "torch").mkdir()  # as in a checkout of PyTorch
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="has no torch"):
        find_device(None, python)
    with runner_in(tmp_path, python=python) as runner:
        rounds = [runner.take(order), runner.take(order), runner.take(order.model_copy(update={"cold": True}))]
    assert {each.samples[0].fault.cause for each in rounds} == {"infrastructure"}
    assert [each.cold for each in rounds] == [True, False, True]


def test_the_device_falls_back_to_the_cpu_unless_cuda_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("drperf.perf.measure.nvidia._DRIVER_FILES", ())
    monkeypatch.setattr("drperf.perf.measure.amd._DRIVER_FILE", str(tmp_path / "kfd"))
    monkeypatch.setenv("PATH", str(tmp_path))

    assert find_device(None, sys.executable) == "cpu"
    with pytest.raises(InputError, match="no NVIDIA driver"):
        find_device("cuda", None)
    with pytest.raises(InputError, match="does not exist"):
        find_device("cpu", str(tmp_path / "python"))
