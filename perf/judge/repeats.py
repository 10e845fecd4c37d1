"""Classifies a failure as real, broken on trunk or flaky, from how often each side has it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from drperf.perf.model.comparison import History
from drperf.perf.model.findings import Verdict

# A failure in every head run and no base run blocks from the second run, but is rerun up to this many times. For a
# failure that hits both sides half the time, that blames 1 innocent PR in 4,096; two runs would blame 1 in 16.
STEADY_RUNS = 6
# The false-positive rate of Fisher's test over all looks (interim analyses), and the p-value for a planned look.
FISHER_P = 0.001
LOOK_P = 0.0003
# The fewest runs that can reach LOOK_P.
FIRST_LOOK = 7
MAX_RERUNS = 30
FLAKY_RERUNS = 10
# If the head's excess of failures reaches this p-value, it gets more reruns.
SUSPECT_P = 0.1
SUSPECT_RERUNS = 60
# Each look adds false positives, so the test is stricter between planned looks and after a `flaky` verdict.
LOOK_EVERY = 10
UNPLANNED_P = 0.00002
# Under quarantine, the head must also fail in this share of its runs.
QUARANTINED_SHARE = 0.9
_CRASHES = ("crash", "oom")
_WORST_FIRST: tuple[Verdict, ...] = ("real", "pending", "flaky", "broken_trunk")

Signatures = Sequence[str | None]


@dataclass(frozen=True, slots=True)
class Weighed:
    verdict: Verdict
    signature: str
    head: int
    base: int
    runs: int

    @property
    def is_open(self) -> bool:
        """Whether another run is needed: it is pending, or it blocks but reruns may still clear it."""
        return self.verdict == "pending" or (self.verdict == "real" and self.runs < STEADY_RUNS)


def weigh(base: Signatures, head: Signatures, history: History | None, quarantined: bool = False) -> Weighed:
    """Return the verdict on the head's worst failure. Each list has a signature, or None for a pass, per round.

    The test stops at its first decision, so later rounds give neither side a second chance.
    """
    answer = _first_answer(base, head, history, quarantined)
    if answer and answer.verdict == "real":
        return answer
    found = _look(base, head, history, quarantined, UNPLANNED_P if answer else LOOK_P)
    if answer and found.verdict == "pending":
        found = replace(found, verdict="flaky")
    return replace(found, verdict="broken_trunk") if found.verdict == "flaky" and all(base) and all(head) else found


def worst(weighed: Iterable[Weighed]) -> Weighed:
    return min(weighed, key=lambda each: _WORST_FIRST.index(each.verdict))


@lru_cache(maxsize=16384)
def fisher(head: int, base: int, runs: int) -> float:
    """Return the one-sided p-value of Fisher's exact test on the failure counts, with `runs` runs per side."""
    total = head + base
    ways = sum(math.comb(runs, count) * math.comb(runs, total - count) for count in range(head, min(runs, total) + 1))
    return ways / math.comb(2 * runs, total)


def _first_answer(base: Signatures, head: Signatures, history: History | None, quarantined: bool) -> Weighed | None:
    """Return the first decision that the test reached before the latest round, if any."""
    looks = (
        _look(base[:runs], head[:runs], history, quarantined, LOOK_P)
        for runs in range(FIRST_LOOK, len(head))
        if any(head[:runs])
    )
    return next((look for look in looks if look.verdict in ("real", "flaky")), None)


def _look(base: Signatures, head: Signatures, history: History | None, quarantined: bool, p: float) -> Weighed:
    runs = len(head)
    on_head, on_base = Counter(filter(None, head)), Counter(filter(None, base))
    commonest = on_head.most_common(1)[0][0]
    overall = Weighed("real", commonest, on_head.total(), on_base.total(), runs)
    if on_base and overall.head < runs and runs % LOOK_EVERY:
        p = UNPLANNED_P
    least = QUARANTINED_SHARE * runs if quarantined else 0
    if overall.head >= least and fisher(overall.head, overall.base, runs) <= p:
        return overall
    if runs >= 3 and len(on_head) == len(on_base) == runs:
        # Both always fail, with a message that never repeats.
        return replace(overall, verdict="broken_trunk")
    if quarantined and runs - overall.head > MAX_RERUNS - QUARANTINED_SHARE * MAX_RERUNS:
        return replace(overall, verdict="flaky")
    weighed = []
    for signature, count in on_head.items():
        steady = _steady(signature, history, quarantined)
        # A base that fails in another way may well fail in this way too, given a few more runs.
        at_once = steady and count == runs >= 2 and not on_base
        real = at_once or (count >= least and fisher(count, on_base[signature], runs) <= p)
        verdict = "real" if real else _short_of_real(count, on_base[signature], runs, steady)
        weighed.append(Weighed(verdict, signature, count, on_base[signature], runs))
    return worst(weighed)


def _steady(signature: str, history: History | None, quarantined: bool) -> bool:
    """Whether the failure is presumed deterministic, so that a few runs are enough to judge it."""
    on_trunk = history.failures.get(signature, 0) if history else 0
    always_on_trunk = history is not None and 0 < history.runs == on_trunk
    return always_on_trunk or not (quarantined or on_trunk or signature.startswith(_CRASHES))


def _short_of_real(head: int, base: int, runs: int, steady: bool) -> Verdict:
    if head == base == runs >= (2 if steady else FLAKY_RERUNS):
        return "broken_trunk"
    limit = SUSPECT_RERUNS if fisher(head, base, runs) <= SUSPECT_P else MAX_RERUNS
    if runs >= limit or (runs >= FLAKY_RERUNS and (head == 1 or head <= base)):
        return "flaky"
    return "pending"
