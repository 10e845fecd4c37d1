"""The exact chance that a failure which comes and goes is blamed on the head, by the product's own rule."""

from collections import defaultdict
from itertools import product

from drperf.perf.judge.repeats import weigh

Runs = tuple[str | None, ...]
Counts = tuple[int, int]
NEGLIGIBLE = 1e-10


def chance_of_blame(signature: str, base_rate: float, head_rate: float) -> float:
    """For one cell with no history, which is run twice and then for as long as the rule wants.

    Until the rule ends, it reads only how often each side failed, so one order of runs stands for all such.
    """
    blamed = 0.0
    chances: dict[Counts, float] = {(0, 0): 1.0}
    examples: dict[Counts, tuple[Runs, Runs]] = {(0, 0): ((), ())}
    while chances:
        reached: dict[Counts, float] = defaultdict(float)
        longer = {}
        for (counts, chance), (old, new) in product(chances.items(), product((0, 1), repeat=2)):
            base, head = examples[counts]
            after = counts[0] + old, counts[1] + new
            reached[after] += chance * (base_rate if old else 1 - base_rate) * (head_rate if new else 1 - head_rate)
            longer[after] = (*base, signature if old else None), (*head, signature if new else None)
        chances, examples = {}, longer
        for counts, chance in reached.items():
            base, head = examples[counts]
            weighed = weigh(base, head, None) if any(head) and chance > NEGLIGIBLE else None
            if len(head) < 2 or (weighed and weighed.is_open):
                chances[counts] = chance
            elif weighed and weighed.verdict == "real":
                blamed += chance
    return blamed
