"""Finds the cases that a run of trunk suggests have got worse or better. A bisection then settles it."""

from collections.abc import Collection, Iterator, Sequence

from drperf.bot.model.bisections import TrunkMove
from drperf.perf.judge import judge
from drperf.perf.model.case import Case, CellKey
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Finding


def moves_in_run(
    comparison: Comparison, rounds: Sequence[Round], run: int, known: Collection[tuple[str, str | None]]
) -> Iterator[TrunkMove]:
    """Yield the moves from the first tree to the last. A failure whose cell and signature are `known` is none."""
    old, new, cases = comparison.trees[0], comparison.trees[-1], comparison.every_case
    own = [taken for taken in rounds if {old.tree, new.tree} <= taken.trees]
    for finding in judge(comparison, own).findings if comparison.pairs else ():
        case = cases.get(CellKey.parse(finding.cell).case)
        is_known = finding.signature and (finding.cell, finding.signature) in known
        if case and not is_known and (is_worse := _is_worse(finding, case)) is not None:
            heads = (taken.by_place.get((new.tree, finding.mode or "eager")) for taken in own if taken.case == case.key)
            is_rare = is_worse and finding.metric == "status" and any(each and each.status == "ok" for each in heads)
            yield TrunkMove(case=case.key, is_worse=is_worse, old=old, new=new, run=run, is_intermittent=is_rare)


def _is_worse(finding: Finding, case: Case) -> bool | None:
    """Return None for no move. A run of trunk has too few rounds to settle much, so a likely move counts."""
    if finding.verdict in ("real", "improved"):
        return finding.verdict == "real"
    # The gap also widens when backed gets faster.
    if finding.verdict not in ("pending", "unchanged") or finding.metric == "gap":
        return None
    if finding.interval and finding.change is not None:
        low, high = finding.interval
        threshold = case.thresholds.of(finding.metric)
        is_large = max(finding.change, 1 / (1 + finding.change) - 1) >= threshold
        return finding.change > 0 if is_large and low * high > 0 else None
    has_changed = finding.verdict == "pending" and finding.old is not None and finding.old != finding.new
    return finding.signature is not None if has_changed else None
