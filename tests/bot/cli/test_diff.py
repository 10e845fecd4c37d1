import csv
import json
import random
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from drperf.bot.cli import main
from drperf.perf.diff.unpaired import change_between
from drperf.perf.formats.read import read_saved
from drperf.perf.formats.saved import LATENCY, Measure
from drperf.perf.model.results import Results
from tests.perf.judge.lab import WRONG, Lab, case, fails, only

PERFORMANCE = "dev,name,batch_size,speedup,abs_latency\n"


def drperf(*args):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, env={"COLUMNS": "300"})


@pytest.fixture
def diff(tmp_path):
    def diff(old, new, *options):
        paths = []
        for name, given in (("old", old), ("new", new)):
            paths.append(tmp_path / name if isinstance(given, str) else given)
            if isinstance(given, str):
                paths[-1].write_text(given)
        ran = drperf("diff", *paths, "--json", tmp_path / "diff.json", *options)
        findings = json.loads((tmp_path / "diff.json").read_text())["findings"] if ran.exit_code != 2 else []
        return SimpleNamespace(
            status=ran.exit_code,
            text=ran.output,
            by={(f["case"], f["metric"]): f for f in findings},
            notable={(f["cell"], f["metric"]): f["verdict"] for f in findings if f["verdict"] != "unchanged"},
        )

    return diff


def rows(**latencies):
    return PERFORMANCE + "".join(f"cuda,{name},8,1.5,{ms}\n" for name, own in latencies.items() for ms in own)


def v3(**metrics):
    return json.dumps(
        [{"model": {"name": "m"}, "metric": {"name": n, "benchmark_values": v}} for n, v in metrics.items()]
    )


def saved_run(path, *trees, cases=None, rounds=4):
    lab = Lab(*trees, cases=cases).measure(at_least=rounds)
    Results.of(lab.comparison, tuple(lab.rounds), lab.judgement).write(path)
    return path


def test_a_slowdown_blocks_and_added_and_removed_names_are_listed(diff):
    found = diff(rows(a=[10, 10.1, 9.9, 10], gone=[1]), rows(A=[12, 12.1, 11.9, 12], fresh=[1]))
    assert found.status == 1
    assert found.notable == {("a", "latency"): "real", ("gone", "status"): "removed", ("fresh", "status"): "new"}
    low, high = found.by["a", "latency"]["interval"]
    assert 0.15 < low < found.by["a", "latency"]["change"] == pytest.approx(0.2, abs=0.001) and 0.2 < high < 0.25
    assert "a: latency 10.0 ms → 12.0 ms, 20.0% slower" in found.text
    assert "gone: only the old file has it" in found.text


@pytest.mark.parametrize(("ms", "verdict", "status"), [(10.1, "unchanged", 0), (12, "no_result", 3), (25, "real", 1)])
def test_one_sample_gives_no_interval_and_says_so(diff, ms, verdict, status):
    found = diff(rows(a=[10]), rows(a=[ms]))
    finding = found.by["a", "latency"]
    assert (finding["verdict"], finding["interval"], found.status) == (verdict, None, status)
    assert "too few samples for an interval" in found.text


def test_a_threshold_can_be_set(diff):
    assert diff(rows(a=[10]), rows(a=[12]), "--threshold", "latency=25%").status == 0
    assert diff(rows(a=[10]), rows(a=[12]), "--threshold", "speed=25%").status == 2


def test_a_zero_row_is_a_failure_and_never_a_speed_up(diff):
    zero = "cuda,b,0,0.000000,0.000000\n"
    assert diff(rows(a=[1], b=[5]), rows(a=[1]) + zero).notable == {("b", "status"): "real"}
    assert diff(rows(a=[1]) + zero, rows(a=[1], b=[5])).notable == {("b", "status"): "improved"}
    assert diff(rows(a=[1]) + zero, rows(a=[1]) + zero).notable == {("b", "status"): "broken_trunk"}
    assert diff(PERFORMANCE + zero, PERFORMANCE + zero).status == 3


@pytest.mark.parametrize(
    "new", [rows(b=[10]), rows(a=["nan"]), rows(a=[-1]), rows(a=[""]), rows(a=[10]).replace("8", "16")]
)
def test_what_cannot_be_compared_is_no_result(diff, new):
    assert diff(rows(a=[10]), new).status == 3


