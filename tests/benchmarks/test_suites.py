from click.testing import CliRunner

from benchmarks.suites import file_of, main
from drperf.perf.model.evidence import Fault
from drperf.perf.model.results import Results
from tests.perf.judge.lab import Lab, case
from tests.perf.suites.selecting import select


def test_a_case_that_has_results_is_not_run_again_and_the_rest_are_named(tmp_path):
    broken = {"status": "error", "fault": Fault(cause="run", message="no kernel", file="conv.py", line=3)}
    lab = Lab(lambda run: broken if run.mode == "unbacked" else {}, cases=[case("trivial")])
    lab.measure()
    kept = file_of(tmp_path, select(suites=["overhead"])["trivial"])
    Results.of(lab.comparison, tuple(lab.rounds), lab.judgement).write(kept)

    printed = CliRunner().invoke(main, [str(tmp_path), "--suite", "overhead", "--only", "trivial"]).output

    assert "| overhead | trivial | verified, correct | error: no kernel at conv.py:3 |" in printed
    assert "Not run in overhead: many_additions, many_layers" in printed
