"""What the end of a job leaves for bisections: a run of trunk's moves, and a bisection's result and cost."""

from collections.abc import Sequence

from drperf.bot.model.bisections import TrunkMove
from drperf.bot.model.jobs import Attempt, JobPriority
from drperf.bot.plan.moves import moves_in_run
from drperf.bot.projections.save import read_standing
from drperf.bot.store import Store
from drperf.perf.model.bisection import Bisection
from drperf.perf.model.comparison import Comparison, History
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending


def moves_of(
    store: Store, comparison: Comparison, rounds: Sequence[Round], history: dict[str, History]
) -> list[TrunkMove]:
    """Return the moves in the run of trunk that is about to be saved. `history` must be from before that run."""
    known = comparison.model_copy(update={"history": history, "quarantine": read_standing(store).quarantine})
    return list(moves_in_run(known, rounds, store.points.last_run(comparison.runner) + 1))


def record_attempt(store: Store, attempt: Attempt, ending: Ending | None, now: float) -> None:
    """Charge an attempt at an order to the day's budget. `ending` is None unless it finished."""
    if attempt.priority == JobPriority.BISECT and attempt.started_at is not None:
        seconds = max(now - attempt.started_at, store.rounds.seconds_of(attempt))
        store.bisections.spend(attempt.runner.name, seconds, now)
    for order in store.bisections.open():
        if ending and order.key == attempt.work:
            store.bisections.revise(order.model_copy(update={"result": ending.bisection or Bisection()}))
