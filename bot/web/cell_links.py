"""The addresses of the rounds behind a PR's findings."""

from functools import cache

from drperf.bot.model.report import Section
from drperf.bot.report.results_table import ResultsTable
from drperf.bot.web.page_context import PageContext
from drperf.perf.model.findings import Finding


class CellLinks:
    """Links from the section at `index`, counted from 1, of the report on the PR `number`."""

    def __init__(self, context: PageContext, number: int, index: int, section: Section) -> None:
        self._context, self._number, self._index, self._section = context, number, index, section
        self._sections_of = cache(self._cells_by_section)
        self.pulls = f"{context.home}/pulls"

    def own(self, cell: str) -> str:
        """Return the address of this PR's own rounds of a cell."""
        return self._address(self._number, self._index, cell)

    def evidence(self, finding: Finding) -> str:
        """Return the address of the rounds that show a finding: for an inherited one, those of the guilty PR."""
        if finding.from_pr is None:
            return self.own(finding.cell)
        if index := self._sections_of(finding.from_pr).get(finding.cell):
            return self._address(finding.from_pr, index, finding.cell)
        return f"{self.pulls}/{finding.from_pr}"

    def _cells_by_section(self, number: int) -> dict[str, int]:
        """Return, for each cell of another PR, the index of its section in the same kind of run as this one."""
        stored = self._context.store.reports.get(number)
        sections = enumerate(stored[1].sections if stored else (), 1)
        alike = ((index, section) for index, section in sections if section.advisory == self._section.advisory)
        return {finding.cell: index for index, section in alike for finding in section.findings}

    def _address(self, number: int, index: int, cell: str) -> str:
        path = f"/pulls/{number}/cells/{ResultsTable.anchor(cell)}"
        return self._context.address(path, section=index if index > 1 else None)
