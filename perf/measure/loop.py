"""The one loop that every runner executes: screen each case, spend the rest on suspects, stop."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

from drperf.perf.judge import next_orders
from drperf.perf.judge.plan import order_for
from drperf.perf.model.evidence import Round, RoundSpec
from drperf.perf.model.job import Ending, Job


def run_job(
    job: Job,
    take: Callable[[RoundSpec], Round],
    save: Callable[[Round], None],
    clock: Callable[[], float] = time.monotonic,
    concurrency: int = 1,
) -> Ending:
    """Takes rounds until all is settled or the budget ends, `concurrency` at a time, and saves each as it is taken."""
    deadline = clock() + job.budget
    rounds = list(job.rounds)

    def in_time(order: RoundSpec) -> Round | None:
        return take(order) if clock() < deadline else None

    for orders in _passes(job, rounds):
        is_late = False
        for taken in map(in_time, orders) if concurrency == 1 else _side_by_side(in_time, orders, concurrency):
            if taken is None:
                is_late = True
            else:
                rounds.append(taken)
                save(taken)
        if is_late:
            return Ending(settled=False, reason="the budget ended")
    if job.at_most is not None and next_orders(job.comparison, rounds):
        return Ending(settled=False, reason=f"the limit of {job.at_most} rounds was reached")
    return Ending(settled=True)


def _side_by_side(
    take: Callable[[RoundSpec], Round | None], orders: list[RoundSpec], concurrency: int
) -> Iterator[Round | None]:
    pool = ThreadPoolExecutor(concurrency)
    try:
        for future in as_completed([pool.submit(take, order) for order in orders]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # on Ctrl-C, the bench stops those under way


def _passes(job: Job, rounds: list[Round]) -> Iterator[list[RoundSpec]]:
    """One round of each open case, so that all are screened before any is confirmed. The caller adds to `rounds`."""
    comparison = job.comparison
    taken: Counter[str] = Counter()
    trees = {tree for p in comparison.pairs if not p.filtered for tree in (p.base, p.head, p.merge_base)}
    trees = trees if comparison.pairs else {tree.tree for tree in comparison.trees}
    for _ in range(job.at_least):
        orders = [
            order_for(case, [r for r in rounds if r.case == case.key], places)
            for case in comparison.cases
            if (places := [(tree, mode) for tree in trees for mode in case.running_modes])
        ]
        taken.update(order.case.key for order in orders)
        yield orders

    def wanted(among: set[str] | None) -> list[RoundSpec]:
        orders = next_orders(comparison, rounds, among)
        return [order for order in orders if job.at_most is None or taken[order.case.key] < job.at_most]

    # New rounds change the noise that other cells borrow, so all are looked at again when the suspects are done.
    while orders := wanted(None):
        while orders:
            taken.update(order.case.key for order in orders)
            yield orders
            orders = wanted({order.case.key for order in orders})
