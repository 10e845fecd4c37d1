"""Plans what workers do once they have compiled: timing, the plain loop, and trials at sizes that fail a new guard."""

from collections.abc import Sequence

from drperf.perf.judge.draft import DraftFinding
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import Round, WorkerSpec


def with_extras(
    workers: Sequence[WorkerSpec], rounds: Sequence[Round], wanting: Sequence[DraftFinding]
) -> tuple[WorkerSpec, ...]:
    """Add those checks to the workers. The plain loop runs once on all trees, and again only to confirm."""
    extras: dict[Mode, dict[str, object]] = {}
    for mode in {worker.mode for worker in workers}:
        trees = {worker.tree for worker in workers if worker.mode == mode}
        looped = ({s.tree for s in taken.samples if s.mode == mode and s.loop} for taken in rounds)
        own = [draft for draft in wanting if draft.mode == mode]
        sizes = {tuple(each.items()): each for draft in own for each in draft.sizes}
        timed = not wanting or any(draft.needs_timing for draft in wanting if mode in {m for _, m in draft.wants})
        loop = any(draft.loop for draft in own) or (timed and not any(trees <= each for each in looped))
        calls = max((draft.loop_calls for draft in own), default=0)
        extras[mode] = {"timed": timed, "loop": loop, "loop_calls": calls, "sizes": tuple(sizes.values())}
    return tuple(worker.model_copy(update=extras[worker.mode]) for worker in workers)
