"""Renders a PR's check run, which ends with a machine-readable record for the gate."""

from collections.abc import Sequence

from drperf.bot.model.check import CheckOutput, GatedPull, HeldRecord, read_record, record_block, record_of
from drperf.bot.model.report import PullReport
from drperf.bot.report.entries import entries_of, tally
from drperf.bot.report.templates import phrase, render
from drperf.bot.report.view import Item, view_of
from drperf.perf.model.findings import Finding, outcome_of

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
    """Rewrite a passing check to say that it is held by the PR `twin`, which shares its head and does not pass."""
    record = read_record(output.text)
    assert record
    held = HeldRecord(**record.model_dump(), held_by=twin)
    return CheckOutput(
        title=phrase("held_title", twin, output.title),
        summary=f"{phrase('held_summary', twin)}\n\n{output.summary}",
        text=output.text.removesuffix(record_block(record)) + record_block(held),
    )


def render_group_check(
    pulls: Sequence[GatedPull], in_the_way: GatedPull | None, findings: Sequence[Finding]
) -> CheckOutput:
    """Return a merge group's check. It has `findings` if the group itself is measured."""
    entries, outcome = entries_of(findings), outcome_of(findings)
    items = [Item(entry) for entry in entries if entry.blocks]
    measured = phrase("headline", outcome, tally(entries)) if findings else None
    summary = render(
        "check/merge_group.md", pulls=pulls, in_the_way=in_the_way, items=items, outcome=findings and outcome
    )
    return CheckOutput(title=phrase("group_title", in_the_way, measured), summary=summary, text="")
