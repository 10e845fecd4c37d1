"""The one function from evidence to findings."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from perf.case import Case, Metric
from perf.comparison import Comparison, Pair
from perf.evidence import Order, Round
from perf.findings import Cell, Explanation, Finding, Gap, Judgement
from perf.judge.alone import added_rulings, alone_rulings
from perf.judge.cells import summarise
from perf.judge.changes import SIZED
from perf.judge.explain import explain
from perf.judge.noise import Pool
from perf.judge.own import own_rulings
from perf.judge.plan import next_order
from perf.judge.question import Question
from perf.judge.ruling import Ruling
from perf.judge.series import series
from perf.judge.stack import inherited, with_stack
from perf.judge.waivers import waive

# Latency, compile time, memory, and half a gap.
TESTS_PER_CELL = 3.5
_NOT_COMPARED = {"broken_trunk", "skipped", "new", "removed"}


def judge(comparison: Comparison, rounds: Sequence[Round], ended: str | None = None) -> Judgement:
    """`ended` says why no more rounds will be taken, which turns what is pending into no result."""
    court = _Court(comparison, rounds, ended)
    rulings = {key: court.rulings(case) for key, case in comparison.every_case.items()}
    shown = [
        item
        for key, case in comparison.every_case.items()
        for item in summarise(case, court.rounds[key], dict.fromkeys(t.tree for t in comparison.trees), court.runner)
    ]
    orders = (court.order(case, rulings[key]) for key, case in comparison.every_case.items())
    return Judgement(
        cells=tuple(item for item in shown if isinstance(item, Cell)),
        gaps=tuple(item for item in shown if isinstance(item, Gap)),
        findings=tuple(court.findings(rulings)),
        wanted=tuple(filter(None, orders)),
    )


def next_orders(comparison: Comparison, rounds: Sequence[Round], among: Collection[str] | None = None) -> list[Order]:
    """What `judge` would want, for all cases or for those keys, without the cost of its findings."""
    court = _Court(comparison, rounds, None)
    cases = [case for key, case in comparison.every_case.items() if among is None or key in among]
    return list(filter(None, (court.order(case, court.rulings(case)) for case in cases)))


class _Court:
    """The evidence of one comparison, sorted by case. Rulings come as one list per pair, or one for a lone tree."""

    def __init__(self, comparison: Comparison, rounds: Sequence[Round], ended: str | None) -> None:
        self.comparison, self.runner, self.ended = comparison, comparison.runner, ended
        self.rounds: dict[str, list[Round]] = defaultdict(list)
        for taken in {taken.id: taken for taken in rounds if taken.runner == self.runner}.values():
            self.rounds[taken.case].append(taken)
        self._judged = {case.key for case in comparison.cases}
        self._cells = comparison.cells or sum(len(case.running_modes) for case in comparison.cases)
        self._pools = [{metric: self._pool(pair, metric) for metric in SIZED} for pair in comparison.pairs]

    def rulings(self, case: Case) -> list[list[Ruling]]:
        pairs, rounds = self.comparison.pairs, self.rounds[case.key]
        if not pairs:
            return [self._finally(alone_rulings(case, rounds, self.comparison.trees[0].tree), case, None)]
        by_pair: list[list[Ruling]] = []
        for pair, pools in zip(pairs, self._pools, strict=True):
            if case.key not in self._judged:
                adds = not pair.filtered and any(case.key == added.key for added in pair.added)
                by_pair.append(self._finally(list(added_rulings(case, rounds, pair.head)) if adds else [], case, pair))
                continue
            tests = math.ceil(self._cells * TESTS_PER_CELL * (1 if pair.base == pair.merge_base else 2)) or 1
            question = Question(self.comparison, case, rounds, pair.base, pair.head, pools, tests, bool(self.ended))
            own = [] if pair.filtered else self._finally(own_rulings(question), case, pair)
            below = [(pairs[index], by_pair[index]) for index in pair.below]
            own, added = with_stack(replace(question, base=pair.merge_base), pair, own, below)
            by_pair.append(own + self._finally(added, case, pair))
        return by_pair

    def order(self, case: Case, rulings: Sequence[Sequence[Ruling]]) -> Order | None:
        return next_order(case, self.rounds[case.key], (ruling for own in rulings for ruling in own))

    def findings(self, rulings: dict[str, list[list[Ruling]]]) -> Iterator[Finding]:
        cases, pairs = self.comparison.every_case, self.comparison.pairs
        general: list[list[Ruling]] = []
        for index, pair in enumerate(pairs) if pairs else [(0, None)]:
            own = [(cases[key], ruling) for key, by_pair in rulings.items() for ruling in by_pair[index]]
            general.append(self._general(pair, [ruling for _, ruling in own], general))
            removed = [
                (case, Ruling(mode, "status", "removed", "trunk's policy no longer has it"))
                for case in (pair.removed if pair else ())
                for mode in case.modes
            ]
            for case, ruling in [*((None, ruling) for ruling in general[index]), *own, *removed]:
                if pair is None:
                    yield ruling.finding(case, self.runner, (None, self.comparison.trees[0].tree), None)
                else:
                    trees = pair.merge_base if ruling.stack or ruling.origin else pair.base, pair.head
                    yield ruling.finding(case, self.runner, trees, index, self._explanation(case, ruling, pair))

    def _general(self, pair: Pair | None, rulings: Sequence[Ruling], earlier: list[list[Ruling]]) -> list[Ruling]:
        """Rulings about no cell. Nothing measured is never a pass."""
        below = [
            (self.comparison.pairs[i], r) for i in (pair.below if pair else ()) for r in earlier[i] if not r.origin
        ]
        if pair and pair.filtered:
            found = [Ruling(None, "status", "skipped", "it touches no path that is measured")]
        elif {ruling.verdict for ruling in rulings if ruling.metric == "status"} <= _NOT_COMPARED:
            why = "no cell could run on both sides" if pair else "no cell could run"
            return self._finally(
                [Ruling(None, "status", "no_result", why if rulings else "no case is selected")], None, pair
            )
        else:
            found = []
        return self._finally([*found, *inherited(below)], None, pair)

    def _finally(self, rulings: list[Ruling], case: Case | None, pair: Pair | None) -> list[Ruling]:
        if self.ended:
            rulings = [ruling.given_up(self.ended) for ruling in rulings]
        return [waive(ruling, case, pair) for ruling in rulings] if pair and pair.waivers else rulings

    def _pool(self, pair: Pair, metric: Metric) -> Pool:
        changes = {
            case.cell(mode, self.runner): series(rounds, metric, (pair.base, mode), (pair.head, mode)).changes
            for case in self.comparison.cases
            if len(rounds := self.rounds[case.key]) > 1
            for mode in case.running_modes
        }
        return Pool(metric, changes)

    def _explanation(self, case: Case | None, ruling: Ruling, pair: Pair) -> Explanation | None:
        if case is None or ruling.mode is None or ruling.verdict != "real" or ruling.metric == "status":
            return None
        base = pair.merge_base if ruling.stack else pair.base
        return explain(self.rounds[case.key], (base, ruling.mode), (pair.head, ruling.mode))
