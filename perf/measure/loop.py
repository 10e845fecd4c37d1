"""The loop that every runner executes: prove what is the same, screen the rest, then take more rounds of suspects."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from drperf.perf.judge import next_orders, proved_cases, settled_findings
from drperf.perf.judge.plan import order_for
from drperf.perf.measure.together import grouped, take_together
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import Round, RoundSpec
from drperf.perf.model.job import Ending, Job

Step = Callable[[], Sequence[Round]]


def run_job(
    job: Job,
    take: Callable[[RoundSpec], Round],
    save: Callable[[Round], None],
    clock: Callable[[], float] = time.monotonic,
    concurrency: int = 1,
    prove: Callable[[Case], Sequence[Round]] | None = None,
) -> Ending:
    """Takes rounds until all is settled or the budget ends, `concurrency` at a time, and saves each as it is taken."""
    deadline = clock() + job.budget
    rounds = list(job.rounds)

    def in_time(step: Step) -> Sequence[Round] | None:
        return step() if clock() < deadline else None

    def batches() -> Iterator[list[Step]]:
        if prove:
            yield [partial(prove, case) for case in job.cases_to_prove]
        for specs in _batches(job, rounds, concurrency):
            yield [partial(take_together, take, group) for group in grouped(specs, job.comparison)]

    for steps in batches():
        is_late = False
        for found in map(in_time, steps) if concurrency == 1 else _in_parallel(in_time, steps, concurrency):
            is_late |= found is None
            for taken in found or ():
                rounds.append(taken)
                save(taken)
                if job.fails_fast and any(
                    f.verdict == "real" for f in settled_findings(job.comparison, rounds, taken.case)
                ):
                    return Ending(settled=False, reason="it stopped at the first finding that blocks")
        if is_late:
            return Ending(settled=False, reason="the budget ended")
    if job.at_most is not None and next_orders(job.comparison, rounds):
        return Ending(settled=False, reason=f"the limit of {job.at_most} rounds was reached")
    return Ending(settled=True)


def _in_parallel(
    run: Callable[[Step], Sequence[Round] | None], steps: Iterable[Step], concurrency: int
) -> Iterator[Sequence[Round] | None]:
    pool = ThreadPoolExecutor(concurrency)
    try:
        for future in as_completed([pool.submit(run, step) for step in steps]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # on Ctrl-C, the RoundRunner stops those under way


def _batches(job: Job, rounds: list[Round], concurrency: int) -> Iterator[list[RoundSpec]]:
    """Yields batches of one round for each unsettled case. The caller adds the results to `rounds`."""
    comparison = job.comparison
    taken: Counter[str] = Counter()
    trees = {tree for p in comparison.pairs if not p.filtered for tree in (p.base, p.head, p.merge_base)}
    trees = trees if comparison.pairs else {tree.tree for tree in comparison.trees}
    proved = proved_cases(comparison, rounds) if job.proves and job.at_least else set()
    for _ in range(job.at_least):
        specs = [
            order_for(case, [r for r in rounds if r.case == case.key and r.samples], places)
            for case in comparison.cases
            if case.key not in proved or case.key in job.audited
            if (places := [(tree, mode) for tree in trees for mode in case.running_modes])
        ]
        taken.update(spec.case.key for spec in specs)
        yield specs

    def is_allowed(spec: RoundSpec) -> bool:
        # A slowdown in a cell that was proved the same is followed up to its verdict.
        return job.at_most is None or bool(spec.versus) or spec.case.key in proved or taken[spec.case.key] < job.at_most

    def wanted(among: set[str] | None) -> list[RoundSpec]:
        specs = list(filter(is_allowed, next_orders(comparison, rounds, among)))
        return specs[:concurrency] if job.fails_fast else specs

    # New rounds change the pooled noise estimate, so every case is judged again once the suspects are settled.
    while specs := wanted(None):
        while specs:
            taken.update(spec.case.key for spec in specs if not spec.versus)
            yield specs
            specs = [] if job.fails_fast else wanted({spec.case.key for spec in specs})
