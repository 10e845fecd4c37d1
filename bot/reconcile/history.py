"""Brings each cell's history in line with trunk's latest rounds."""

from bot.desk import Desk
from perf.comparison import Comparison
from perf.evidence import Round
from perf.judge.compact import compact
from perf.judge.history import WINDOW, history_of


def update_history(desk: Desk, comparison: Comparison) -> list[Round]:
    """Gives the rounds that the history is made of."""
    records, cases, runner = desk.records, comparison.cases, comparison.runner
    rounds = [compact(taken) for case in cases for taken in records.rounds.of_trunk(runner, case.key, WINDOW)]
    earlier = records.histories.get(records.histories.latest(runner))
    cells = history_of(cases, runner, rounds, earlier)
    if cells != earlier:
        records.histories.add(runner, cells)
    return rounds
