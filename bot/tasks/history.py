"""Updates each cell's history from trunk's latest rounds."""

from drperf.bot.runners.results import on_device
from drperf.bot.tasks.context import TaskContext
from drperf.perf.judge.compact import compact
from drperf.perf.judge.history import WINDOW, history_of
from drperf.perf.model.case import Device
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.evidence import Round


def update_history(context: TaskContext, comparison: Comparison, device: Device | None) -> list[Round]:
    """Store a new history if it changed, and return the rounds that it is derived from."""
    store, cases, runner = context.store, comparison.cases, comparison.runner
    latest = (on_device(store.rounds.of_trunk(runner, case.key, WINDOW), device) for case in cases)
    rounds = [compact(taken) for own in latest for taken in own]
    earlier = store.histories.get(store.histories.latest(runner))
    cells = history_of(cases, runner, rounds, earlier)
    if cells != earlier:
        store.histories.add(runner, cells)
    return rounds