def test_accuracy_files_are_judged_by_word_and_by_graph_breaks(diff):
    old = (
        "name,accuracy,graph_breaks\na,pass,0\nb,fail_to_run,0\nc,fail_to_run,0\nd,fail_accuracy,4\ne,pass,3\nf,pass,0"
    )
    new = "name,accuracy,graph_breaks\na,fail_accuracy,0\nb,fail_to_run,0\nc,OOM,0\nd,fail_accuracy,40\ne,PASS,0\n"
    assert diff(old, new + "f,pass_due_to_skip,0").notable == {
        ("a", "accuracy"): "real",
        ("b", "status"): "broken_trunk",
        ("c", "status"): "real",
        ("d", "accuracy"): "broken_trunk",
        ("d", "graph_breaks"): "real",
        ("e", "graph_breaks"): "improved",
        ("f", "status"): "real",
    }


def test_units_are_converted_and_directions_are_known(diff):
    old = v3(
        **{"latency(s)": [1, 1.01, 1], "tokens_per_sec": [100, 101, 100], "peak_mem(gib)": [1], "score": [9, 9, 9]}
    )
    new = v3(
        **{"latency(ms)": [1000, 1010, 1000], "tokens_per_sec": [70, 71, 70], "peak_mem(mb)": [512], "score": [6, 6, 6]}
    )
    found = diff(old, new)
    assert found.notable == {("m", "throughput"): "real", ("m", "memory"): "improved", ("m", "score"): "skipped"}
    assert found.by["m", "throughput"]["change"] == pytest.approx(-0.3, abs=0.01)
    assert diff(old, new, "--higher-is-better", "score").notable["m", "score"] == "real"
    assert diff(old, new, "--lower-is-better", "score").notable["m", "score"] == "improved"


def test_speedup_is_judged_only_where_there_is_no_latency(diff):
    assert diff("name,speedup\na,3\n", "name,speedup\na,1\n").notable == {("a", "speedup"): "real"}
    assert diff("name,speedup,abs_latency\na,3,10\n", "name,speedup,abs_latency\na,1,10\n").notable == {}


def test_rows_of_one_name_are_matched_by_what_tells_them_apart(diff):
    old, new = PERFORMANCE + "cuda,a,8,1,10\ncuda,a,64,1,80\n", PERFORMANCE + "cuda,a,64,1,200\ncuda,a,8,1,10\n"
    assert diff(old, new).notable == {("a[batch_size=64]", "latency"): "real"}


def test_noise_excuses_a_change_only_where_the_old_file_has_it_too(diff):
    wild = [9, 15, 10, 14, 11, 16]
    assert diff(rows(a=[8, 14, 9, 13, 10, 15]), rows(a=wild)).notable == {("a", "latency"): "unstable"}
    assert diff(rows(a=[10] * 6), rows(a=wild)).notable == {("a", "latency"): "no_result"}


def test_real_files_of_other_tools(diff, shared_data):
    (slow,), (fast,) = ((shared_data / "results/pyperf").glob(f"*{version}*") for version in ("3.10.4", "3.11.0b3"))
    assert set(diff(fast, slow).notable.values()) == {"real"}
    assert set(diff(slow, fast).notable.values()) == {"improved"}
    folder = shared_data / "results/pytest-benchmark"
    assert diff(*sorted(folder.glob("000*"))).notable == {}
    two_macs = folder / "pytest_output.json", folder / "pytest_several_units.json"
    assert diff(*two_macs).notable["bench.py::test_fib_10", "machine"] == "no_result"
    found = diff(*two_macs, "--across-machines")
    finding = found.by["bench.py::test_fib_10", "latency"]
    assert (finding["verdict"], finding["old"], finding["unit"]) == ("real", pytest.approx(0.0223), "ms")


def test_halves_of_one_pyperf_run_never_block(shared_data):
    rng = random.Random(0)
    for path in sorted((shared_data / "results/pyperf").glob("bm-*.json")):
        for benchmark in read_saved(path).benchmarks:
            for _ in range(50):
                values = tuple(rng.sample(benchmark.measures[LATENCY].values, 20))
                assert change_between(LATENCY, Measure(values[:10]), Measure(values[10:]), 0.03, 3).verdict != "real"


def test_our_own_files_are_judged_cell_by_cell(diff, tmp_path):
    old = saved_run(tmp_path / "a.json", {})
    found = diff(old, saved_run(tmp_path / "b.json", only({"ms": 30}, mode="unbacked")))
    assert [key for key, verdict in found.notable.items() if verdict == "real"] == [
        ("encoder[tag=unbacked]", "latency")
    ]
    assert "encoder unbacked: latency" in found.text
    pinned = saved_run(tmp_path / "c.json", only({"shapes": "specialized", "ms": 5}, mode="unbacked"))
    notable = diff(old, pinned).notable
    assert [notable["encoder[tag=unbacked]", metric] for metric in ("shapes", "latency")] == ["real", "skipped"]


