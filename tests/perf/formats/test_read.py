import gzip
import json

import pyperf
import pytest

from drperf.perf.errors import InputError
from drperf.perf.formats import read
from drperf.perf.formats.read import read_saved
from drperf.perf.formats.saved import LATENCY

CLEAN = (
    "dev,name,batch_size,speedup,abs_latency,compilation_latency,dynamo_peak_mem,graph_breaks\n"
    "cuda,café,8,1.5,1234.5,20.25,0.5,2\n"
    "cuda,org/llm-0.6B,0,0.0,0.0,0,0,0\n"
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",").replace("0,6B", "0.6B")


def values(benchmark):
    return {quantity.name: measure.values for quantity, measure in benchmark.measures.items()}


def test_a_performance_csv_is_read_by_header_with_its_units_and_its_zero_row(saved):
    ran, failed = saved(CLEAN).benchmarks
    assert values(ran) == {
        "speedup": (1.5,),
        "latency": (1234.5,),
        "compile_time": (20.25,),
        "memory": (pytest.approx(0.5e9 / 2**20),),
        "graph_breaks": (2,),
    }
    assert (failed.name, failed.ran, failed.measures) == ("org/llm-0.6B", False, {})


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-32"),
        gzip.compress(CLEAN.encode(), mtime=0),
        EUROPEAN,
        "sep=;\n" + EUROPEAN.replace("1234,5", "1.234,5"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("abs_latency", "Abs Latency").replace("name", "NAME").replace("cuda", "CUDA"),
        CLEAN.replace("abs_latency", "abs_latency (s)").replace("1234.5", "1.2345"),
        CLEAN.replace("\n", "\n\n,,,,,,,\n").replace(",", " , "),
        "Nightly run, by name; all GPUs\n\n" + CLEAN,
        CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
    ],
    ids=range(15),
)
def test_a_csv_as_people_save_it_reads_as_the_clean_one(saved, content):
    assert saved(content) == saved(CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name;abs_latency\na;1,234\n", "line 2, `abs_latency`: '1,234' could be a decimal or thousands"),
        ("name;abs_latency\na;1,5\nb;2.25\n", "both decimal points"),
        ("name;abs_latency\na;1.712.091\n", "regrouped"),
        ("name,abs_latency\na,1,5\n", "line 2: has 3 cells under 2 columns"),
        ("name,speedup,abs_latency\na,1.5\n", "line 2: has 2 cells under 3 columns"),
        ('abs_latency,name\n1,"a\n2,b\n', "check its quotes"),
        ("name,abs_latency\na,12 ms\n", "'12 ms' is not a number"),
        ("name,speedup,abs_latency (ticks)\na,1,12\n", "unit that is not known"),
        ("name,abs_latency,abs_latency\na,1,2\n", "twice"),
        ("name,abs_latency\na,1\nTotal,1\n", "line 3: names no model"),
        ("name,accuracy\na,\n", "line 2, `accuracy`"),
        ("name,abs_latency\n", "holds no results"),
        ("model,time\na,1\n", "needs a header with `name`"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "line 3 is not UTF-16"),
        (CLEAN.encode() + "cpu,a".encode("utf-16-le"), "mixes UTF-16 with other text"),
        (b"PK\x03\x04", "workbook"),
        ("", "is empty"),
        ('{"benchmarks": [{"name": "a", "stats": {"med', "not valid JSON at line 1"),
        ('{"benchmarks": [{"name": "a", "stats": {"median": true}}]}', "benchmarks.0.stats.median"),
        ('{"benchmarks": [], "benchmarks": []}', "`benchmarks` twice"),
        ('My run\n{"benchmarks": []}', "text above its JSON"),
        ('[{"model": {"name": "a"}, "metric": {"name": "speedup"}}]', "record 1 has no `metric.benchmark_values`"),
        ('{"format": 2, "outcome": "pass"}', "not a result file of format 1"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda given: str(given)[:30],
)
def test_what_cannot_be_read_surely_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match="results: ") as error:
        saved(content)
    assert cause in str(error.value)


