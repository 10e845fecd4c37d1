"""A PR's check run, and the record at its end that the gate reads."""

from drperf.bot.model.check import CheckOutput, record_of
from drperf.bot.model.report import PullReport
from drperf.bot.report.templates import phrase, render
from drperf.bot.report.view import view_of

CHECK_BYTES = 65_535


def render_check(report: PullReport) -> CheckOutput:
    view = view_of(report)
    ending = f"\n\n```json\n{record_of(report).model_dump_json()}\n```"
    return CheckOutput(
        title=phrase("headline", view.outcome, view.tally),
        summary=render("check/summary.md", view=view, report=report).strip(),
        text=view.fitted("check/text.md", CHECK_BYTES - len(ending.encode())) + ending,
    )
