"""Prints costs besides the main table: optional readings, other settings, and what the comparison itself took."""

from collections.abc import Sequence

from drperf.bot.report.device_time import device_time_of
from drperf.bot.report.figures import amount
from drperf.bot.report.screen import Screen
from drperf.bot.report.templates import phrase
from drperf.perf.model.findings import Cell, SettingChange
from drperf.perf.model.results import Results


def print_costs(screen: Screen, cells: Sequence[Cell]) -> None:
    readings = [(cell, found) for cell in cells if (found := _readings(cell))]
    if columns := list(dict.fromkeys(name for _, found in readings for name in found)):
        rows = [(cell.case, cell.mode, *(found.get(name, "–") for name in columns)) for cell, found in readings]
        screen.blank()
        screen.table(("case", "mode", *columns), rows, words=2)


def print_versus(screen: Screen, changes: Sequence[SettingChange]) -> None:
    if changes:
        screen.blank()
        screen.prose(phrase("versus_heading"), style="bold")
    for change in changes:
        screen.prose(phrase("setting_change", change), 2)


def print_device_time(screen: Screen, results: Results) -> None:
    time = device_time_of(results)
    if time.spent_s or time.coverage.same:
        screen.blank()
        screen.prose(f"DEVICE TIME: {phrase('device_time', time)}", style="bold")
    for reason, findings in time.reasons.items():
        screen.prose(phrase("why_timed", reason, findings), 2)


def _readings(cell: Cell) -> dict[str, str]:
    found = {}
    if cell.warm_start_s is not None:
        found["warm start"] = amount(cell.warm_start_s, "s")
    if cell.device_ms is not None:
        found["device time"] = amount(cell.device_ms, "ms")
    if cell.call_overhead_us is not None:
        found["call overhead"] = amount(cell.call_overhead_us, "µs")
    if (cost := cell.compile_cost) and cost.unit != "s":
        found |= {str(phase): amount(value, cost.unit) for phase, value in cost.phases.items()}
    return found
