"""Takes the rounds of several cases as one, so that their workers take turns and share the machine's drift."""

from collections.abc import Callable, Sequence

from drperf.perf.model.comparison import Comparison
from drperf.perf.model.evidence import Round, RoundSpec


def grouped(specs: Sequence[RoundSpec], comparison: Comparison) -> list[list[RoundSpec]]:
    """Group the rounds of one model's implementations. Between trees, each is compared only with itself."""
    groups: dict[object, list[RoundSpec]] = {}
    for index, spec in enumerate(specs):
        is_grouped = spec.case.group and not (comparison.pairs or spec.versus)
        groups.setdefault(spec.case.group if is_grouped else index, []).append(spec)
    return list(groups.values())


def take_together(take: Callable[[RoundSpec], Round], specs: Sequence[RoundSpec]) -> list[Round]:
    """Return one round for each spec. They share the time that was taken, by their numbers of workers."""
    first = specs[0]
    if len(specs) == 1:
        taken = take(first)
        if first.versus:  # these samples are no evidence about the tree
            return [taken.with_samples(()).model_copy(update={"versus": first.versus, "side_by_side": taken.samples})]
        return [taken]
    workers = tuple(worker.model_copy(update={"case": spec.case}) for spec in specs for worker in spec.workers)
    whole = take(first.model_copy(update={"workers": workers}))
    samples, rounds = iter(whole.samples), []
    for index, spec in enumerate(specs):
        share = len(spec.workers) / len(workers)
        own = {"id": f"{whole.id}-{index}", "case": spec.case.key}
        own |= {"seconds": whole.seconds * share, "working_s": whole.working_s * share}  # type: ignore[dict-item]
        rounds.append(whole.with_samples([next(samples) for _ in spec.workers]).model_copy(update=own))
    return rounds
