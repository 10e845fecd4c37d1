"""Sound results with one value changed: each is refused with a message, or is judged and shown."""

import copy
import json
import math

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from drperf.bot.cli import main
from drperf.bot.report.markdown import render_comment
from drperf.bot.report.standalone import html_report
from drperf.bot.runners.interface import RunnerError
from drperf.bot.runners.results import check_round, parse_result
from drperf.perf.formats.export import export_csv, export_v3
from drperf.perf.formats.read import read_results, read_saved
from drperf.perf.formats.saved import LATENCY
from drperf.perf.judge import judge
from drperf.perf.model.evidence import CompileCost, Output, Program, Round, ShapeTiming
from drperf.perf.model.job import Ending, Job
from drperf.perf.model.results import Results
from tests.bot.report.reports import report, section
from tests.perf.judge.lab import Lab, case

ODD = [None, True, 0, -1, 1e-320, 1e308, 10**400, math.nan, math.inf, "", "\0", "\ud800", "x", [], [[]], [0], {}]
odd = st.sampled_from(ODD)
searching = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
READINGS = {
    **dict.fromkeys(("speedup", "device_ms", "call_overhead_us", "ready_s", "graphs"), 2),
    "compile_cost": CompileCost(unit="CPU s", phases={"Dynamo": 4}),
    "outputs": [Output(path="y", shape=(1,), values=(1, 1), rtol=0.1, atol=0.1)],
    "program": Program(kernels=1, extern_calls={"mm": 1}, code="mm()", operators_us={"mm": 1}),
    "sweep": [ShapeTiming(sizes={"batch": 1}, wall_ms=(2,), device_ms=(1,))],
}


def results_of(lab):
    return Results.of(lab.measure().comparison, tuple(lab.rounds), lab.judgement)


OURS = results_of(Lab(READINGS, READINGS | {"ms": 15}))
FILES = {
    "ours": json.loads(results_of(Lab(READINGS, cases=[case(modes=["backed"])])).model_dump_json(exclude_none=True)),
    "pyperf": {
        "metadata": {"unit": "second"},
        "benchmarks": [{"metadata": {"name": "a"}, "runs": [{"values": [1] * 5}]}],
    },
    "pytest": {
        "commit_info": {"id": "c"},
        "benchmarks": [{"name": "a", "stats": {"median": 1, "iqr": 0.1, "rounds": 9}}],
    },
    "v3": [
        {
            "benchmark": {"name": "suite", "extra_info": {"device": "cpu"}},
            "model": {"name": "a"},
            "metric": {"name": name, "benchmark_values": [1, 2]},
        }
        for name in ("abs_latency", "graph_breaks", "speedup")
    ],
}


def paths(value, start=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*start, key)
        yield from paths(value[key], (*start, key))


def changed(document, path, value):
    inner = document = copy.deepcopy(document)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return json.dumps(document)


def drperf(*words):
    done = CliRunner().invoke(main, list(map(str, words)))
    assert "Traceback" not in done.output and isinstance(done.exception, SystemExit | None), done.output
    return done.exit_code


def check_file(folder, sound, content):
    (folder / "old").write_text(sound)
    (folder / "new").write_text(content)
    for pair in (("old", "new"), ("new", "old")):
        drperf("diff", *(folder / name for name in pair), "--json", folder / "diff.json")
    drperf("export", folder / "new", "--csv", folder / "out.csv", "--v3-json", folder / "out.json")


@pytest.mark.parametrize("kind", FILES)
@searching
@given(data=st.data(), value=odd)
def test_any_json_file_is_judged_or_refused(tmp_path, kind, data, value):
    sound = FILES[kind]
    check_file(tmp_path, json.dumps(sound), changed(sound, data.draw(st.sampled_from(list(paths(sound)))), value))


@searching
@given(
    st.lists(st.sampled_from([*',;"\n\r-.0 a', "1e999", "1e-320", "9" * 400, "nan", "name", "cpu,a,8,"]), max_size=9)
)
def test_any_csv_is_judged_or_refused(tmp_path, pieces):
    header = "dev,name,batch_size,abs_latency\n"
    check_file(tmp_path, f"{header}cpu,a,8,1.5\n", f"{header}cpu,a,8,{''.join(pieces)}")


ROUNDS = [json.loads(taken.model_dump_json(exclude_none=True)) for taken in OURS.rounds]
ROUND_PATHS = [
    path for path in paths(ROUNDS[0]) if path[:1] != ("samples",) or path[1:2] == (len(ROUNDS[0]["samples"]) - 1,)
]


def check_rounds(path, value):
    comparison, rounds = OURS.comparison, []
    try:
        for sound in ROUNDS:
            content = changed(sound, path, value) if path in paths(sound) else json.dumps(sound)
            rounds.append(parse_result(content.encode(), Round, "round"))
            check_round(rounds[-1], Job(comparison=comparison))
    except RunnerError:
        return
    found = judge(comparison, rounds, "it ended")
    own = section(*found.findings, comparison=comparison, pair=comparison.pairs[0], cells=found.cells, gaps=found.gaps)
    results = Results.of(comparison, tuple(rounds), found)
    assert render_comment(report(sections=(own,))) and html_report(results)
    assert Results.model_validate_json(results.model_dump_json()).outcome == found.outcome


@searching
@given(st.sampled_from(ROUND_PATHS), odd)
def test_any_round_from_a_runner_is_refused_or_judged_and_shown(path, value):
    check_rounds(path, value)


@pytest.mark.parametrize("count", ["graphs", "graph_breaks"])
def test_a_count_that_no_float_can_hold_is_refused(count):
    with pytest.raises(RunnerError, match=count):
        parse_result(changed(ROUNDS[0], ("samples", 0, count), 10**400).encode(), Round, "round")


def test_a_nul_from_a_runner_reaches_no_database():
    content = Ending(settled=False, reason="a\0 \\u0000 \\\0").model_dump_json().encode()
    assert parse_result(content, Ending, "ending").reason == "a\ufffd \\u0000 \\\ufffd"


@settings(searching, max_examples=25)
@given(st.text("=+@'\",;|#模a", min_size=1, max_size=5) | st.sampled_from(["sum", "mean"]), st.floats(0.001, 1e5))
def test_what_is_written_reads_back(tmp_path, name, ms):
    results = results_of(Lab({"ms": ms}, cases=[case(name, modes=["backed"])], noise=0))
    results.write(tmp_path / "ours")
    assert read_results(tmp_path / "ours").model_dump() == results.model_dump()
    job = Job(comparison=results.comparison, rounds=results.rounds)
    assert Job.unpack(job.pack()).model_dump() == job.model_dump()
    for export in (export_csv, export_v3):
        export(results, tmp_path / "theirs")
        (only,) = read_saved(tmp_path / "theirs").benchmarks
        assert (only.name, only.measures[LATENCY].values[0]) == (name, pytest.approx(ms, rel=0.25))
