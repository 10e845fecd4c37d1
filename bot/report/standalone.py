"""The results of `run` or `compare` as one file, of HTML or of Markdown."""

from collections import defaultdict

from drperf.bot.report.entries import entries_of, tally_of_stack
from drperf.bot.report.evidence import CellEvidence, rounds_by_name
from drperf.bot.report.page import render_page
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

    def evidence(sheet: ResultsTable, row: Row) -> CellEvidence:
        own = named.get(row.case.key, {}).get(row.name, ())
        return CellEvidence(own, sheet.base.tree if sheet.base else None, sheet.head.tree, row.mode)

    return render_page("report", evidence=evidence, **_contents(results)) + "\n"


def markdown_report(results: Results, commits: Commits | None = None) -> str:
    """`commits` are preferred to the results' own that have the same trees."""
    return render("report/report.md", **_contents(results, commits)).strip() + "\n"


def _contents(results: Results, commits: Commits | None = None) -> dict[str, object]:
    comparison = results.comparison
    sheets = [
        ResultsTable(comparison, pair, own, results.cells, results.gaps, commits)
        for index, pair in enumerate(comparison.pairs or [None])
        if (own := [finding for finding in results.findings if finding.pair in (index, None)])
    ]
    counts = tally_of_stack(entries_of(results.findings), len(sheets))
    return {"results": results, "sheets": sheets, "tally": counts, "sweeps": list(shape_tables(results))}
