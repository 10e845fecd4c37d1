import json

import pytest

from drperf.perf.errors import InputError
from drperf.perf.formats.saved import LATENCY, MEMORY
from drperf.perf.formats.timings import timings_ms
from drperf.perf.judge.command_cases import FAILED


def row(time, name="BM_copy/64", **more):
    fields = {"name": name, "run_name": name, "run_type": "iteration", "real_time": time, "cpu_time": 1}
    return {**fields, "time_unit": "ms", **more}


def aggregate(statistic, time):
    fields = {"run_name": "BM_copy/64", "run_type": "aggregate", "aggregate_name": statistic, "repetitions": 9}
    return row(time, f"BM_copy/64_{statistic}", **fields)


def run(*rows, cache=32768, **context):
    caches = [{"type": "Data", "level": 1, "size": cache}]
    return json.dumps({"context": {"num_cpus": 8, "caches": caches, **context}, "benchmarks": rows})


@pytest.mark.parametrize(("unit", "ms"), [("ns", 2e-6), ("us", 2e-3), ("ms", 2), ("s", 2000)])
def test_real_time_is_converted_to_ms(saved, unit, ms):
    assert timings_ms(saved(run(row(2, time_unit=unit)))) == {"BM_copy/64": (pytest.approx(ms),)}


def test_repetitions_are_one_sample_and_aggregates_and_fits_are_none(saved):
    fit = {"name": "BM_copy_BigO", "run_name": "BM_copy", "run_type": "aggregate", "aggregate_name": "BigO"}
    text = run(*map(row, [9, 10, 10, 11, 90]), aggregate("mean", 26), aggregate("cv", 1.4), fit)
    assert timings_ms(saved(text)) == {"BM_copy/64": (10,)}
    assert timings_ms(saved(text + run(row(12)))) == {"BM_copy/64": (10, 12)}


def test_a_file_of_aggregates_is_judged_against_one_of_repetitions(verdicts):
    old = run(*map(row, [9.9, 10, 10, 10, 10.1]))
    steady, noisy = (run(aggregate("mean", 10), aggregate("median", 12), aggregate("stddev", sd)) for sd in (0.1, 9))
    assert verdicts(old, steady) == {("BM_copy/64", "latency"): "real"}
    assert verdicts(old, noisy) == {("BM_copy/64", "latency"): "no_result"}


def test_early_versions_mark_aggregates_only_by_name(saved):
    times = {"BM_a": 1e6, "BM_a_mean": 5, "BM_a_stddev": 5, "BM_running_mean": 2e6}
    text = run(*({"name": name, "real_time": time} for name, time in times.items()), {"name": "BM_a_RMS", "rms": 1})
    assert timings_ms(saved(text)) == {"BM_a": (1,), "BM_running_mean": (2,)}


def test_errors_fail_and_skips_do_not(saved, verdicts):
    def broken(address):
        return run(row(0, "a", error_occurred=True, error_message=f"bad {address}"), row(0, "b", skipped=True))

    assert timings_ms(saved(broken("0x1f"))) == {"a": FAILED}
    assert verdicts(run(row(1, "a")), broken("0x1f"))["a", "status"] == "real"
    assert verdicts(broken("0x1f"), broken("0x2e"))["a", "status"] == "broken_trunk"


def test_counters_do_not_replace_the_keys_that_they_are_named_like(saved):
    text = run(row(3, threads=1, max_bytes_used=2**21, Name=7, Real_Time=8, X=4)).replace('"X"', '"threads"')
    (only,) = saved(text).benchmarks
    assert (only.name, only.measures[LATENCY].values, only.measures[MEMORY].values) == ("BM_copy/64", (3,), (2,))


def test_a_name_that_is_registered_twice_is_two_benchmarks(saved):
    text = run(row(5, "a", family_index=7), row(1, "a", family_index=3))
    assert timings_ms(saved(text)) == {"a[occurrence=1]": (1,), "a[occurrence=2]": (5,)}


def test_another_cpu_gives_no_result_but_another_clock_speed_is_judged(verdicts):
    assert verdicts(run(row(1)), run(row(9), cache=65536))["BM_copy/64", "machine"] == "no_result"
    assert verdicts(run(row(1), mhz_per_cpu=800), run(row(9), mhz_per_cpu=3000)) == {("BM_copy/64", "latency"): "real"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (run(row(1, time_unit="ticks")), "benchmarks.0.time_unit"),
        (run(row(None)), "has no `real_time`"),
        (run(row(1), json_schema_version=2), "json_schema_version"),
        (run(), "holds no results"),
        (run(row(1))[:-2], "ends too early"),
        ('name,iterations,real_time,cpu_time\n"a",1,2,3\n', "--benchmark_out"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        saved(content)
