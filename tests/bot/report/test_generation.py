import io
import json

import pytest
from rich.console import Console

from drperf.bot.report.generation import generation_table
from drperf.bot.report.standalone import html_report, markdown_report
from drperf.bot.report.terminal import print_run
from drperf.perf.model.evidence import Fault
from drperf.perf.model.results import Results
from tests.bot.report.test_standalone import HOSTILE, markdown_as_html, results_of
from tests.perf.judge.lab import Lab, case, healthy


def steps(model="Llama"):
    shared = {"model": "@generation:model", "sizes": {"batch": 4, "seq": 32}, "modes": ("backed",)}
    return [case(f"{model}[{step}]").changed(args={"step": step}, **shared) for step in ("prefill", "decode")]


def serving(run):
    return {"ms": 50 if "prefill" in run.case else 8}


def run_of(tree, cases):
    """The results of a run in which each cell takes exactly its `serving` time."""
    lab = Lab(tree, cases=cases)
    lab.measure()
    cells = [
        cell.model_copy(update={"latency_ms": cell.latency_ms and serving(cell)["ms"]}) for cell in lab.judgement.cells
    ]
    return Results.of(lab.comparison, tuple(lab.rounds), lab.judgement.model_copy(update={"cells": tuple(cells)}))


def printed(results):
    console = Console(file=io.StringIO(), width=120)
    print_run(console, results, gaps=False)
    return " ".join(console.file.getvalue().split())


def test_a_models_prefill_and_decode_make_one_row_in_every_output():
    results = run_of(serving, [*steps(), case("encoder")])

    assert "first token next token tokens/s Llama backed 4 32 50.0 ms 8.00 ms 500" in printed(results)
    assert "| `Llama` | backed | 4 | 32 | 50.0 ms | 8.00 ms | 500 |" in markdown_report(results)
    assert "<td>50.0 ms</td><td>8.00 ms</td><td>500</td>" in html_report(results)
    (stored,) = json.loads(results.model_dump_json())["generation"]
    assert (stored["first_token_ms"], stored["tokens_per_s"]) == pytest.approx((50, 500))
    assert Results.model_validate_json(results.model_dump_json()).generation == results.generation


def test_a_step_that_failed_has_no_figure():
    def tree(run):
        return {"status": "error", "fault": Fault(cause="run", message="no")} if "decode" in run.case else serving(run)

    (row,) = generation_table(run_of(tree, steps())).rows

    assert row[-3:] == ("50.0 ms", "–", "–")


def test_a_comparison_has_a_row_for_each_commit():
    results = results_of(Lab(serving, {"ms": 16}, cases=steps(), noise=0))
    speeds = {speed.tree: speed.tokens_per_s for speed in results.generation}
    (pair,) = results.comparison.pairs
    table = generation_table(results)

    assert speeds[pair.base] == pytest.approx(2 * speeds[pair.head], rel=0.01)
    assert table.header[2] == "commit" and [row[:2] for row in table.rows] == [("Llama", "backed")] * 2


def test_other_cases_get_no_table():
    results = results_of(Lab(healthy, cases=[each.changed(model="mine.py:model") for each in steps()]))

    assert "first token" not in (printed(results) + markdown_report(results) + html_report(results)).lower()


@pytest.mark.parametrize("as_html", [html_report, markdown_as_html])
def test_a_models_name_is_escaped(as_html):
    page = as_html(results_of(Lab(serving, cases=steps(HOSTILE))))

    assert "Generation" in page and "<script>alert" not in page
