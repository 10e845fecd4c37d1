"""A PR's check run, and the record at its end that the gate reads."""

from drperf.bot.model.check import CheckOutput, HeldRecord, read_record, record_block, record_of
from drperf.bot.model.report import PullReport
from drperf.bot.report.templates import phrase, render
from drperf.bot.report.view import view_of

CHECK_BYTES = 65_535
_HELD_BY_BYTES = 32


def render_check(report: PullReport) -> CheckOutput:
    view = view_of(report)
    ending = record_block(record_of(report))
    return CheckOutput(
        title=phrase("headline", view.outcome, view.tally),
        summary=render("check/summary.md", view=view, report=report).strip(),
        text=view.fitted("check/text.md", CHECK_BYTES - _HELD_BY_BYTES - len(ending.encode())) + ending,
    )


def held_back(output: CheckOutput, twin: int) -> CheckOutput:
    """Return a passing check as it is shown while the PR `twin`, which has the same head, does not pass."""
    record = read_record(output.text)
    assert record
    held = HeldRecord(**record.model_dump(), held_by=twin)
    return CheckOutput(
        title=phrase("held_title", twin),
        summary=f"{phrase('held_summary', twin)}\n\n{output.summary}",
        text=output.text.removesuffix(record_block(record)) + record_block(held),
    )
