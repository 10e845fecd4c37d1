"""Renders the results of `run` or `compare` as a single HTML or Markdown file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from drperf.bot.report.bisection import guilty_commits
from drperf.bot.report.device_time import device_time_of
from drperf.bot.report.entries import entries_of, tally_of_stack
from drperf.bot.report.evidence import CellEvidence, rounds_by_name
from drperf.bot.report.generation import generation_table
from drperf.bot.report.page import render_page
from drperf.bot.report.remarks import explained_cases
from drperf.bot.report.results_table import Commits, ResultsTable, Row
from drperf.bot.report.sweeps import shape_tables
from drperf.bot.report.templates import render
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Finding
from drperf.perf.model.results import Results


@dataclass(frozen=True)
class _Anchors:
    """Links within the file, from the table at `place`, counted from 1. Templates use it as `CellLinks`."""

    tables: Sequence[ResultsTable]
    place: int
    pulls = None

    def own(self, cell: str) -> str:
        return f"#cell-{self.place}-{ResultsTable.anchor(cell)}"

    def evidence(self, finding: Finding) -> str:
        """Return the anchor of the rounds that show a finding: for an inherited one, those of the guilty commit."""
        lower = enumerate(self.tables[: self.place], 1)
        guilty = next((place for place, table in lower if table.head.tree == finding.from_tree), self.place)
        return _Anchors(self.tables, guilty).own(finding.cell)


def html_report(results: Results) -> str:
    rounds: dict[str, list[Round]] = defaultdict(list)
    for taken in results.rounds:
        rounds[taken.case].append(taken)
    named = {key: rounds_by_name(case, rounds[key]) for key, case in results.comparison.every_case.items()}

    def evidence(table: ResultsTable, row: Row) -> CellEvidence:
        own = named.get(row.case.key, {}).get(row.name, ())
        return CellEvidence(own, table.baseline(row), table.head.tree, row.mode)

    return render_page("report", evidence=evidence, anchors=_Anchors, **_contents(results)) + "\n"


def markdown_report(results: Results, commits: Commits | None = None, ending: str | None = None) -> str:
    """Render results as Markdown. `commits` override those with the same trees; `ending` says how their PR ended."""
    return render("report/report.md", ending=ending, **_contents(results, commits)).strip() + "\n"


def _contents(results: Results, commits: Commits | None = None) -> dict[str, object]:
    comparison = results.comparison
    tables = [
        ResultsTable(comparison, pair, own, results.cells, results.gaps, commits)
        for index, pair in enumerate(comparison.pairs or [None])
        if (own := [finding for finding in results.findings if finding.pair in (index, None)])
    ]
    counts = tally_of_stack(entries_of(results.findings), len(tables))
    explained = explained_cases([each for each in results.diagnoses if each.base_tree is None], results.gaps)
    extras: dict[str, object] = {
        "generation": generation_table(results),
        "sweeps": list(shape_tables(results)),
        "device_time": comparison.pairs and not results.commits and device_time_of(results),
    }
    extras["guilty"] = guilty_commits(results.culprits, comparison)
    return {"results": results, "sheets": tables, "tally": counts, "explained": explained, **extras}
