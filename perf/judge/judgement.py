"""The judge's entry points: from a comparison and its rounds to findings and the next rounds to run."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat

from drperf.perf.judge.alone import added_findings, alone_findings
from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.cells import summarise
from drperf.perf.judge.command_cases import Parts, shown, split, without_repeats
from drperf.perf.judge.draft import DraftFinding, nothing_compared
from drperf.perf.judge.explain import explain, with_diagnosis
from drperf.perf.judge.noise import Pool
from drperf.perf.judge.own import own_findings, unless_blocked
from drperf.perf.judge.plan import next_order
from drperf.perf.judge.same_program import proof_of
from drperf.perf.judge.series import series
from drperf.perf.judge.stack import inherited, with_stack
from drperf.perf.judge.versus import setting_changes, versus_order
from drperf.perf.judge.waivers import waive
from drperf.perf.judge.workload import without_volatile_arguments
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Pair, Pooled, Versus
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import Round, RoundSpec
from drperf.perf.model.findings import Cell, Explanation, Finding, Gap, Judgement
from drperf.perf.model.metrics import COSTS, METRICS, Metric
from drperf.perf.model.reasons import Reason

Outside = tuple[dict[Metric, Pooled], ...]


def judge(
    comparison: Comparison, rounds: Sequence[Round], ended: str | None = None, diagnoses: Sequence[Diagnosis] = ()
) -> Judgement:
    """Judge a comparison by its rounds. `ended` says why no more will come, so what is pending has no result.

    The diagnoses are attached to the findings that they explain, and change no verdict.
    """
    evaluator = _Evaluator(comparison, rounds, ended)
    evaluated = [(case, evaluator.evaluate(case)) for case in comparison.every_case.values()]
    parts = [part for _, own in evaluated for part in own]
    items = [
        item for p in parts for item in shown(p.case, summarise(p.case, p.rounds, evaluator.trees, evaluator.runner))
    ]
    return Judgement(
        cells=tuple(item for item in items if isinstance(item, Cell)),
        gaps=tuple(item for item in items if isinstance(item, Gap)),
        findings=tuple(with_diagnosis(finding, diagnoses) for finding in evaluator.findings(parts)),
        versus=tuple(change for each, case in _versus(comparison) for change in setting_changes(each, case, rounds)),
        wanted=(
            *filter(None, (evaluator.next_round(case, own) for case, own in evaluated)),
            *filter(None, (versus_order(each, case, rounds) for each, case in _versus(comparison) if not ended)),
        ),
    )


def next_orders(
    comparison: Comparison, rounds: Sequence[Round], among: Collection[str] | None = None
) -> list[RoundSpec]:
    """Return the next rounds that `judge` would ask for, likeliest suspects first. `among` limits it to some cases."""
    evaluator = _Evaluator(comparison, rounds, None)
    cases = [case for key, case in comparison.every_case.items() if among is None or key in among]
    specs = filter(None, (evaluator.next_round(case, evaluator.evaluate(case)) for case in cases))
    versus = (versus_order(each, case, rounds) for each, case in _versus(comparison) if case in cases)
    return [*sorted(specs, key=lambda spec: -spec.suspicion), *filter(None, versus)]


def settled_findings(comparison: Comparison, rounds: Sequence[Round], key: str) -> list[Finding]:
    """Return those findings on one case that want no more rounds."""
    evaluator = _Evaluator(comparison, rounds, None)
    parts = [
        replace(part, drafts=[[d for d in own if not d.wants and d.verdict != "pending"] for own in part.drafts])
        for part in evaluator.evaluate(comparison.every_case[key])
    ]
    return [finding for finding in evaluator.findings(parts) if finding.cell.endswith(key)]


def proved_cases(comparison: Comparison, rounds: Sequence[Round]) -> set[str]:
    """Return the keys of the cases whose cells are all proved the same, for every change."""
    evaluator = _Evaluator(comparison, rounds, None)
    pairs = [pair for pair in comparison.pairs if not pair.filtered]
    return {
        case.key
        for case in comparison.cases
        if pairs and all(proof_of(evaluator.compared(case, pair), m) for pair in pairs for m in case.running_modes)
    }


def _versus(comparison: Comparison) -> list[tuple[Versus, Case]]:
    return [(each, case) for each in comparison.versus for case in comparison.cases if case.key == each.case]


def noise_outside(comparison: Comparison, rounds: Sequence[Round]) -> Callable[[Collection[str]], Outside]:
    """Return a function from a shard's case keys to the pooled variance of the cases outside it.

    Without it, a shard would use another noise prior and could stop before the whole comparison is decided.
    """
    pools = _Evaluator(comparison, rounds, None).pools if rounds else []

    def outside_of(keys: Collection[str]) -> Outside:
        cells = {c.cell(mode, comparison.runner) for c in comparison.cases if c.key in keys for mode in c.modes}
        return tuple({metric: pool.without(cells) for metric, pool in own.items()} for own in pools)

    return outside_of


@dataclass(frozen=True, slots=True)
class _Evaluated:
    """The drafts of a case or command part: one list per pair, or one list for a single tree."""

    case: Case
    rounds: Sequence[Round]
    drafts: list[list[DraftFinding]]
    is_parent: bool  # it is a command whose benchmarks have cells of their own


class _Evaluator:
    """Judges one comparison, case by case."""

    def __init__(self, comparison: Comparison, rounds: Sequence[Round], ended: str | None) -> None:
        self.comparison, self.runner, self.ended = comparison, comparison.runner, ended
        self.trees = dict.fromkeys(tree.tree for tree in comparison.trees)
        self.rounds: dict[str, list[Round]] = defaultdict(list)
        proofs = list(comparison.proofs)
        for taken in {taken.id: taken for taken in rounds if taken.runner == self.runner}.values():
            proofs += taken.proofs
            if taken.samples:
                self.rounds[taken.case].append(taken)
        # Where two answers disagree, the cell is timed.
        proofs.sort(key=lambda proof: proof.difference is not None)
        self.proofs = {(proof.case, proof.mode, proof.base, proof.head): proof for proof in proofs}
        self.rounds.update({key: without_volatile_arguments(own) for key, own in self.rounds.items()})
        self._judged = {case.key for case in comparison.cases}
        self._cells = comparison.cells or sum(len(case.running_modes) for case in comparison.cases)
        models: Parts = [(case, self.rounds[case.key]) for case in comparison.cases if not case.command]
        self.pools = self._pools_of(models, comparison.outside)

    def evaluate(self, whole: Case) -> list[_Evaluated]:
        """Judge one case. Each cell has an equal share of the error rate (Bonferroni), so a shard needs no other."""
        parts = split(whole, self.rounds[whole.key], self.trees)
        if whole.command:
            # A command's benchmarks are not interleaved, so their noise is pooled apart from the models'.
            pools, tests = self._pools_of(parts), float(sum(len(part.metrics) for part, _ in parts))
        else:
            pools, tests = self.pools, whole.tests
        return [
            _Evaluated(case, rounds, self._drafts(whole.key, case, rounds, pools, tests), index == 0 and len(parts) > 1)
            for index, (case, rounds) in enumerate(parts)
        ]

    def compared(self, case: Case, pair: Pair) -> CaseComparison:
        """Return a pair's inputs for one case, with no statistics."""
        rounds, is_last = self.rounds[case.key], bool(self.ended)
        return CaseComparison(self.comparison, case, rounds, pair.base, pair.head, {}, 1, is_last, self.proofs)

    def next_round(self, case: Case, parts: Sequence[_Evaluated]) -> RoundSpec | None:
        drafts = (draft for part in parts for own in part.drafts for draft in own)
        return next_order(case, self.rounds[case.key], drafts)

    def findings(self, parts: Sequence[_Evaluated]) -> Iterator[Finding]:
        pairs = self.comparison.pairs
        general: list[list[DraftFinding]] = []
        for index, pair in enumerate(pairs) if pairs else [(0, None)]:
            own = [(part, draft) for part in parts for draft in part.drafts[index]]
            own_drafts = [draft for part, draft in own if not (part.is_parent and draft.verdict == "unchanged")]
            general.append(self._general(pair, own_drafts, general))
            removed = [
                (case, (), DraftFinding(mode, "status", "removed", Reason("removed")))
                for case in (pair.removed if pair else ())
                for mode in case.modes
            ]
            listed: list[tuple[Case | None, Sequence[Round], DraftFinding]] = [
                *((None, (), draft) for draft in general[index]),
                *((part.case, part.rounds, draft) for part, draft in own),
                *removed,
            ]
            for case, rounds, draft in listed:
                if pair is None:
                    yield draft.finding(case, self.runner, (None, self.comparison.trees[0].tree), None)
                else:
                    trees = pair.merge_base if draft.stack or draft.origin else pair.base, pair.head
                    yield draft.finding(case, self.runner, trees, index, _explanation(rounds, draft, pair))

    def _drafts(
        self, key: str, case: Case, rounds: Sequence[Round], pools: Sequence[dict[Metric, Pool]], cell_tests: float
    ) -> list[list[DraftFinding]]:
        pairs = self.comparison.pairs
        if not pairs:
            return [
                self._finished(
                    without_repeats(case, alone_findings(case, rounds, self.comparison.trees[0].tree)), case, None
                )
            ]
        by_pair: list[list[DraftFinding]] = []
        for pair, pool in zip(pairs, pools, strict=True):
            if key not in self._judged:
                adds = not pair.filtered and any(key == added.key for added in pair.added)
                own = without_repeats(case, added_findings(case, rounds, pair.head)) if adds else []
                by_pair.append(self._finished(own, case, pair))
                continue
            tests = math.ceil(self._cells * cell_tests * (1 if pair.base == pair.merge_base else 2)) or 1
            compared = replace(self.compared(case, pair), rounds=rounds, pools=pool, tests=tests)
            own = [] if pair.filtered else self._finished(without_repeats(case, own_findings(compared)), case, pair)
            below = [(pairs[index], by_pair[index]) for index in pair.below]
            own, added = with_stack(replace(compared, base=pair.merge_base), pair, own, below)
            by_pair.append(unless_blocked(own + self._finished(without_repeats(case, added), case, pair)))
        return by_pair

    def _general(
        self, pair: Pair | None, drafts: Sequence[DraftFinding], earlier: list[list[DraftFinding]]
    ) -> list[DraftFinding]:
        """Return the findings on the comparison as a whole, such as that nothing was measured."""
        below = [
            (self.comparison.pairs[i], r) for i in (pair.below if pair else ()) for r in earlier[i] if not r.origin
        ]
        if pair and pair.filtered:
            found = [DraftFinding(None, "status", "skipped", Reason("filtered"))]
        elif nothing_compared(drafts):
            why = "no_case" if not drafts else "nothing_ran_on_both" if pair else "nothing_ran"
            return self._finished([DraftFinding(None, "status", "no_result", Reason(why))], None, pair)
        elif pair and pair.uninstalled:
            found = [DraftFinding(None, "status", "no_result", Reason("pin_uninstalled", pin=pair.uninstalled))]
        else:
            found = []
        return self._finished([*found, *inherited(below)], None, pair)

    def _finished(self, drafts: list[DraftFinding], case: Case | None, pair: Pair | None) -> list[DraftFinding]:
        if self.ended:
            drafts = [draft.given_up(self.ended) for draft in drafts]
        return [waive(draft, case, pair) for draft in drafts] if pair and pair.waivers else drafts

    def _pools_of(self, parts: Parts, outside: Outside = ()) -> list[dict[Metric, Pool]]:
        pairs = self.comparison.pairs
        return [
            {metric: self._pool(parts, pair, metric, pooled.get(metric, Pooled())) for metric in COSTS}
            for pair, pooled in zip(pairs, chain(outside, repeat({})), strict=False)
        ]

    def _pool(self, parts: Parts, pair: Pair, metric: Metric, outside: Pooled) -> Pool:
        changes = {
            case.cell(mode, self.runner): series(rounds, metric, (pair.base, mode), (pair.head, mode)).changes
            for case, rounds in parts
            if len(rounds) > 1 and metric in case.costs
            for mode in case.running_modes
        }
        return Pool(metric, changes, outside)


def _explanation(rounds: Sequence[Round], draft: DraftFinding, pair: Pair) -> Explanation | None:
    if not rounds or draft.mode is None or draft.verdict != "real" or not METRICS[draft.metric].is_explained:
        return None
    base = draft.baseline or (pair.merge_base if draft.stack else pair.base)
    return explain(rounds, (base, draft.mode), (pair.head, draft.mode), is_timed=draft.metric in ("latency", "gap"))
