from perf.worker.faults import failure_of


def test_a_compilers_error_stays_in_the_log_behind_a_flood_of_warnings():
    output = "main.cpp:7:3: error: tmp2 was not declared\n" + "vec.h:1:1: warning: overflow\n" * 1000

    log = failure_of(RuntimeError(output), "compile").fault["log"]

    assert "error: tmp2 was not declared" in log and len(log) < 8000
