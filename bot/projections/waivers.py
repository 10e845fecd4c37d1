"""Tells from a PR's report whether each of its waivers still holds. Pure."""

from collections.abc import Mapping

from drperf.bot.model.report import PullReport
from drperf.bot.model.waivers import is_failure
from drperf.bot.store.commands import WaiverState
from drperf.perf.model.case import names_case
from drperf.perf.model.comparison import Waiver
from drperf.perf.model.findings import Finding


def waiver_state(name: str, waivers: Mapping[str, Waiver], report: PullReport) -> WaiverState:
    """Return the state of the waiver `name`. `waivers` are all of the PR's that were not withdrawn, oldest first."""
    waiver = waivers[name]
    if _is_for_another_push(waiver, report):
        return "pushed"
    named = [finding for finding in report.findings if _names(waiver, finding)]
    same = [finding for finding in named if _is_same_failure(waiver, finding)]
    if any(finding.has_code("waiver_outgrown") for finding in same):
        return "outgrown"
    if waived := [finding for finding in same if finding.verdict == "waived"]:
        # The judge applies the newest waiver that fits.
        newer = list(waivers.values())[list(waivers).index(name) + 1 :]
        newer = [other for other in newer if not _is_for_another_push(other, report)]
        is_replaced = all(any(_names(other, f) and _is_same_failure(other, f) for other in newer) for f in waived)
        return "replaced" if is_replaced else "holds"
    if waiver.case and any(map(is_failure, named)):
        return "changed"
    return "waiting" if report.outcome == "pending" else "unused"


def _is_for_another_push(waiver: Waiver, report: PullReport) -> bool:
    base = report.base and report.base.tree
    return waiver.head_tree not in (None, report.head.tree) or waiver.base_tree not in (None, base)


def _names(waiver: Waiver, finding: Finding) -> bool:
    """Return whether a waiver is about a finding's cell and metric. One for everything is about any."""
    if waiver.case is None:
        return True
    is_own = finding.from_pr is None and names_case(waiver.case, finding.case)
    return is_own and waiver.mode in (None, finding.mode) and waiver.metric in (None, finding.metric)


def _is_same_failure(waiver: Waiver, finding: Finding) -> bool:
    return waiver.case is None or waiver.signature == finding.signature
