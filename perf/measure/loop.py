"""The one loop that every runner executes: screen each case, spend the rest on suspects, stop."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from perf.evidence import Order, Round
from perf.job import Ending, Job
from perf.judge import next_orders
from perf.judge.plan import order_for


def run_job(
    job: Job,
    take: Callable[[Order], Round],
    save: Callable[[Round], None],
    clock: Callable[[], float] = time.monotonic,
) -> Ending:
    """Takes rounds until all is settled or the budget ends, and saves each as soon as it is taken."""
    deadline = clock() + job.budget
    rounds = list(job.rounds)
    for order in _orders(job, rounds):
        if clock() >= deadline:
            return Ending(settled=False, reason="the budget ended")
        rounds.append(take(order))
        save(rounds[-1])
    if job.at_most is not None and next_orders(job.comparison, rounds):
        return Ending(settled=False, reason=f"the limit of {job.at_most} rounds was reached")
    return Ending(settled=True)


def _orders(job: Job, rounds: list[Round]) -> Iterator[Order]:
    """In passes over the cases, so that each is screened before any is confirmed. The caller adds to `rounds`."""
    comparison = job.comparison
    taken: Counter[str] = Counter()
    trees = {tree for p in comparison.pairs if not p.filtered for tree in (p.base, p.head, p.merge_base)}
    trees = trees if comparison.pairs else {tree.tree for tree in comparison.trees}
    for _ in range(job.at_least):
        for case in comparison.cases:
            if places := [(tree, mode) for tree in trees for mode in case.running_modes]:
                taken[case.key] += 1
                yield order_for(case, [r for r in rounds if r.case == case.key], places)

    def wanted(among: set[str] | None) -> list[Order]:
        orders = next_orders(comparison, rounds, among)
        return [order for order in orders if job.at_most is None or taken[order.case.key] < job.at_most]

    # New rounds change the noise that other cells borrow, so all are looked at again when the suspects are done.
    while orders := wanted(None):
        while orders:
            taken.update(order.case.key for order in orders)
            yield from orders
            orders = wanted({order.case.key for order in orders})
