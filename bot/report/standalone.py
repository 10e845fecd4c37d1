"""Renders the results of `run` or `compare` as a single HTML or Markdown file."""

from collections import defaultdict

from drperf.bot.report.device_time import device_time_of
from drperf.bot.report.entries import entries_of, tally_of_stack
from drperf.bot.report.evidence import CellEvidence, rounds_by_name
from drperf.bot.report.page import render_page
from drperf.bot.report.remarks import explained_cases
from drperf.bot.report.results_table import Commits, ResultsTable, Row
from drperf.bot.report.sweeps import shape_tables
from drperf.bot.report.templates import render
from drperf.perf.model.evidence import Round
from drperf.perf.model.results import Results


def html_report(results: Results) -> str:
    rounds: dict[str, list[Round]] = defaultdict(list)
    for taken in results.rounds:
        rounds[taken.case].append(taken)
    named = {key: rounds_by_name(case, rounds[key]) for key, case in results.comparison.every_case.items()}

    def evidence(table: ResultsTable, row: Row) -> CellEvidence:
        own = named.get(row.case.key, {}).get(row.name, ())
        return CellEvidence(own, table.base.tree if table.base else None, table.head.tree, row.mode)

    return render_page("report", evidence=evidence, **_contents(results)) + "\n"


def markdown_report(results: Results, commits: Commits | None = None) -> str:
    """Render results as Markdown. `commits` override the results' commits that have the same trees."""
    return render("report/report.md", **_contents(results, commits)).strip() + "\n"


def _contents(results: Results, commits: Commits | None = None) -> dict[str, object]:
    comparison = results.comparison
    tables = [
        ResultsTable(comparison, pair, own, results.cells, results.gaps, commits)
        for index, pair in enumerate(comparison.pairs or [None])
        if (own := [finding for finding in results.findings if finding.pair in (index, None)])
    ]
    counts = tally_of_stack(entries_of(results.findings), len(tables))
    explained = explained_cases([each for each in results.diagnoses if each.base_tree is None], results.gaps)
    extras = {"sweeps": list(shape_tables(results)), "device_time": comparison.pairs and device_time_of(results)}
    return {"results": results, "sheets": tables, "tally": counts, "explained": explained, **extras}
