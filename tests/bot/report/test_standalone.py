import re

import pytest
from markdown_it import MarkdownIt

from drperf.bot.report.standalone import html_report, markdown_report
from drperf.perf.judge import judge
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.evidence import CompileCost, Fault, Program, ShapeTiming
from drperf.perf.model.results import Results
from tests.perf.judge.lab import Lab, case, healthy, only

HOSTILE = "<script>alert(1)</script>|`@octocat\u202e"


def results_of(lab):
    lab.measure()
    return Results.of(lab.comparison, tuple(lab.rounds), lab.judgement)


def markdown_as_html(results):
    return MarkdownIt("commonmark").enable("table").render(markdown_report(results))


def test_a_comparison_shows_the_finding_its_interval_the_rounds_and_the_diff():
    old, new = ({"ms": ms, "program": Program(code=f"start()\n{call}\n")} for ms, call in ((10, "a()"), (12, "b()")))
    results = results_of(Lab(old, new))
    page = html_report(results)
    finding = next(f for f in results.findings if f.verdict == "real")
    assert "2 New Failures" in page and f"95% interval: {finding.interval[0]:+.1%} to" in page
    assert '<span class="dropped">-a()</span>' in page and '<span class="added">+b()</span>' in page
    assert len(re.findall(r'<td data-value="\d+">\d', page)) == 2 * len(results.rounds)
    assert set(re.findall(r'href="#([\w-]+)"', page)) == set(re.findall(r' id="([\w-]+)"', page))
    assert not re.search(r'(src|href)="(?!#|data:)', page)
    assert markdown_as_html(results).count("<td>real</td>") == 2


def test_a_stack_counts_a_fault_once_and_gives_each_commit_its_part():
    slow = only({"ms": 12}, mode="backed")
    results = results_of(Lab(healthy, slow, slow))
    text = markdown_report(results)
    assert text.startswith("# ❌ 1 New Failure · 4 cells measured, 0 excused\n")
    assert text.index("NEW FAILURE") < text.index("FROM LOWER IN THE STACK")
    assert 'id="commit-2"' in html_report(results)


def test_a_run_shows_cells_gaps_and_logs():
    failure = {"status": "error", "fault": Fault(cause="run", message="no kernel", log="Traceback: deep down")}

    def tree(run):
        return failure if run.case == "decoder" else {"ms": 11 if run.mode == "unbacked" else 10}

    results = results_of(Lab(tree, cases=[case(), case("decoder")], noise=0))
    page, text = html_report(results), markdown_report(results)
    assert "Traceback: deep down" in page and "+10.0%" in page
    assert "10.0% slower [" in text and "| `decoder` | backed | error |" in text


@pytest.mark.parametrize("as_html", [html_report, markdown_as_html])
def test_text_from_pr_code_stays_text(as_html):
    fault = Fault(cause="run", message=HOSTILE, log=HOSTILE, file=HOSTILE, source=HOSTILE, expression=HOSTILE)
    page = as_html(results_of(Lab(healthy, {"status": "error", "fault": fault}, cases=[case(HOSTILE)])))
    assert "&lt;script&gt;alert" in page and "<script>alert" not in page and "\u202e" not in page


def test_timings_that_are_no_numbers_and_an_empty_selection_still_give_a_report():
    assert "No Result" in html_report(results_of(Lab(healthy, {"turns_ms": [[float("nan")], [], [-1.0]]})))
    empty = Comparison(trees=(Tree(tree="t"),), cases=(), runner="cpu")
    results = Results.of(empty, (), judge(empty, ()))
    assert "no case is selected" in html_report(results) and "no case is selected" in markdown_report(results)


def test_compile_phases_and_sweeps_are_shown():
    cost = CompileCost(unit="s", phases={"Dynamo": 4, "Inductor": 16})
    sweep = [ShapeTiming(sizes={"batch": 1}, wall_ms=(2, 3, 9)), ShapeTiming(sizes={"batch": 64}, failure="too big")]
    results = results_of(Lab({"compile_cost": cost, "sweep": sweep}))
    page = html_report(results)
    assert "<h2>encoder: batch=1</h2>\n<table>" in markdown_as_html(results) and "<h3>encoder: batch=64</h3>" in page
    assert "<td>Compiling in Inductor</td><td>16.0 s</td>" in page
    assert "batch=1</td><td>3.00 ms</td>" in page and "batch=64</td><td>too big</td>" in page


def test_each_benchmark_of_a_command_has_its_row_and_its_rounds():
    suite = Case(name="suite", command="pytest", modes=("eager",), metrics=("latency",))
    old, new = ({"status": "ok", "benchmarks_ms": {"parse": [ms], "dump": [1.0]}} for ms in (10.0, 13.0))
    results = results_of(Lab(old, new, cases=[suite]))
    assert "| `suite[parse]` | eager | real |" in markdown_report(results)
    assert html_report(results).count("10.0 → 13.0 ms</td>") == 1 + len(results.rounds)
