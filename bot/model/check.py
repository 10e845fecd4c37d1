"""A PR's check run, and the record at its end that the gate reads."""

import re
from typing import Literal

from pydantic import ConfigDict, Field, ValidationError

from drperf.bot.model.github import CheckRun
from drperf.bot.model.report import PullReport
from drperf.perf.model.findings import Outcome
from drperf.perf.value import Value

CHECK_NAME = "Dr. Perf"

_RECORD = re.compile(r"(?:\A|\n)```json\r?\n(\{[^\n]*\})\r?\n```\s*\Z")


class CheckOutput(Value):
    title: str
    summary: str
    text: str


class CheckRecord(Value):
    """What a check was about, and its answer. Later versions may add keys."""

    model_config = ConfigDict(extra="ignore")

    format: Literal[1] = 1
    pr: int
    outcome: Outcome
    policy: str
    head_tree: str
    base_tree: str | None
    merge_base_tree: str | None
    blocking_prs: tuple[int, ...] = ()
    landed: str = ""
    tip_tree: str | None = None


class HeldRecord(CheckRecord):
    """The record of a pass that is held back, since the PR `held_by` has the same head commit and does not pass."""

    held_by: int


def record_of(report: PullReport) -> CheckRecord:
    blocking = {finding.from_pr or report.number for finding in report.findings if finding.blocks}
    return CheckRecord(
        pr=report.number,
        outcome=report.outcome,
        policy=report.policy,
        head_tree=report.head.tree,
        base_tree=report.base.tree if report.base else None,
        merge_base_tree=report.merge_base.tree if report.merge_base else None,
        blocking_prs=tuple(sorted(blocking)) if report.findings else (report.number,),
        landed=report.landed,
        tip_tree=report.tip.tree if report.tip else None,
    )


def record_block(record: CheckRecord) -> str:
    """Return the block that ends a check's text."""
    return f"\n\n```json\n{record.model_dump_json()}\n```"


def read_record(text: str | None, kind: type[CheckRecord] = CheckRecord) -> CheckRecord | None:
    """Return the record that ends a check's text. Whatever a PR can put in the text comes before it."""
    found = _RECORD.search(text or "")
    try:
        return kind.model_validate_json(found[1]) if found else None
    except ValidationError:
        return None


def is_held(run: CheckRun) -> bool:
    """Return whether a check would pass, but for another PR with the same head."""
    return read_record(run.text, HeldRecord) is not None


State = Literal["pass", "blocked", "no_result", "pending", "stale", "missing"]


class GatedPull(Value):
    """One PR's state at the gate."""

    pr: int
    state: State
    reason: str
    head: str | None = Field(description="Its head commit")
    orig: str | None = Field(description="The commit that ghstack would land, for a PR that ghstack made")
