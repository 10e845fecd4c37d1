"""Brings each cell's history in line with trunk's latest rounds."""

from drperf.bot.desk import Desk
from drperf.bot.runners.results import on_device
from drperf.perf.case import Device
from drperf.perf.comparison import Comparison
from drperf.perf.evidence import Round
from drperf.perf.judge.compact import compact
from drperf.perf.judge.history import WINDOW, history_of


def update_history(desk: Desk, comparison: Comparison, device: Device | None) -> list[Round]:
    """Gives the rounds that the history is made of."""
    records, cases, runner = desk.records, comparison.cases, comparison.runner
    latest = (on_device(records.rounds.of_trunk(runner, case.key, WINDOW), device) for case in cases)
    rounds = [compact(taken) for own in latest for taken in own]
    earlier = records.histories.get(records.histories.latest(runner))
    cells = history_of(cases, runner, rounds, earlier)
    if cells != earlier:
        records.histories.add(runner, cells)
    return rounds
