"""Prints the optional readings: device time, call overhead, and compile work by phase."""

from collections.abc import Sequence

from drperf.bot.report.figures import amount
from drperf.bot.report.screen import Screen
from drperf.perf.model.findings import Cell


def print_costs(screen: Screen, cells: Sequence[Cell]) -> None:
    readings = [(cell, found) for cell in cells if (found := _readings(cell))]
    if columns := list(dict.fromkeys(name for _, found in readings for name in found)):
        rows = [(cell.case, cell.mode, *(found.get(name, "–") for name in columns)) for cell, found in readings]
        screen.blank()
        screen.table(("case", "mode", *columns), rows, words=2)


def _readings(cell: Cell) -> dict[str, str]:
    found = {}
    if cell.device_ms is not None:
        found["device time"] = amount(cell.device_ms, "ms")
    if cell.call_overhead_us is not None:
        found["call overhead"] = amount(cell.call_overhead_us, "µs")
    if (cost := cell.compile_cost) and cost.unit != "s":
        found |= {str(phase): amount(value, cost.unit) for phase, value in cost.phases.items()}
    return found
