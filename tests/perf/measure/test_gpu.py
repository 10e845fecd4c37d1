"""What surrounds a GPU. All but the tests marked `cuda` run on the CPU, with a scripted NVML."""

import os
import threading

import pytest

from drperf.perf.measure.device import find_device
from drperf.perf.measure.device_kind import DeviceSlot
from drperf.perf.measure.loop import run_job
from drperf.perf.measure.round_runner import RETAKES
from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.evidence import Round, RoundSpec, Sample, WorkerSpec
from drperf.perf.model.job import Job
from tests.perf.measure.cards import POWER_CAP, THERMAL, OnTheCpu, card
from tests.perf.measure.trees import assert_proved, make_case, measure, measure_trees, runner_in, write_tree

pytestmark = pytest.mark.slow

HEALTHY = "def model():\n    return lambda x: x + 1"


def test_a_tainted_round_is_taken_again_and_one_that_stays_tainted_says_so(tmp_path):
    write_tree(tmp_path / "tree", HEALTHY)
    cards = [card(THERMAL), card(processes=2), card(POWER_CAP, processes=0), *[card(THERMAL)] * (RETAKES + 1)]
    order = RoundSpec(case=make_case(), workers=(WorkerSpec(tree="tree", mode="eager"),))
    with runner_in(tmp_path, slots=[DeviceSlot("GPU-0", monitor=lambda: cards.pop(0))]) as runner:
        retaken, tainted = runner.take(order), runner.take(order)

    assert cards == []
    assert retaken.cold and retaken.samples[0].notes == ()
    assert (retaken.environment["clock"], retaken.environment["disturbed"]) == ("900 to 900 MHz", "the power cap")
    assert tainted.samples[0].notes == ("While it was timed, the GPU was throttled by heat.",)


def test_workers_that_run_out_of_memory_together_are_timed_alone(tmp_path):
    source = """
    import fcntl, os

    def model():
        global memory
        memory = open(os.environ["MEMORY"], "w")
        try:
            fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise torch.OutOfMemoryError("CUDA out of memory") from None
        return lambda x: x + 1
    """
    samples = measure_trees(tmp_path, {"base": source, "head": source}, "eager", env={"MEMORY": str(tmp_path / "gpu")})

    for sample in samples.values():
        assert sample.status == "ok" and "did not fit in memory" in sample.notes[0]


def test_a_wrong_output_whose_float64_copy_had_no_room_is_checked_again_alone(tmp_path):
    source = """
    built = []

    def model():
        if built:
            raise torch.OutOfMemoryError("CUDA out of memory")
        built.append(True)
        return lambda x: x + torch.compiler.is_compiling()
    """
    spec = {"thorough": False, "timed": False}
    for sample in measure_trees(tmp_path, {"base": source, "head": source}, "backed", spec).values():
        assert sample.accurate is False
        assert "float64 copy did not fit" in sample.notes[0] and "each was timed alone" in sample.notes[1]


def test_a_probe_that_trips_a_device_side_assert_is_dropped_in_a_new_process(tmp_path):
    source = """
    import os

    def model():
        def forward(x):
            if not torch.compiler.is_compiling() and (len(x) > 10 or "POISONED" in os.environ):
                os.environ["POISONED"] = "1"
                raise RuntimeError("CUDA error: device-side assert triggered")
            return x + 1
        return forward
    """
    (sample,) = measure(tmp_path, source, "unbacked")

    assert_proved(sample)


def test_an_assert_that_cublas_reports_in_its_own_words_is_seen_by_synchronising(tmp_path):
    source = """
    import sys

    def poisoned(_subject):
        raise RuntimeError("CUDA error: device-side assert triggered")

    def model():
        def forward(x):
            if not torch.compiler.is_compiling() and len(x) > 10:
                sys.modules["_drperf_worker.subject"].Subject.synchronize = poisoned
                raise RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED")
            return x + 1
        return forward
    """
    (sample,) = measure(tmp_path, source, "unbacked")

    assert_proved(sample)


def test_each_gpu_takes_a_case_of_its_own_at_the_same_time():
    cases = tuple(make_case(name=name, modes=["eager"]) for name in "ab")
    both_running = threading.Barrier(2, timeout=600)

    def take(order):
        both_running.wait()
        sample = Sample(tree="tree", mode="eager", turns_ms=((1.0,),))
        return Round(id=order.case.name, case=order.case.key, runner="test", samples=(sample,))

    saved = []
    job = Job(comparison=Comparison(trees=(Tree(tree="tree"),), cases=cases, runner="test"))

    assert run_job(job, take, saved.append, concurrency=2).settled
    assert {taken.id for taken in saved} == {"a", "b"}


def test_a_worker_sees_only_its_slots_gpu(tmp_path):
    write_tree(tmp_path / "tree", "import os, unittest\nraise unittest.SkipTest(os.environ['CUDA_VISIBLE_DEVICES'])")
    slots = [DeviceSlot(name, {"CUDA_VISIBLE_DEVICES": name}) for name in ("GPU-0", "GPU-1")]
    order = RoundSpec(
        case=make_case(env={"CUDA_VISIBLE_DEVICES": "7"}), workers=(WorkerSpec(tree="tree", mode="eager"),)
    )
    with runner_in(tmp_path, slots=slots) as runner:
        assert [runner.take(order).samples[0].fault.message for _ in slots] == ["GPU-0", "GPU-1"]


def test_a_gpus_workers_start_on_the_cores_next_to_it_and_the_vendor_is_recorded(tmp_path):
    write_tree(tmp_path / "tree", "import os, unittest\nraise unittest.SkipTest(str(os.sched_getaffinity(0)))")
    before = os.sched_getaffinity(0)
    order = RoundSpec(case=make_case(), workers=(WorkerSpec(tree="tree", mode="eager"),))
    with runner_in(tmp_path, OnTheCpu(), slots=[DeviceSlot("GPU-0", cores=[max(before)])]) as runner:
        taken = runner.take(order)

    assert taken.samples[0].fault.message == str({max(before)})
    assert taken.environment["vendor"] == "NVIDIA"
    assert os.sched_getaffinity(0) == before


@pytest.fixture
def cuda():
    if find_device(None, None) != "cuda":
        pytest.skip("this machine has no GPU")


NET = "def model():\n    return torch.nn.Sequential(torch.nn.Linear(4, 4096), torch.nn.ReLU())"


@pytest.mark.cuda
@pytest.mark.parametrize("phase", ["inference", "training"])
@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_on_a_gpu_a_case_is_proved_and_has_device_time_and_memory(cuda, tmp_path, mode, phase):
    settings = {"device": "cuda", "backend": "inductor", "compile": {"mode": mode}, "phase": phase}
    for sample in measure(tmp_path, NET, "backed", "unbacked", **settings):
        assert_proved(sample)
        assert sample.device_ms > 0 and sample.memory_mb > 0 and sample.program.kernels
        assert (sample.program.cudagraph_skips is None) == (mode is None)


@pytest.mark.cuda
def test_on_a_gpu_an_index_past_a_table_costs_only_that_probe(cuda, tmp_path):
    source = """
    def model(device):
        table = torch.randn(10, 4, device=device)
        return lambda x: (x + table[torch.arange(x.shape[0], device=x.device)]) @ table.T
    """
    (sample,) = measure(tmp_path, source, "backed", device="cuda")

    assert_proved(sample)
