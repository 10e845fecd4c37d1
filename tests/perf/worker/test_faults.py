import pytest

from drperf.perf.worker.faults import failure_of


def test_a_compilers_error_stays_in_the_log_behind_a_flood_of_warnings():
    output = "main.cpp:7:3: error: tmp2 was not declared\n" + "vec.h:1:1: warning: overflow\n" * 1000

    log = failure_of(RuntimeError(output), "compile").fault["log"]

    assert "error: tmp2 was not declared" in log and len(log) < 8000


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "Triton Error [CUDA]: out of memory",
        "Failed to allocate memory for requested buffer of size 1024",
    ],
)
def test_each_librarys_words_for_a_full_gpu_are_known(message):
    assert failure_of(RuntimeError(message), "run").status == "oom"