def test_no_input_is_overwritten(tmp_path):
    path = saved_run(tmp_path / "a.json", {})
    before = path.read_bytes()
    assert drperf("diff", path, path, "--json", path).exit_code == drperf("export", path, "--csv", path).exit_code == 2
    assert path.read_bytes() == before


@pytest.mark.parametrize("option", ["--csv", "--v3-json"])
def test_exports_read_back_as_what_was_measured(diff, tmp_path, option):
    cases = [case(name) for name in ("=cmd()", "broken", "wrong")]
    head = {"broken": fails(), "wrong": WRONG}
    source = saved_run(tmp_path / "a.json", {}, lambda run: head.get(run.case, {}), cases=cases)
    assert drperf("export", source, option, tmp_path / "head").exit_code == 0
    assert drperf("export", source, option, tmp_path / "base", "--base").exit_code == 0

    found = diff(source, tmp_path / "head")
    for metric, value, within in (("latency", 10, 0.2), ("compile_time", 20, 1e-6), ("memory", 500, 1e-5)):
        assert found.by["=cmd()", metric]["new"] == pytest.approx(value, rel=within)
    failed = {cell for (cell, metric), v in diff(tmp_path / "base", tmp_path / "head").notable.items() if v == "real"}
    assert failed == {f"{name}[tag={mode}]" for name in head for mode in ("backed", "unbacked")}


def test_the_csv_has_upstreams_columns_and_keeps_a_formula_as_text(tmp_path):
    names = ["=1+1", "+a", "-a", "@a", "plain"]
    source = saved_run(tmp_path / "a.json", {}, cases=[case(name, modes=["backed"]) for name in names], rounds=1)
    drperf("export", source, "--csv", tmp_path / "out.csv")
    header, *lines = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[:8] == [
        "dev",
        "name",
        "batch_size",
        "tag",
        "speedup",
        "abs_latency",
        "compilation_latency",
        "compression_ratio",
    ]
    assert [line[1] for line in lines] == ["'=1+1", "'+a", "'-a", "'@a", "plain"]
    assert [each.name for each in read_saved(tmp_path / "out.csv").benchmarks] == names


@pytest.mark.parametrize(("was", "verdict"), [("fail_to_run", "real"), ("pass_due_to_skip", "new")])
def test_wrong_outputs_are_no_fix_of_what_did_not_run(diff, was, verdict):
    found = diff(f"name,accuracy\na,{was}\n", "name,accuracy\na,fail_accuracy\n")
    assert found.notable == {("a", "accuracy"): verdict}


def test_wrong_outputs_that_the_old_file_did_not_check_are_no_pass(diff):
    found = diff("name,graph_breaks\na,0\n", "name,accuracy,graph_breaks\na,fail_accuracy,0\n")
    assert (found.status, found.notable) == (3, {("a", "accuracy"): "no_result"})


def test_a_file_that_lost_its_timings_is_no_pass(diff):
    found = diff("name,abs_latency,graph_breaks\na,10,0\n", "name,latency,graph_breaks\na,100,0\n")
    assert (found.status, found.notable) == (3, {("a", "latency"): "no_result"})


@pytest.mark.parametrize("others", [(4,), (2, 4)])
def test_a_zero_row_is_the_failure_of_the_batch_size_that_is_gone(diff, others):
    kept = PERFORMANCE + "".join(f"cuda,a,{batch},1.5,10\n" for batch in others)
    found = diff(kept + "cuda,a,8,1.5,20\n", kept + "cuda,a,0,0,0\n")
    assert found.notable == {("a[batch_size=8]", "status"): "real"}


@pytest.mark.parametrize(
    ("row", "metric", "verdict"), [("cpu,a,0,0,0", "status", "real"), ("cpu,a,1,1.5,90", "latency", "no_result")]
)
def test_a_model_on_two_devices_is_matched_by_its_device(diff, row, metric, verdict):
    found = diff(rows(a=[10]) + "cpu,a,2,1.5,20\n", rows(a=[10]) + row)
    assert found.notable == {("a[device=cpu]", metric): verdict}


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        *((name, "real") for name in ("samples_per_s", "tokens_per_ms", "images / min")),
        *((name, "skipped") for name in ("latency_speedup", "mem_saved(MB)", "tokens_per_gb")),
        ("time_per_section", "improved"),
    ],
)
def test_a_fall_is_an_improvement_only_of_a_cost(diff, name, verdict):
    found = diff(v3(**{name: [100, 101, 99]}), v3(**{name: [50, 51, 49]}))
    assert [finding["verdict"] for (_, metric), finding in found.by.items() if metric != "status"] == [verdict]


