"""Builds the table of backed and unbacked results, before and after a change."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from drperf.perf.model.findings import Cell, Gap


@dataclass(frozen=True)
class TreeGap:
    """One case's backed cell, unbacked cell and gap on one tree."""

    backed: Cell | None
    unbacked: Cell | None
    gap: Gap | None


@dataclass(frozen=True)
class GapRow:
    case: str
    before: TreeGap
    after: TreeGap


@dataclass(frozen=True)
class GapMean:
    """Geometric means, over only the cases that have a gap on both sides."""

    cases: int
    before: float
    after: float


@dataclass(frozen=True)
class GapTable:
    rows: tuple[GapRow, ...]
    mean: GapMean | None


def gap_table(cells: Iterable[Cell], gaps: Iterable[Gap], base: str, head: str) -> GapTable:
    """Build a row per case that ran in both modes. Cases with no gap on the head come first, then the widest."""
    cell_at = {(cell.tree, cell.case, cell.mode): cell for cell in cells}
    gap_at = {(gap.tree, gap.case): gap for gap in gaps}

    def side(tree: str, case: str) -> TreeGap:
        return TreeGap(
            cell_at.get((tree, case, "backed")), cell_at.get((tree, case, "unbacked")), gap_at.get((tree, case))
        )

    cases = {case for _, case, _ in cell_at} | {case for _, case in gap_at}
    every = [GapRow(case, side(base, case), side(head, case)) for case in cases]
    rows = [row for row in every if any(s.gap or (s.backed and s.unbacked) for s in (row.before, row.after))]
    rows.sort(key=lambda row: (-row.after.gap.change if row.after.gap else -math.inf, row.case))
    both = [(row.before.gap.change, row.after.gap.change) for row in rows if row.before.gap and row.after.gap]
    before, after = [change for change, _ in both], [change for _, change in both]
    return GapTable(tuple(rows), GapMean(len(both), mean_gap(before), mean_gap(after)) if both else None)


def mean_gap(changes: Sequence[float]) -> float:
    return geometric_mean([1 + change for change in changes]) - 1
