import json
import math

import pytest
from asv.results import Results
from asv.runner import BenchmarkResult
from click.testing import CliRunner

from drperf.bot.cli import main
from drperf.perf.errors import InputError
from drperf.perf.formats.saved import LATENCY, MEMORY
from drperf.perf.formats.timings import timings_ms
from drperf.perf.judge.command_cases import FAILED

MACHINE = {"machine": "box", "os": "Linux 6.1", "arch": "x86_64", "cpu": "Xeon", "num_cpu": "8"}


@pytest.fixture
def written(tmp_path):
    """The text that asv itself saves for these values of each function."""

    def written(values, params=(), version="v1", commit="a" * 40, **machine):
        results = Results({**MACHINE, **machine}, {}, commit, 0, "3.11", "env", {})
        for name, own in values.items():
            timed = [".time_" in name and value is not None for value in own]
            samples = [
                [v * (1 + i / 1000) for i in range(-4, 5)] if t else None for v, t in zip(own, timed, strict=True)
            ]
            result = BenchmarkResult(own, samples, [1 if t else None for t in timed], 0, "", None)
            results.add_result({"name": name, "version": version, "params": list(params)}, result)
        results.save(tmp_path / "asv")
        return (tmp_path / "asv/box" / f"{commit[:8]}-env.json").read_text()

    return written


def test_parameters_are_expanded_in_asvs_order_with_failures_and_skips(saved, written):
    text = written({"io.Read.time_CSV": [0.001, 0.002, None, math.nan]}, [["1", "2"], ["'a'", "'B'"]])
    assert timings_ms(saved(text)) == {
        "io.Read.time_CSV(1, 'a')": (1,),
        "io.Read.time_CSV(1, 'B')": (2,),
        "io.Read.time_CSV(2, 'a')": FAILED,
    }
    assert timings_ms(saved(written({"b.time_a": [None, None]}, [["1", "2"]]))).keys() == {"b.time_a(1)", "b.time_a(2)"}


def test_the_functions_name_gives_the_unit(saved, written):
    found = saved(written({"b.timeraw_a": [2], "b.TimeIt": [3], "b.peakmem_a": [2**21], "time_b.mem_a": [2**20]}))
    assert [(quantity, m.values) for each in found.benchmarks for quantity, m in each.measures.items()] == [
        *((LATENCY, (2000,)), (LATENCY, (3000,)), (MEMORY, (2,)), (MEMORY, (1,)))
    ]


def test_a_slowdown_blocks_unless_the_benchmark_or_the_machine_changed(verdicts, written):
    old, slow = written({"b.time_a": [1]}), {"b.time_a": [1.2]}
    assert verdicts(old, written(slow, os="Linux 6.8")) == {("b.time_a", "latency"): "real"}
    assert verdicts(old, written(slow, version="v2")) == {("b.time_a", "latency"): "no_result"}
    assert verdicts(old, written(slow, cpu="EPYC"))["b.time_a", "machine"] == "no_result"


def test_a_tracked_value_is_judged_once_it_has_a_direction(written, tmp_path):
    for name, count in (("old", 10), ("new", 30)):
        (tmp_path / name).write_text(written({"b.time_a": [1], "b.track_Load_ms": [count], "b.track_text": ["x"]}))
    arguments = ["diff", str(tmp_path / "old"), str(tmp_path / "new")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    judged = CliRunner().invoke(main, [*arguments, "--lower-is-better", "track_Load_ms"])
    assert judged.exit_code == 1 and "200.0% higher" in judged.output


def test_format_1_reads_as_asvs_own_upgrade_of_it(saved):
    stats = {"q_25": 0.9, "q_75": 1.1, "repeat": 10, "ci_99": [0.8, 1.2]}
    results = {
        "b.time_bare": 0.5,
        "b.time_failed": None,
        "b.time_sizes": {"params": [["1", "2"]], "result": [1.0, None], "stats": [stats, None]},
    }
    old = {"commit_hash": "abc", "date": 0, "params": MACHINE, "python": "3", "requirements": {}, "env_name": "e"}
    old |= {"results": results, "benchmark_version": {"b.time_bare": "v1"}, "version": 1}
    assert saved(old) == saved({**Results.update_to_2(old), "version": 2})
    assert saved(old).benchmarks[2].measures[LATENCY].call_error == pytest.approx(0.0588, abs=1e-4)


def test_joined_runs_are_samples_whatever_the_addresses_in_their_parameters(saved, written):
    runs = [written({"b.time_a": [seconds]}, [[f"<function f at 0x7f{seconds}0>"]]) for seconds in (1, 2)]
    text = json.dumps({**MACHINE, "version": 1}) + "".join(runs)
    assert timings_ms(saved(text)) == {"b.time_a(<function f>)": (1000, 2000)}
    with pytest.raises(InputError, match="the commits aaaaaaaa and bbbbbbbb"):
        saved(text + written({"b.time_a": [1]}, commit="b" * 40))


def one_row(*row, version=2):
    return {"commit_hash": "a", "version": version, "result_columns": ["result", "params"], "results": {"time_a": row}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({**MACHINE, "version": 1}, "a machine's description"),
        ({"b.time_a": {"param_names": []}, "version": 2}, "list of benchmarks"),
        (one_row([1], [], version=3), "not valid .version"),
        (one_row([1], [["1", "2"]]), "1 results for 2 combinations"),
        (one_row([1], 5), "the results of 'time_a' are not valid"),
        (one_row(None, [["1", "2"]] * 200), "over 20,000 benchmarks"),
        (one_row(None, [["x" * 10_000], ["1"] * 10_000]), "16 MB of names"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        saved(content)
