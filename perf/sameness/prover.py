"""Decides, cheapest way first, which of a case's cells a change leaves the same."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from drperf.perf.git import Git
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Pair
from drperf.perf.model.evidence import Round, RoundSpec, Sample, WorkerSpec
from drperf.perf.model.job import Job
from drperf.perf.model.sameness import Dependencies, Difference, ProgramRecord, Sameness
from drperf.perf.sameness.kept import KeptRecords
from drperf.perf.sameness.touches import Changes, Touch, why_never_proved, why_unseen

Recorded = ProgramRecord | Difference
"""A cell's record on a tree, or why it has none."""


class Prover:
    """`take` takes a round. With None, no worker is started, and what would need one stays undecided.

    One that `remembers` holds on to the records that `prove` makes, for `between` to use.
    """

    def __init__(
        self,
        job: Job,
        git: Git,
        take: Callable[[RoundSpec], Round] | None,
        kept: KeptRecords | None = None,
        remembers: bool = False,
    ) -> None:
        self._remembers = remembers
        self.job, self.take, self.kept, self.changes = job, take, kept, Changes(git)
        self.trees = {tree.tree: tree for tree in job.comparison.trees}
        self._known: dict[str, dict[tuple[str, Mode], Recorded]] = defaultdict(dict)

    def prove(self, case: Case) -> list[Round]:
        """Return the rounds that it took. The last has the proofs."""
        return _CaseProver(self, case, self._known[case.key] if self._remembers else {}).run()

    def between(self, case: Case, modes: Sequence[Mode], base: str, head: str) -> list[Round]:
        """Like `prove`, for any two trees. Their records are remembered for the next such question."""
        return _CaseProver(self, case, self._known[case.key]).run_between(modes, base, head)

    def dependencies(self, case: Case, mode: Mode, tree: str) -> Dependencies | None:
        """Return all that a cell uses on a tree, if a remembered record says so."""
        record = self._known[case.key].get((tree, mode))
        return record.dependencies if isinstance(record, ProgramRecord) and not why_unseen(record) else None


