"""The list of PRs, one PR, one of its cells, and its files."""

import io
import re
import tempfile
from typing import get_args

from flask import abort, redirect, send_file
from markdown_it import MarkdownIt
from markupsafe import Markup
from werkzeug import Response
from werkzeug.exceptions import NotFound

from drperf.bot.model.report import PullReport, Section
from drperf.bot.report.device_time import device_time_of
from drperf.bot.report.evidence import CellEvidence, rounds_by_name
from drperf.bot.report.remarks import explained_cases
from drperf.bot.report.results_table import Commits, ResultsTable
from drperf.bot.report.standalone import markdown_report
from drperf.bot.report.templates import render
from drperf.bot.store.reports import CANNOT_MERGE, ListedPull, PullOrder
from drperf.bot.web.cell_links import CellLinks
from drperf.bot.web.page_context import PageContext
from drperf.bot.web.queries.downloads import calls_csv, results_json, results_of, rounds_of
from drperf.perf.model.findings import Outcome

SHOWN_ROUNDS = 60
# Notices that say why an open PR is not being measured, and those that say what will happen to it.
_HOLDS = ("draft", "awaiting_approval", "awaiting_wheel", "missing_label", "cancelled")
_PROSPECTS = (*_HOLDS, "will_retry", "out_of_sync", "policy_edited")
_MIME_TYPES = {"results.json": "application/json", "calls.csv": "text/csv", "report.md": "text/markdown"}


def listing(context: PageContext) -> str | Response:
    words, reports = context.text("q"), context.store.reports
    if (number := re.fullmatch(r"#?([0-9]{1,9})", words)) and reports.get(int(number[1])):
        return redirect(f"{context.home}/pulls/{number[1]}")
    state = context.choice("state", ("open", "closed"))
    outcome = context.choice("outcome", ("", CANNOT_MERGE, *get_args(Outcome)))
    order: PullOrder = context.choice("sort", get_args(PullOrder))
    page = context.page(lambda window: reports.listing(state == "open", outcome, words, order, window))
    return context.show("pulls", page=page)


def pull(context: PageContext, number: int) -> str:
    listed, report = _report(context, number)
    markdown = MarkdownIt("commonmark", {"html": False})
    current = (notice for notice in report.notices if listed.open or notice.kind not in _PROSPECTS)
    notices = (render("pages/notice.md", notice=notice, report=report) for notice in current)
    return context.show(
        "pull",
        listed=listed,
        report=report,
        notices=[Markup(markdown.renderInline(notice.strip())) for notice in notices],
        explained=[(run, explained_cases(run.diagnoses, run.gaps)) for run in report.explained],
        device_time=device_time_of(report),
        files=context.store.job_files.holding(report.head.tree),
        is_held=_is_held(report),
        stack=context.store.reports.among([row.number for row in report.stack]),
        sheets=[
            (section, _results_table(report, section), CellLinks(context, number, index, section))
            for index, section in enumerate(report.sections, 1)
        ],
    )


def cell(context: PageContext, number: int, anchor: str) -> str:
    listed, report = _report(context, number)
    index, section = _section(context, report, anchor)
    table = _results_table(report, section, anchor)
    row = table.rows[0]
    rounds = rounds_of(context.store, section, row.case.key, SHOWN_ROUNDS)
    own = rounds_by_name(row.case, rounds).get(row.name, ())
    return context.show(
        "cell",
        listed=listed,
        is_held=_is_held(report),
        section=section,
        sheet=table,
        row=row,
        links=CellLinks(context, number, index, section),
        evidence=CellEvidence(own, table.baseline(row), section.pair.head, row.mode),
    )


def download(context: PageContext, number: int, file: str) -> Response:
    listed, report = _report(context, number)
    _, section = _section(context, report)
    if file == "report.md":
        parts = iter([markdown_report(results_of(section), _commits(report), listed.ending)])
    elif file == "calls.csv":
        parts = calls_csv(context.store, section, _commits(report)[None])
    else:
        parts = results_json(context.store, section)
    # Through a file, so that a slow reader holds neither memory nor one of the listener's threads.
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    spool.writelines(part.encode() for part in parts)
    size = spool.tell()
    spool.seek(0)
    response = send_file(spool, _MIME_TYPES[file], as_attachment=True, download_name=f"pr-{number}-{file}")
    response.content_length = size
    return response


def files(context: PageContext, number: int, job: int) -> Response:
    content = context.store.job_files.get(job) or abort(404, "These files are no longer kept.")
    return send_file(io.BytesIO(content), "application/zip", as_attachment=True, download_name=f"pr-{number}-files.zip")


def _report(context: PageContext, number: int) -> tuple[ListedPull, PullReport]:
    return context.store.reports.get(number) or abort(404, f"Dr. Perf has no report on #{number}.")


def _is_held(report: PullReport) -> bool:
    return any(notice.kind in _HOLDS for notice in report.notices)


def _section(context: PageContext, report: PullReport, anchor: str | None = None) -> tuple[int, Section]:
    """Return the section that the query names, or else the first that has the cell, with its index from 1."""
    asked = context.number("section", 0)
    for index, section in enumerate(report.sections, 1):
        if asked in (0, index) and (anchor is None or _results_table(report, section, anchor).rows):
            return index, section
    raise NotFound(f"The present report on #{report.number} has no such results.")


def _results_table(report: PullReport, section: Section, anchor: str | None = None) -> ResultsTable:
    findings = [finding for finding in section.findings if anchor in (None, ResultsTable.anchor(finding.cell))]
    commits, advisory = _commits(report), bool(section.advisory)
    return ResultsTable(section.comparison, section.pair, findings, section.cells, section.gaps, commits, advisory)


def _commits(report: PullReport) -> Commits:
    """Return each PR's own commits. Under ghstack, a neighbour's commit has the same tree but is no ancestor."""
    each = [(None, (report.merge_base, report.base, report.head)), *((row.number, row.commits) for row in report.stack)]
    return {number: [tree for tree in trees if tree and tree.commit] for number, trees in each}
