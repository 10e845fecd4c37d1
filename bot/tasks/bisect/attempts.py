"""What the end of a job leaves for bisections: a run of trunk's moves, and a bisection's result and cost."""

from collections.abc import Sequence

from drperf.bot.model.bisections import TrunkMove
from drperf.bot.model.jobs import Attempt, JobPriority
from drperf.bot.plan.moves import moves_in_run
from drperf.bot.projections.runs import failures_at
from drperf.bot.projections.save import read_standing
from drperf.bot.store import Store
from drperf.bot.store.points import RunRecord
from drperf.perf.judge import signature
from drperf.perf.model.bisection import Bisection
from drperf.perf.model.case import CellKey
from drperf.perf.model.comparison import Comparison, History
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending

_HIDDEN_RUNS = 4


def moves_of(
    store: Store, comparison: Comparison, rounds: Sequence[Round], history: dict[str, History], record: RunRecord
) -> list[TrunkMove]:
    """Return the moves in the run of trunk that is about to be saved. `history` must be from before that run."""
    runner, run, tip = comparison.runner, store.points.last_run(comparison.runner) + 1, comparison.trees[-1]
    judged = comparison.model_copy(update={"history": history, "quarantine": read_standing(store).quarantine})
    known = {(each.cell, each.signature) for each in store.bisections.culprits(runner) if not each.recovered}
    known |= {(cell, failure) for cell, own in history.items() if "status" in own.unstable for failure in own.failures}
    # A failure that comes and goes may have hidden from the runs before this one.
    earlier = next(iter(store.points.trees(runner, max(run - _HIDDEN_RUNS, 1), run).values()), comparison.trees[0])
    moves = [
        move.model_copy(update={"old": earlier}) if move.is_intermittent else move
        for move in moves_in_run(judged, rounds, run, known)
    ]
    # Whatever landed while a cell could not run was never measured, so it is compared with its last good commit.
    for cell, failure in failures_at(store, runner, run - 1).items():
        now, case, good = record.failures.get(cell), CellKey.parse(cell).case, failure.before
        has_changed = now is None or signature.of_fault(now.fault) != signature.of_fault(failure.fault)
        was_good = good and not failure.failed_before and good.tree != tip.tree
        if failure.kind == "status" and has_changed and good and was_good and case in comparison.every_case:
            moves.append(TrunkMove(case=case, is_worse=True, old=good, new=tip, run=run))
    return moves


def record_attempt(store: Store, attempt: Attempt, ending: Ending | None, now: float) -> None:
    """Charge an attempt at an order to the day's budget. `ending` is None unless it finished."""
    if attempt.priority == JobPriority.BISECT and attempt.started_at is not None:
        # On Actions, much of the time since the start may have been a wait for a machine.
        held_s = now - attempt.started_at if attempt.runner.kind == "local" else 0
        reported_s = ending.bisection.seconds if ending and ending.bisection else 0
        seconds = max(held_s, reported_s, sum(taken.seconds for taken in store.rounds.of_attempt(attempt)))
        store.bisections.spend(attempt.runner.name, seconds, now)
    for order in store.bisections.open():
        if ending and order.key == attempt.work:
            store.bisections.revise(order.model_copy(update={"result": ending.bisection or Bisection()}))
