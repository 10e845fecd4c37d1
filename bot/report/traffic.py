"""Gathers the replays of each case that has traffic, and prints them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import geometric_mean

from drperf.bot.report.figures import amount
from drperf.bot.report.plots import Scale
from drperf.bot.report.screen import Screen
from drperf.bot.report.templates import phrase
from drperf.perf.judge.traffic import describe, describe_stall
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import Replay, SizeTiming
from drperf.perf.model.findings import Cell
from drperf.perf.model.traffic import Overtaking

HEADER = ("mode", "compiles", "total stall", "longest stall", "median", "p99")
_BARS, _BINS = "▁▂▃▄▅▆▇█", 24
_LISTED_STALLS = 8


@dataclass(frozen=True)
class TrafficTable:
    """One case on one tree. A request's size is the product of its sizes."""

    case: str
    replays: dict[Mode, Replay]
    overtaking: Overtaking | None

    @property
    def requests(self) -> int:
        return max(replay.requests for replay in self.replays.values())

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return [
            (
                mode,
                str(each.compiles) + " (limit)" * bool(each.limit_at),
                *(amount(seconds, "s") for seconds in (each.stall_s, each.longest_stall_s)),
                *(amount(ms, "ms") for ms in (each.median_ms, each.p99_ms)),
            )
            for mode, each in self.replays.items()
        ]

    @property
    def causes(self) -> list[str]:
        """One line for each recompile, and for each mode that reached the recompile limit."""
        lines = []
        for mode, replay in self.replays.items():
            lines += [f"{mode}: {describe_stall(stall)}" for stall in replay.stalls[1 : 1 + _LISTED_STALLS]]
            lines += [f"{mode}: {describe(replay)}"] * bool(replay.limit_at)
        return lines

    @cached_property
    def points(self) -> list[SizeTiming]:
        return [point for replay in self.replays.values() for point in replay.points]

    @property
    def size_name(self) -> str:
        return " × ".join(self.points[0].sizes) if self.points else ""

    @cached_property
    def sizes(self) -> Scale:
        return Scale(0, 1.04 * max([1, *(point.size for point in self.points)]))

    @cached_property
    def latencies(self) -> Scale:
        return Scale(0, 1.08 * max([1e-9, *(point.ms for point in self.points)]))

    def bars(self, mode: Mode) -> str:
        """Latency from the smallest requests to the largest, on the scale that all modes share."""
        ms = [point.ms for point in self.replays[mode].points]
        count = min(_BINS, len(ms))
        bins = (geometric_mean(ms[at * len(ms) // count : (at + 1) * len(ms) // count]) for at in range(count))
        return "".join(_BARS[math.floor(self.latencies.x(each) / 100 * len(_BARS))] for each in bins)


def traffic_tables(cells: Iterable[Cell], tree: str) -> list[TrafficTable]:
    by_case: dict[str, list[Cell]] = {}
    for cell in cells:
        if cell.tree == tree and cell.traffic:
            by_case.setdefault(cell.case, []).append(cell)
    return [
        TrafficTable(
            case,
            {cell.mode: cell.traffic for cell in own if cell.traffic},
            next((cell.overtaking for cell in own if cell.overtaking), None),
        )
        for case, own in by_case.items()
    ]


def print_traffic(screen: Screen, cells: Iterable[Cell], tree: str) -> None:
    for table in traffic_tables(cells, tree):
        screen.blank()
        screen.prose(f"TRAFFIC: {phrase('traffic', table)}", style="bold")
        screen.table(HEADER, table.rows, words=1)
        if table.overtaking:
            screen.prose(phrase("overtaking", table.overtaking), 2, "bold")
        for line in table.causes:
            screen.prose(line, 2)
        if table.points:
            screen.prose(phrase("latency_by_size", table), 2)
            for mode in table.replays:
                screen.verbatim(f"{mode:<15}{table.bars(mode)}", 4)
