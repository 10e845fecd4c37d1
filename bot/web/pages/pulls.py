"""The list of PRs, one PR, one of its cells, and its files."""

import re
import tempfile
from typing import get_args

from flask import abort, redirect, send_file
from markdown_it import MarkdownIt
from markupsafe import Markup
from werkzeug import Response
from werkzeug.exceptions import NotFound

from drperf.bot.model.report import PullReport, Section
from drperf.bot.report.evidence import CellEvidence, rounds_by_name
from drperf.bot.report.results_table import Commits, ResultsTable
from drperf.bot.report.standalone import markdown_report
from drperf.bot.report.templates import render
from drperf.bot.store.reports import ListedPull, PullOrder
from drperf.bot.web.page_context import PageContext
from drperf.bot.web.queries.downloads import calls_csv, results_json, results_of, rounds_of
from drperf.perf.model.findings import Outcome

SHOWN_ROUNDS = 60
_TYPES = {"results.json": "application/json", "calls.csv": "text/csv", "report.md": "text/markdown"}


def listing(visit: PageContext) -> str | Response:
    words, reports = visit.text("q"), visit.store.reports
    if (number := re.fullmatch(r"#?([0-9]{1,9})", words)) and reports.get(int(number[1])):
        return redirect(f"{visit.home}/pulls/{number[1]}")
    state, outcome = visit.choice("state", ("open", "closed")), visit.choice("outcome", ("", *get_args(Outcome)))
    order: PullOrder = visit.choice("sort", get_args(PullOrder))
    return visit.show("pulls", page=visit.page(lambda w: reports.listing(state == "open", outcome, words, order, w)))


def pull(visit: PageContext, number: int) -> str:
    listed, report = _report(visit, number)
    markdown = MarkdownIt("commonmark", {"html": False})
    notices = (render("pages/notice.md", notice=notice, report=report) for notice in report.notices)
    return visit.show(
        "pull",
        listed=listed,
        report=report,
        notices=[Markup(markdown.renderInline(notice.strip())) for notice in notices],
        sheets=[(section, _sheet(report, section)) for section in report.sections],
    )


def cell(visit: PageContext, number: int, anchor: str) -> str:
    listed, report = _report(visit, number)
    section = _section(visit, report, anchor)
    sheet = _sheet(report, section, anchor)
    row = sheet.rows[0]
    rounds = rounds_of(visit.store, section, row.case.key, SHOWN_ROUNDS)
    own = rounds_by_name(row.case, rounds).get(row.name, ())
    evidence = CellEvidence(own, section.pair.base, section.pair.head, row.mode)
    return visit.show("cell", listed=listed, section=section, sheet=sheet, row=row, evidence=evidence)


def download(visit: PageContext, number: int, file: str) -> Response:
    _, report = _report(visit, number)
    section = _section(visit, report)
    if file == "report.md":
        parts = iter([markdown_report(results_of(section), _commits(report))])
    else:
        parts = (results_json if file == "results.json" else calls_csv)(visit.store, section)
    # Through a file, so that a slow reader holds neither memory nor one of the listener's threads.
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    spool.writelines(part.encode() for part in parts)
    size = spool.tell()
    spool.seek(0)
    response = send_file(spool, _TYPES[file], as_attachment=True, download_name=f"pr-{number}-{file}")
    response.content_length = size
    return response


def _report(visit: PageContext, number: int) -> tuple[ListedPull, PullReport]:
    return visit.store.reports.get(number) or abort(404, f"Dr. Perf has no report on #{number}.")


def _section(visit: PageContext, report: PullReport, anchor: str | None = None) -> Section:
    """The one that the query names, or else the first that has the cell."""
    asked = visit.number("section", 0)
    for index, section in enumerate(report.sections, 1):
        if asked in (0, index) and (anchor is None or _sheet(report, section, anchor).rows):
            return section
    raise NotFound(f"The present report on #{report.number} has no such results.")


def _sheet(report: PullReport, section: Section, anchor: str | None = None) -> ResultsTable:
    findings = [finding for finding in section.findings if anchor in (None, ResultsTable.anchor(finding.cell))]
    commits, extra = _commits(report), bool(section.advisory)
    return ResultsTable(section.comparison, section.pair, findings, section.cells, section.gaps, commits, extra)


def _commits(report: PullReport) -> Commits:
    """Under ghstack, a neighbour's commit has the same tree but is no ancestor."""
    each = [(None, (report.merge_base, report.base, report.head)), *((row.number, row.commits) for row in report.stack)]
    return {number: [tree for tree in trees if tree and tree.commit] for number, trees in each}