def test_the_size_limit_holds_after_unpacking(saved, monkeypatch):
    monkeypatch.setattr(read, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than"):
        saved(gzip.compress(CLEAN.encode() + b"\n" * 1000))


def test_appended_rows_are_samples_and_a_zero_row_joins_its_model(saved):
    header = "dev,name,batch_size,speedup,abs_latency\n"
    (only,) = saved(f"{header}cpu,a,8,2,10\ncpu,a,0,0,0\n{header}cpu,a,8,2,11\n").benchmarks
    assert values(only)["latency"] == (10, 11)
    assert [word is None for word in only.checks["status"]] == [True, False, True]


def test_v3_records_are_read_from_lines_and_arrays_alike(saved):
    def record(model, metric, **given):
        return {"benchmark": {"name": "suite"}, "model": {"name": model}, "metric": {"name": metric, **given}}

    lines = [
        record("a", "load_time(s)", benchmark_values=[2, 3]),
        [record("b", "accuracy", extra_info={"benchmark_values": ["fail_accuracy"]})],
        record("c", "abs_latency", benchmark_values=[0]),
    ]
    a, b, c = saved("\n".join(map(json.dumps, lines))).benchmarks
    assert (values(a), b.checks["accuracy"], c.ran) == ({"load_time": (2000, 3000)}, ("fail_accuracy",), False)


def test_pyperf_files_give_the_means_that_pyperf_reads(shared_data):
    for path in (shared_data / "results/pyperf").glob("bm-*.json"):
        suite = pyperf.BenchmarkSuite.load(str(path))
        ours = {each.name: each.measures[LATENCY].values for each in read_saved(path).benchmarks}
        assert list(ours) == suite.get_benchmark_names()
        for name, own in ours.items():
            assert len(own) == 20
            assert sum(own) / 20 == pytest.approx(suite.get_benchmark(name).mean() * 1000)


def test_every_public_file_is_detected_but_the_incomplete_one(shared_data):
    for path in (shared_data / "results").glob("*/*"):
        if path.name == "mock.json":
            with pytest.raises(InputError, match="not complete"):
                read_saved(path)
        else:
            assert read_saved(path).kind.startswith(path.parent.name)


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("read.MAX_CSV_CHARACTERS", CLEAN, "a CSV may have"),
        ("pytorch_csv.MAX_CSV_ROWS", CLEAN * 2, "over 3 rows"),
        ("pytorch_csv.MAX_CSV_CELLS", CLEAN, "or 3 cells"),
        ("limits.MAX_RESULTS", "name,speedup\na,1\nb,1\nc,1\nd,1\n", "over 3 benchmarks"),
        ("limits.MAX_JSON_OBJECTS", '{"a": [{}, {}, {}]}', "over 3 JSON objects"),
        ("limits.MAX_JSON_VALUES", '{"a": [1, 2, 3]}', "or 3 values"),
        ("read.MAX_JSON_OBJECTS", "{} 1 2 3", "over 3 records"),
    ],
)
def test_a_file_that_would_fill_the_memory_once_parsed_is_refused(saved, monkeypatch, limit, content, message):
    monkeypatch.setattr(f"drperf.perf.formats.{limit}", 3)

    with pytest.raises(InputError, match=message):
        saved(content)


def test_commas_and_brackets_in_text_do_not_count_as_values(saved, monkeypatch):
    monkeypatch.setattr("drperf.perf.formats.limits.MAX_JSON_VALUES", 10)
    name = 'f("{[,' * 10

    assert saved(json.dumps({"benchmarks": [{"name": name, "stats": {"median": 1}}]})).benchmarks[0].name == name


def test_an_emoji_halves_the_limit_since_it_widens_the_whole_text(saved, monkeypatch):
    monkeypatch.setattr(read, "MAX_BYTES", 1000)

    assert saved(CLEAN + "\n" * 600).benchmarks
    with pytest.raises(InputError, match="has emoji"):
        saved(CLEAN.replace("café", "🚀") + "\n" * 600)