def test_a_terminal_with_no_unicode_gets_the_same_verdict(tmp_path):
    (path := tmp_path / "run.csv").write_text(rows(a=[10]))
    ran = CliRunner(charset="latin-1").invoke(main, ["diff", str(path), str(path)], catch_exceptions=False)
    assert ran.exit_code == 0 and "No New Failures" in ran.output


def pyperf_on(seconds, **metadata):
    return {"metadata": {"name": "m", **metadata}, "benchmarks": [{"runs": [{"values": [seconds]}]}]}


def pytest_on(seconds, **machine):
    return {"machine_info": machine, "benchmarks": [{"name": "m", "stats": {"median": seconds}}]}


def v3_on(seconds, arch=None, **runner):
    metric = {"name": "abs_latency", "benchmark_values": [seconds]}
    return {"benchmark": {"name": "m", "extra_info": {"arch": arch}}, "metric": metric, "runners": [runner]}


@pytest.mark.parametrize(
    ("on", "old", "new", "named"),
    [
        (pyperf_on, {"platform": "macOS-13-arm64"}, {"platform": "Linux-5.4-x86_64"}, "was arm64 and is x86_64"),
        (pyperf_on, {"cpu_count": 8}, {"cpu_count": 20}, "CPU count was 8 and is 20"),
        (pytest_on, {"cpu": {"brand": "Xeon"}}, {"cpu": {"brand_raw": "EPYC"}}, "CPU was Xeon and is EPYC"),
        (v3_on, {"gpu_info": "A100"}, {"gpu_info": "H100"}, "GPU was A100 and is H100"),
        (v3_on, {"arch": "A100"}, {"arch": "H100"}, "was A100 and is H100"),
        (v3_on, {"name": "Pixel 8", "type": "Android 14"}, {"name": "S22", "type": "Android 14"}, "Pixel 8 and is S22"),
        (pyperf_on, {"hostname": "a", "platform": "Linux-5-x86_64"}, {"hostname": "b", "platform": "Linux-6"}, None),
        (pytest_on, {"node": "a", "machine": "AMD64"}, {"node": "b", "machine": "x86_64", "system": "Linux"}, None),
        (v3_on, {"name": "i-0a", "gpu_info": "H100"}, {"name": "i-0b", "gpu_info": "H100"}, None),
    ],
)
def test_other_hardware_is_no_result_and_another_host_is_judged(diff, on, old, new, named):
    before, same, slower = json.dumps(on(1, **old)), json.dumps(on(1, **new)), json.dumps(on(3, **new))

    assert (diff(before, same).status, (found := diff(before, slower)).status) == ((3, 3) if named else (0, 1))
    assert (named or "NEW FAILURE") in found.text
    assert diff(before, slower, "--across-machines").status == 1


def test_our_files_and_their_exports_name_their_gpu(diff, tmp_path):
    saved = json.loads(saved_run(tmp_path / "a.json", {}).read_text())

    def on(gpu, host):
        environment = {"device": "cuda", "device_name": gpu, "host": host}
        return json.dumps(saved | {"rounds": [taken | {"environment": environment} for taken in saved["rounds"]]})

    assert diff(on("H100", "a"), on("H100", "b")).status == 0
    assert "GPU was A100 and is H100" in diff(on("A100", "a"), on("H100", "a")).text
    drperf("export", tmp_path / "old", "--v3-json", tmp_path / "v3")
    assert "GPU was A100 and is H100" in diff(tmp_path / "v3", tmp_path / "new").text


def test_weights_that_the_code_changed_are_measured_and_another_cast_is_no_result(diff, tmp_path):
    def run(name, dtype, weights):
        path = saved_run(tmp_path / name, {}, cases=[case("m", dtype=dtype)])
        path.write_text(path.read_text().replace('"weights":null', f'"weights":"{weights}"'))
        return path

    plain = run("plain", None, "float32")
    changed = diff(plain, run("changed", None, "bfloat16, float32"))
    assert changed.status == 0
    assert "the weights were float32 and are bfloat16, float32" in changed.by["m", "latency"]["reason"]
    assert diff(run("cast", "float32", "float32"), plain).status == 0
    assert diff(run("half", "bfloat16", "bfloat16"), plain).status == 3
