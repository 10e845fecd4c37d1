"""The loop that every runner executes: screen each case, then take more rounds of the suspects."""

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

    def in_time(spec: RoundSpec) -> Round | None:
        return take(spec) if clock() < deadline else None

    for specs in _batches(job, rounds):
        is_late = False
        for taken in map(in_time, specs) if concurrency == 1 else _in_parallel(in_time, specs, concurrency):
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


def _in_parallel(
    take: Callable[[RoundSpec], Round | None], specs: list[RoundSpec], concurrency: int
) -> Iterator[Round | None]:
    pool = ThreadPoolExecutor(concurrency)
    try:
        for future in as_completed([pool.submit(take, spec) for spec in specs]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # on Ctrl-C, the RoundRunner stops those under way


def _batches(job: Job, rounds: list[Round]) -> Iterator[list[RoundSpec]]:
    """Yields batches of one round for each unsettled case. The caller adds the results to `rounds`."""
    comparison = job.comparison
    taken: Counter[str] = Counter()
    trees = {tree for p in comparison.pairs if not p.filtered for tree in (p.base, p.head, p.merge_base)}
    trees = trees if comparison.pairs else {tree.tree for tree in comparison.trees}
    for _ in range(job.at_least):
        specs = [
            order_for(case, [r for r in rounds if r.case == case.key], places)
            for case in comparison.cases
            if (places := [(tree, mode) for tree in trees for mode in case.running_modes])
        ]
        taken.update(spec.case.key for spec in specs)
        yield specs

    def wanted(among: set[str] | None) -> list[RoundSpec]:
        specs = next_orders(comparison, rounds, among)
        return [spec for spec in specs if job.at_most is None or taken[spec.case.key] < job.at_most]

    # New rounds change the pooled noise estimate, so every case is judged again once the suspects are settled.
    while specs := wanted(None):
        while specs:
            taken.update(spec.case.key for spec in specs)
            yield specs
            specs = wanted({spec.case.key for spec in specs})
