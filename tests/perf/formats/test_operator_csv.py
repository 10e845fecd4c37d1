import pytest

from drperf.perf.errors import InputError
from drperf.perf.formats.saved import MEMORY
from drperf.perf.formats.timings import timings_ms

HEADER = "Benchmarking Framework,Benchmarking Module Name,Case Name,tag,run_backward,Execution Time"
CLEAN = (
    f"{HEADER},Peak Memory (KB),Memory Bandwidth (GB/s)\n"
    "PyTorch,mul,mul_M8_cpu,short,False,1500.0,0.0,\n"
    "PyTorch,mul,mul_M8_cuda_BACKWARD,short,True,250.0,2048.0,1.5\n"
)


def rows(*times, name="mul_M8", tag="short"):
    return "".join(f'PyTorch,mul,"{name}",{tag},False,{time}\n' for time in times)


def test_times_are_microseconds_and_a_memory_of_zero_is_not_measured(saved):
    found = saved(CLEAN)
    assert timings_ms(found) == {"mul_M8_cpu": (1.5,), "mul_M8_cuda_BACKWARD": (0.25,)}
    assert MEMORY not in found.benchmarks[0].measures and found.benchmarks[1].measures[MEMORY].values == (2,)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ",").replace("True", "TRUE"),
        ("Nightly\n\n" + CLEAN.replace(",", "\t")).encode("utf-16"),
        CLEAN.replace("Case Name", "case_name").replace("Execution Time", "ExecutionTime"),
        CLEAN.replace("Time", "Time (ms)").replace("1500.0", "1.5").replace("250.0", "0.25"),
        CLEAN.replace("_BACKWARD", ""),
    ],
    ids=range(5),
)
def test_it_reads_the_same_as_people_save_it(saved, content):
    assert saved(content) == saved(CLEAN)


def test_appended_rows_are_samples_and_tags_tell_cases_apart(verdicts):
    old = f"{HEADER}\n{rows(10, 10.1, 9.9)}{rows(50, tag='long')}"
    new = f"{HEADER}\n{rows(12, 12.1)}{HEADER}\n{rows(11.9)}{rows(50, tag='long')}"
    assert verdicts(old, new) == {("mul_M8[tag=short]", "latency"): "real"}


def test_names_match_despite_addresses_and_a_spreadsheets_capitals(verdicts):
    old, new = (
        rows(1, name="cat_[<function<lambda>at0x7f10>,2]_outFALSE"),
        rows(3, name="cat_[<function<lambda>at0x7f99>,2]_outFalse"),
    )
    assert list(verdicts(f"{HEADER}\n{old}", f"{HEADER}\n{new}").values()) == ["real"]


@pytest.mark.parametrize("time", ["", "0", "nan"])
def test_a_lost_time_is_no_result(verdicts, time):
    assert verdicts(f"{HEADER}\n{rows(1)}", f"{HEADER}\n{rows(time)}") == {("mul_M8", "latency"): "no_result"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "Total,,,,,1750.0,,\n", "line 4: names no case"),
        (CLEAN.replace("250.0", "fast"), "line 3, `execution_time`"),
        (CLEAN.replace("Time", "Time (ticks)"), "unit that is not known"),
        (CLEAN.replace("(KB)", "(ms)"), "unit that is not known"),
        (CLEAN + "name,abs_latency\na,1\n", "line 4: starts another kind of table"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        saved(content)
