"""Chooses each case's baseline: the merge base or, where that cannot answer, the tip that the stack would land on.

A merge base that lacks a case or fails it says nothing of the PR, unless the tip is still the same in that respect.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from drperf.bot.plan.snapshot import RunnerSnapshot, StackSnapshot
from drperf.perf.judge import signature
from drperf.perf.judge.command_cases import split
from drperf.perf.judge.faults import machine_fault
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Tree
from drperf.perf.model.evidence import Round, Sample

Failures = frozenset[tuple[str, ...]]


@dataclass(frozen=True)
class Baselines:
    """How one runner class's cases are judged for a stack. Cases are given by key."""

    merged: frozenset[str] = frozenset()
    """Judged on the stack merged onto the target. All others are judged against the merge base."""
    failing: frozenset[str] = frozenset()
    """They fail on their baseline, which excuses the stack only while the tip fails in the same way."""
    unrun: frozenset[str] = frozenset()
    """Those of `failing` that do not run, so that a slowdown could hide in them. They wait for news of the tip."""
    unknown: frozenset[str] = frozenset()
    """Those of `failing` that have not been run on the tip."""
    outdated: frozenset[str] = frozenset()
    """Those of `failing` that the tip no longer fails in the same way."""

    @property
    def waiting(self) -> frozenset[str]:
        """The cases that cannot be judged until more is known of the tip."""
        return self.outdated | (self.unknown & self.unrun)


def baselines_of(snapshot: StackSnapshot, on: RunnerSnapshot) -> Baselines:
    members, target = snapshot.stack.comparable, snapshot.target
    if not any(not member.filtered for member in members):
        return Baselines()
    comparison, rounds = snapshot.comparison(members, on), _by_case([*on.rounds, *on.target_rounds])
    # A PR that does not hold the present version of those under it has a merge base of its own.
    roots = [Tree(tree=tree) for tree in dict.fromkeys(p.merge_base for p in comparison.pairs)]
    merged, failing, unrun, unknown, outdated = (set[str]() for _ in range(5))
    for case in comparison.cases:
        own = rounds.get(case.key, ())
        baseline, failures = next(((r, f) for r in roots if (f := _failures(case, own, r))), (roots[0], None))
        if target and target.onto and (failures or target.merges_all):
            there = _failures(case, own, target.onto)
            if target.merges_all or there != failures:
                merged.add(case.key)
                baseline, failures = target.onto, there
        if not failures:
            continue
        failing.add(case.key)
        merges = target.merges if target and case.key in merged else {}
        heads = (merges[m.number].head if m.number in merges else m.entry.head for m in members if not m.filtered)
        if not _runs(case, own, baseline) and not all(_runs(case, own, head) for head in heads):
            unrun.add(case.key)
        if target and target.tip.tree != baseline.tree:
            now = _failures(case, own, target.tip)
            # On a busy trunk, the tip has moved on by the time that it is measured.
            last = _failures(case, own, target.probed) if now is None and target.probed else now
            if last not in (None, failures):
                outdated.add(case.key)
            elif now is None:
                unknown.add(case.key)
    return Baselines(*map(frozenset, (merged, failing, unrun, unknown, outdated)))


def needs_newer_baseline(snapshot: StackSnapshot) -> bool:
    """Return whether the stack is to be merged onto its target's tip. An earlier commit stands while it answers."""
    target = snapshot.target
    if target is None or target.onto == target.tip:
        return False
    if target.onto and len(target.merges) < len(snapshot.stack.comparable):
        return True  # the conflict may have gone
    return any(baselines_of(snapshot, on).outdated for on in snapshot.required)


def _by_case(rounds: Iterable[Round]) -> dict[str, list[Round]]:
    found: dict[str, list[Round]] = {}
    for taken in {taken.id: taken for taken in rounds}.values():
        found.setdefault(taken.case, []).append(taken)
    return found


def _samples(rounds: Sequence[Round], tree: Tree) -> list[Sample]:
    return [s for taken in rounds for s in taken.samples if s.tree == tree.tree and not machine_fault(s)]


def _runs(case: Case, rounds: Sequence[Round], tree: Tree) -> bool:
    """Return whether each mode ran, or stopped for a reason that lasts: it skips itself, or the mode cannot hold."""
    ran = {s.mode for s in _samples(rounds, tree) if s.status in ("ok", "skipped") or s.obstacle}
    return ran >= set(case.running_modes)


def _failures(case: Case, rounds: Sequence[Round], tree: Tree) -> Failures | None:
    """Return the failures that a tree had in every run of a case, or None if some mode has not been run on it."""
    found: set[tuple[str, ...]] = set()
    for part, own in split(case, rounds, {tree.tree}):
        for mode in case.running_modes:
            samples = [sample for sample in _samples(own, tree) if sample.mode == mode]
            if not samples:
                return None
            found.update((part.name, mode, failure) for failure in _in_every_run(samples))
    return frozenset(found)


def _in_every_run(samples: Sequence[Sample]) -> Iterator[str]:
    ran = [sample for sample in samples if sample.status == "ok"]
    for signatures in (
        [signature.of_status(sample) for sample in samples],
        [signature.of_shapes(sample) for sample in ran],
        [signature.of_accuracy(sample) for sample in ran if sample.accurate is not None],
        ["recompiles" if sample.loop.keeps_recompiling else None for sample in ran if sample.loop],
    ):
        if signatures and all(signatures):
            yield min(map(str, signatures))
