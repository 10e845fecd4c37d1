import io

from rich.console import Console

from drperf.bot.report.terminal import print_compare, print_run
from drperf.perf.model.comparison import Tree
from drperf.perf.model.evidence import Fault
from tests.bot.report.reports import (
    BRANCH,
    COMPARISON,
    LOWER,
    PAIRS,
    TRUNK,
    UPPER,
    WHY,
    cell,
    finding,
    gap,
    results,
    unchanged,
)


def printed(show, *arguments):
    console = Console(file=io.StringIO(), width=80, color_system=None)
    show(console, *arguments)
    return console.file.getvalue()


def both_modes(case, **unbacked):
    return cell(UPPER, case, "backed"), cell(UPPER, case, "unbacked", **unbacked)


def test_a_gap_is_printed_as_a_change_of_speed():
    run = results(cells=both_modes("Bert", speedup=1.146), gaps=(gap(UPPER, "Bert", 0.07, explanation=WHY),))
    assert (
        "--- Bert ---\n"
        "  backed... 1.226x\n"
        "  unbacked... 1.146x\n"
        "  => diff: -6.5% [-7.4%, -5.7%] unbacked is slower\n"
        "    kernels: 12 → 14\n"
    ) in printed(print_run, run, True)
    assert "--- Bert ---" not in printed(print_run, run, False)


def test_models_are_ranked_by_gap_and_an_unclear_one_says_so():
    changes = {"even": 0.005, "wins": -0.1, "loses": 0.25}
    cells = [one for case in changes for one in both_modes(case)]
    text = printed(print_run, results(cells=cells, gaps=[gap(UPPER, *pair) for pair in changes.items()]), True)
    assert "+11.1% [+9.9%, +12.4%] unbacked is faster" in text
    assert text.count("includes zero") == 1
    assert [line.split()[0] for line in text.split("RANKED")[1].splitlines()[2:5]] == ["loses", "even", "wins"]


def test_failures_are_grouped_by_source_line():
    cells = [
        one for case in ("T5Small", "T5Base") for one in both_modes(case, shapes="partial", graphs=6, fault=BRANCH)
    ]
    models, failures = printed(print_run, results(cells=cells), True).split("FAILURES (2)")
    assert "unbacked... not proved" in models
    assert "expression: u0 > 4\n    at models/encoder.py:41" in models
    assert failures.count("models/encoder.py:41") == 1
    assert "T5Small unbacked" in failures
    assert "T5Base unbacked" in failures


def test_the_table_of_cells_fits_80_columns_and_loses_nothing():
    text = printed(print_run, results(cells=both_modes("AllenaiLongformerBase", shapes="specialized")), False)
    assert max(map(len, text.splitlines())) <= 80
    assert "AllenaiLongformerBase backed ok verified 11.9 ms 1.226x 21.5 s 120 MB 1 0" in " ".join(text.split())


def test_text_is_never_markup_and_commands_and_paths_are_never_broken():
    path = "a folder/" * 12 + "model.py"
    fault = Fault(cause="run", message="[red]no[/bold] \x1b[2J\x1b]0;title\x07 :smile:", file=path, line=3)
    text = printed(print_compare, results(findings=(finding(case="encoder[seq=32]", fault=fault),)))
    assert "[red]no[/bold]" in text
    assert ":smile:" in text
    assert "\x1b" not in text
    assert f"{path}:3\n" in text
    assert f"drperf compare {'b' * 12} {'c' * 12} --only 'encoder[seq=32]' --modes unbacked\n" in text


def test_the_working_tree_is_reproduced_without_a_head():
    comparison = COMPARISON.model_copy(update={"trees": (TRUNK, Tree(tree=LOWER.tree)), "pairs": PAIRS[:1]})
    slower = finding(pair=0, base_tree=TRUNK.tree, head_tree=LOWER.tree)
    text = printed(print_compare, results(comparison, findings=(slower, unchanged(pair=0))))
    assert text.startswith("❌ 1 New Failure · 2 cells measured, 0 excused\nThe working tree against aaaaaaa\n")
    assert f"drperf compare {'a' * 12} --only encoder" in text
    assert "encoder backed: latency 11.9 ms → 11.9 ms, +0.1% [-0.4%, +0.6%]" in text


def test_a_stack_has_a_row_per_commit_and_names_where_a_fault_came_in():
    slower = finding(pair=0, base_tree=TRUNK.tree, head_tree=LOWER.tree)
    text = printed(print_compare, results(findings=(slower, finding("inherited", from_tree=LOWER.tree))))
    assert text.startswith("❌ 1 New Failure · 1 cell measured, 0 excused\n")
    assert "encoder unbacked, from bbbbbbb Fuse the projections" in text
    assert "bbbbbbb Fuse the projections blocked 1 0 ccccccc Pad the batch blocked 0 1" in " ".join(text.split())


def test_an_interrupted_run_shows_what_it_has():
    assert "Nothing was measured" in printed(print_run, results(), True)
    assert "No Result" in printed(print_compare, results())
    half = results(cells=(cell(UPPER, "Bert", "backed", speedup=None),), findings=(finding("pending", "Albert"),))
    text = printed(print_run, half, True)
    assert "backed... 11.9 ms\n  unbacked... not measured" in text
    assert "PENDING (1)" in text
