"""Whether a failure is the head's, trunk's or nobody's, from how it repeats on both sides."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from perf.comparison import History
from perf.findings import Verdict

FISHER_P = 0.001
MAX_RERUNS = 30
FLAKY_RERUNS = 10
_WORST_FIRST: tuple[Verdict, ...] = ("real", "pending", "flaky", "broken_trunk")


@dataclass(frozen=True, slots=True)
class Weighed:
    verdict: Verdict
    signature: str
    head: int
    base: int


def weigh(base: Sequence[str | None], head: Sequence[str | None], history: History | None, wary: bool) -> Weighed:
    """The worst of the head's failures. Each list has a signature, or None for a pass, per round.

    `wary` withholds the short cut for errors that repeat, as a crash or a known flake does.
    """
    runs = len(head)
    on_head, on_base = Counter(filter(None, head)), Counter(filter(None, base))
    commonest = on_head.most_common(1)[0][0]
    if fisher(on_head.total(), on_base.total(), runs) <= FISHER_P:
        return Weighed("real", commonest, on_head.total(), on_base.total())
    if runs >= 3 and len(on_head) == len(on_base) == runs:
        # Both always fail, with a message that never repeats.
        return Weighed("broken_trunk", commonest, runs, runs)
    weighed = []
    for signature, count in on_head.items():
        on_trunk = history.failures.get(signature, 0) if history else 0
        always_on_trunk = history is not None and 0 < history.runs == on_trunk
        quick = always_on_trunk or not (wary or on_trunk or signature.startswith("crash"))
        weighed.append(Weighed(_verdict(count, on_base[signature], runs, quick), signature, count, on_base[signature]))
    return min(weighed, key=lambda each: _WORST_FIRST.index(each.verdict))


def fisher(head: int, base: int, runs: int) -> float:
    """The one-sided p of that many of the failures falling on the head, with `runs` runs on each side."""
    total = head + base
    ways = sum(math.comb(runs, count) * math.comb(runs, total - count) for count in range(head, min(runs, total) + 1))
    return ways / math.comb(2 * runs, total)


def _verdict(head: int, base: int, runs: int, quick: bool) -> Verdict:
    if fisher(head, base, runs) <= FISHER_P or (quick and head == runs >= 2 and base == 0):
        return "real"
    if head == base == runs >= (2 if quick else FLAKY_RERUNS):
        return "broken_trunk"
    if runs >= MAX_RERUNS or (runs >= FLAKY_RERUNS and (head == 1 or head <= base)):
        return "flaky"
    return "pending"
