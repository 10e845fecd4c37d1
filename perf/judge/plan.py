"""Plans a case's next round, with only the workers that undecided findings need."""

from collections.abc import Iterable, Sequence

from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.extras import with_extras
from drperf.perf.judge.repeats import MAX_RERUNS
from drperf.perf.judge.sequential import GROSS
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import Place, Round, RoundSpec, WorkerSpec, original_of

# Blocking on a timing takes at least six rounds, so at least two of them use fresh interpreters.
_ROUNDS_TO_CLEAR = 4
_OF_A_FAULT = 100
_OF_A_DIFFERENCE = {
    "timed_failed": 0.9,
    **dict.fromkeys(("timed_graph", "timed_code", "timed_outside"), 0.8),
    **dict.fromkeys(("timed_weights", "timed_settings", "timed_guards", "timed_outputs"), 0.7),
}


def next_order(case: Case, rounds: Sequence[Round], drafts: Iterable[DraftFinding]) -> RoundSpec | None:
    """Return the round that the open findings need. Cold compiles cost most, so they come after warm reruns."""
    wanting = [draft for draft in drafts if draft.wants]
    warm = {place for draft in wanting if not draft.needs_cold for place in draft.wants}
    cold = {place for draft in wanting if draft.needs_cold for place in draft.wants}
    if warm and len(rounds) < MAX_RERUNS:
        cold = set()
    if not wanting:
        return None
    wanting = [draft for draft in wanting if cold or not draft.needs_cold]
    spec = order_for(case, rounds, warm | cold, cold=bool(cold), wanting=wanting)
    return spec.model_copy(update={"suspicion": max(_suspicion(case, draft) for draft in wanting)})


def _suspicion(case: Case, draft: DraftFinding) -> float:
    """How likely the finding is to block: a fault most, then a change in thresholds, then an unseen new program."""
    if draft.estimate:
        return min(draft.estimate.change / max(case.thresholds.of(draft.metric), 1e-9), _OF_A_FAULT)
    if draft.rounds:
        return _OF_A_FAULT
    return max(_OF_A_DIFFERENCE.get(code, 0.5) for code in (draft.why_timed or draft.reason).codes)


def _only_unclear(case: Case, draft: DraftFinding) -> bool:
    """Whether the estimate is under its threshold, so that more rounds serve only to clear it."""
    return draft.estimate is not None and draft.estimate.change < case.thresholds.of(draft.metric)


def _real_if_it_repeats(draft: DraftFinding) -> bool:
    return draft.metric == "graph_breaks" or (draft.estimate is not None and draft.estimate.mean > GROSS)


def order_for(
    case: Case,
    rounds: Sequence[Round],
    places: Iterable[Place],
    cold: bool = False,
    wanting: Sequence[DraftFinding] = (),
    warm: bool = False,
) -> RoundSpec:
    """Return a round of these workers. A mode is proved in full once, or in every round once any tree has a fault.

    A twin's place becomes a second worker of the same tree and mode, after all the others.
    """
    samples = [sample for taken in rounds for sample in taken.samples]
    seen = {(sample.tree, sample.mode) for sample in samples if sample.is_timed}
    count = sum(taken.is_timed for taken in rounds)
    faulty = {s.mode for s in samples if s.status != "ok" or s.shapes not in (None, "verified") or s.accurate is False}
    patience = {mode: [s.patience_s for s in samples if s.mode == mode and s.patience_s] for mode in case.modes}
    workers = tuple(
        WorkerSpec(tree=t, mode=m, thorough=(t, m) not in seen or m in faulty, timeout=max(patience[m], default=None))
        for t, m in map(original_of, sorted(places, key=lambda place: (place != original_of(place), place)))
    )
    # After screening, a round over several trees serves to confirm a finding.
    confirms = (count >= 2 or bool(faulty)) and len({worker.tree for worker in workers}) > 1
    only_clears = wanting and count < _ROUNDS_TO_CLEAR and all(_only_unclear(case, one) for one in wanting)
    fresh = not only_clears and (confirms or any(map(_real_if_it_repeats, wanting)))
    warm = warm or (bool(wanting) and all(draft.metric == "warm_start" for draft in wanting))
    return RoundSpec(case=case, workers=with_extras(workers, rounds, wanting), cold=cold, fresh=fresh, warm=warm)