@dataclass
class _CaseProver:
    prover: Prover
    case: Case
    known: dict[tuple[str, Mode], Recorded]
    started: float = field(default_factory=time.monotonic)
    rounds: list[Round] = field(default_factory=list)
    made: list[ProgramRecord] = field(default_factory=list)
    working_s: float = 0
    environment: dict[str, str] = field(default_factory=dict)

    def run(self) -> list[Round]:
        job, case = self.prover.job, self.case
        comparison = job.comparison
        pairs = [pair for pair in comparison.pairs if not pair.filtered and pair.base != pair.head]
        proofs = [proof for pair in pairs for proof in self._of_change(pair.base, pair.head, self._open_modes(pair))]
        proofs += [
            proof for pair in pairs if pair.merge_base not in (pair.base, pair.head) for proof in self._of_stack(pair)
        ]
        if job.returns_records and not why_never_proved(case):
            self._record([comparison.trees[-1].tree], case.running_modes)
        return self._with_summary(proofs)

    def run_between(self, modes: Sequence[Mode], base: str, head: str) -> list[Round]:
        return self._with_summary(list(self._of_change(base, head, modes, pairs_compiles=False)))

    def _with_summary(self, proofs: Sequence[Sameness]) -> list[Round]:
        job = self.prover.job
        summary = Round(
            id=uuid.uuid4().hex[:16],
            case=self.case.key,
            runner=job.comparison.runner,
            samples=(),
            seconds=max(0, time.monotonic() - self.started - sum(taken.seconds for taken in self.rounds)),
            working_s=self.working_s,
            environment=self.environment,
            proofs=tuple(proofs),
            records=tuple(self.made) if job.returns_records else (),
        )
        return [*self.rounds, summary]

    def _open_modes(self, pair: Pair) -> list[Mode]:
        decided = {(p.case, p.mode, p.base, p.head) for p in self.prover.job.proofs}
        return [mode for mode in self.case.running_modes if (self.case.key, mode, pair.base, pair.head) not in decided]

    def _of_change(
        self, base: str, head: str, modes: Sequence[Mode], pairs_compiles: bool = True
    ) -> Iterator[Sameness]:
        """With `pairs_compiles`, recordings that run the backend take both trees, to serve as a cold round too."""
        changes, case = self.prover.changes, self.case
        unbuilt = changes.of_environment(case.environment, base, head)
        if why := why_never_proved(case) or (unbuilt and Difference(code="environment", detail=unbuilt[0][:500])):
            yield from (Sameness(case=case.key, mode=mode, base=base, head=head, difference=why) for mode in modes)
            return
        unknown = [mode for mode in modes if not self._look_up(base, mode)]
        # A change to the compiler has its compile time judged, which takes both sides in one round.
        is_paired = pairs_compiles and case.environment.strategy == "overlay" and changes.edits_python(base, head)
        self._record([base, head] if is_paired else [base], unknown)
        touches = {mode: self._touches(base, head, mode) for mode in modes if (base, mode) in self.known}
        open_modes = [mode for mode, found in touches.items() if found and not self._doubt(base, mode, found)]
        unrecorded = [mode for mode in open_modes if (head, mode) not in self.known]
        if pairs_compiles and self.prover.take and any(self._is_compiled(base, mode) for mode in unrecorded):
            self._record([base, head], unrecorded, again=True)
        self._record([head], open_modes)
        for mode, found in touches.items():
            if proof := self._decide(base, head, mode, found):
                yield proof

    def _of_stack(self, pair: Pair) -> Iterator[Sameness]:
        """Yield what is known already of the stack up to a PR. It is no more than a short cut, so nothing is run."""
        for mode in self.case.running_modes:
            record = self.known.get((pair.merge_base, mode)) or self._look_up(pair.merge_base, mode)
            is_seen = isinstance(record, ProgramRecord) and not why_unseen(record)
            if is_seen and not self._touches(pair.merge_base, pair.head, mode):
                yield self._proof(pair.merge_base, pair.head, mode)

    def _decide(self, base: str, head: str, mode: Mode, touches: Sequence[Touch]) -> Sameness | None:
        old, new = self.known[base, mode], self.known.get((head, mode))
        touched = touches[0].path if touches else None
        if doubt := self._doubt(base, mode, touches):
            return self._proof(base, head, mode, difference=doubt, touched=touched)
        if not touches:
            self.known.setdefault((head, mode), old)
            return self._proof(base, head, mode)
        assert isinstance(old, ProgramRecord) and old.program
        if new is None:  # no worker may start
            return self._proof(base, head, mode, difference=Difference(code="untraced"), touched=touched)
        if doubt := self._doubt(head, mode, touches):
            return self._proof(base, head, mode, difference=doubt, touched=touched)
        assert isinstance(new, ProgramRecord) and new.program
        if part := next((part for part, digest in old.program.items() if new.program.get(part) != digest), None):
            return self._proof(base, head, mode, difference=Difference(code=part), touched=touched)
        if (old.shapes, old.is_compiled) != (new.shapes, new.is_compiled):
            return self._proof(base, head, mode, difference=Difference(code="graph"), touched=touched)
        is_judged = not {"compile_time", "warm_start"}.isdisjoint(self.case.metrics) and mode != "eager"
        has_moved = old.compiler_path is None or old.compiler_path != new.compiler_path
        return self._proof(base, head, mode, touched=touched, judges_compile_time=is_judged and has_moved)

    def _doubt(self, tree: str, mode: Mode, touches: Sequence[Touch]) -> Difference | None:
        """Return why a tree's record proves nothing of a change with these touches, if that is so."""
        record = self.known[tree, mode]
        if isinstance(record, Difference):
            return record
        if not touches:
            return why_unseen(record)
        if unseen := record.dependencies.unseen:
            return Difference(code=unseen[0])
        data = next((touch.path for touch in touches if touch.kind == "data"), None)
        if data and record.dependencies.is_open:
            return Difference(code="data", detail=data[:500])
        return None if record.program else record.doubt or Difference(code="opaque")

    def _proof(self, base: str, head: str, mode: Mode, **fields: object) -> Sameness:
        record, kept = self.known[base, mode], self.prover.kept
        if seconds := kept and kept.timing_s(self.case):
            fields["timing_s"] = seconds
        if isinstance(record, ProgramRecord):
            return Sameness.by(record, self.case.key, base, head, **fields)
        return Sameness.model_validate({"case": self.case.key, "mode": mode, "base": base, "head": head, **fields})

    def _touches(self, base: str, head: str, mode: Mode) -> list[Touch]:
        record = self.known[base, mode]
        if isinstance(record, Difference):
            return []
        return list(self.prover.changes.touches(record.dependencies, self.case.environment, base, head))

    def _is_compiled(self, tree: str, mode: Mode) -> bool:
        record = self.known[tree, mode]
        return isinstance(record, ProgramRecord) and record.is_compiled and mode != "eager"

    def _look_up(self, tree: str, mode: Mode) -> Recorded | None:
        """Return the tree's record from this run or an earlier one. That may be an ancestor's, if it still holds."""
        prover = self.prover
        if (tree, mode) not in self.known and prover.kept and tree in prover.trees:
            for record in prover.kept.candidates(self.case, mode, prover.trees[tree]):
                if prover.changes.leaves_alone(record, self.case.environment, tree):
                    self.known[tree, mode] = record
                    break
        return self.known.get((tree, mode))

    def _record(self, trees: Sequence[str], modes: Sequence[Mode], again: bool = False) -> None:
        """Record these cells in one round. With `again`, also those that have a record."""
        places = [(tree, mode) for tree in trees for mode in modes if again or (tree, mode) not in self.known]
        if not (places and self.prover.take):
            return
        workers = tuple(WorkerSpec(tree=tree, mode=mode, records=True, timed=False) for tree, mode in places)
        taken = self.prover.take(RoundSpec(case=self.case, workers=workers, cold=True))
        records = {(record.tree, record.mode): record for record in taken.records}
        for place, sample in zip(places, taken.samples, strict=True):
            record = records.get(place) if sample.status == "ok" and sample.accurate is not False else None
            self.known[place] = record or _failure(sample)
            self.made += [record] if record else []
            if record and self.prover.kept and record.tree in self.prover.trees:
                self.prover.kept.add(self.case, record, self.prover.trees[record.tree])
        self.environment |= taken.environment
        if taken.cold and len(records) == len(places):
            self.rounds.append(taken.model_copy(update={"records": ()}))
        else:
            self.working_s += taken.working_s


def _failure(sample: Sample) -> Difference:
    fault = sample.fault or sample.accuracy_fault
    return Difference(code="failed", detail=fault.message[:300] if fault else "it could not be recorded")
