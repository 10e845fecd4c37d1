"""Runs the case at sizes other than its own: to compile at, and to prove the mode."""

import functools
import math
from contextlib import suppress
from typing import Any

import torch

from . import memory, modes
from .audit import Audit
from .dimensions import Mark, Range, sizes_to_trace
from .faults import Failure, Fault, bad_case, blamed_on, failure_of, poisons
from .implementation import Implementation
from .limits import limits_of, size_guards
from .sample import SampleBuilder
from .subject import Call, Outcome, Sizes
from .target import Target

# A size at which one eager call would take longer than this is not tried.
_LONGEST_TRIAL_S = 60


class Prober:
    def __init__(self, call: Call, target: Target, ranges: dict[str, Range], marks: list[Mark], mode: str) -> None:
        self._call, self._subject, self._target = call, call.subject, target
        self.ranges, self._marks = ranges, marks
        self._least = modes.least_length(mode, self._subject.case)
        self._traced = call.sizes

    def call_to_trace(self) -> Call:
        if not self._marks:
            return self._call
        for sizes in sizes_to_trace(self._call.sizes, self.ranges):
            with suppress(Failure), blamed_on("eager"):
                if self._has_trivial_length(sizes):
                    continue
                if sizes == self._call.sizes:
                    return self._call
                call = self._subject.call_at(sizes)
                call.check(self._target.eager)
                self._traced = sizes
                return call
        raise bad_case("dynamic", "The case runs at no size that makes its dynamic lengths 2 or more. Give a `hint`.")

    def may_compile_again(self, sizes: Sizes) -> bool:
        """Whether a recompile at these sizes is expected, since backed mode specializes on 0 and 1."""
        return self._least == 2 and self._has_trivial_length(sizes)

    def probe(self, implementation: Implementation, audit: Audit, sample: SampleBuilder, is_cheap: bool) -> None:
        """Runs other sizes on unmarked inputs, with recompiling forbidden."""
        # A length of 1 that stayed in every probe of the other sizes would disqualify them all.
        around = self._traced if self.may_compile_again(self._call.sizes) else self._call.sizes

        def counts(name: str, value: int) -> bool:
            sizes = {**around, name: value}
            return sample.shapes != "verified" or self._probe_at(sizes, implementation, audit, sample)

        for name, limits in self.ranges.items():
            # On CUDA an index past a position table costs the process, so only a batch grows without a `max`.
            may_grow = self._subject.device == "cpu" or name == "batch"
            probes = limits.probes(self._least, may_grow, is_cheap)
            accepted = sum(counts(name, value) for value in probes)
            for value in limits.neighbours():
                if accepted < 2 and value not in probes:
                    accepted += counts(name, value)
            if not accepted:
                sample.note(f"Eager accepts no other value of {name}, so only its symbols prove the mode.")

    def failed_checks(self) -> dict[str, Fault]:
        """Why eager fails at each size of the case's `check` where it does. The user expects those to work."""
        failed = {}
        for sizes in ({**self._call.sizes, name: value} for name, each in self.ranges.items() for value in each.check):
            try:
                with blamed_on("eager"):
                    call = self._subject.call_at(sizes)
                    call.check(self._target.eager)
                    call.restore()
            except Failure as failure:
                if failure.status != "oom":
                    failed[self._subject.label(sizes)] = failure.fault
        return failed

    def limits(self, implementation: Implementation) -> list[dict[str, Any]]:
        """The guards that some allowed size fails, each with such a size. Nothing is run at it."""
        if not self._marks:
            return []
        lengths = self._target.lengths_at(self._traced)
        guards = size_guards(implementation.symbols(), lengths, self._marks, self._traced)
        return limits_of(guards, self.ranges, self._traced)

    def trial(self, dynamic: Sizes, implementation: Implementation) -> dict[str, Any]:
        """Whether the compiled program serves these sizes. `rejected` says that the case itself cannot run there."""
        sizes, result = {**self._call.sizes, **dynamic}, {"sizes": dynamic, "result": "rejected"}
        if not self._is_affordable(sizes):
            return result
        with memory.within_free_memory(self._subject.device):
            if not (eager := self._in_eager(sizes)):
                return result
            try:
                with implementation.forbidding_recompiles():
                    eager[0].check(implementation.timed)
            except Exception as error:
                if failure_of(error, "run").status == "oom":
                    return result
                refusal = implementation.refusal(error, self._subject.label(sizes))
                return {**result, "result": "refused", "fault": refusal.fault}
        return {**result, "result": "served"}

    def eager_accepts(self, sizes: Sizes) -> bool:
        """Whether the case runs at these sizes. Those that would take too long count as refused."""
        with memory.within_free_memory(self._subject.device):
            return self._is_affordable(sizes) and self._in_eager(sizes) is not None

    def sizes_to_reproduce(self, limits: list[dict[str, Any]]) -> list[Sizes]:
        """The sizes to compile at, then the probes, then those that fail a guard."""
        traced = self.call_to_trace().sizes
        ranges = self.ranges.items() if self._marks else ()
        probes = [{name: value} for name, each in ranges for value in each.probes(self._least, name == "batch")]
        others = [{**traced, **each} for each in (*probes, *(limit["sizes"] for limit in limits[:3]))]
        return [traced, *filter(self._is_affordable, others)]

    def _is_affordable(self, sizes: Sizes) -> bool:
        growth = math.prod(value / max(self._call.sizes[name], 1) for name, value in sizes.items())
        return growth * self._eager_s <= _LONGEST_TRIAL_S

    @functools.cached_property
    def _eager_s(self) -> float:
        return self._call.time(self._target.eager)

    def _probe_at(self, sizes: Sizes, implementation: Implementation, audit: Audit, sample: SampleBuilder) -> bool:
        """Probes one set of sizes. Returns False if eager rejects them or memory runs out."""
        if not (eager := self._in_eager(sizes)):
            return False
        call, expected = eager
        try:
            if actual := self._compiled_at(call, implementation, sample):
                audit.compare(call, actual, expected)
        except (MemoryError, RuntimeError) as error:
            if failure_of(error, "run").status != "oom":
                raise
            sample.note(f"There was not enough memory to try {self._subject.label(sizes)}.")
            return False
        call.restore()
        return True

    def _in_eager(self, sizes: Sizes) -> tuple[Call, Outcome] | None:
        """The call at these sizes and its eager outcome. None if eager rejects them or the mode excludes them."""
        with suppress(Failure), blamed_on("eager"):
            lengths = self._target.lengths_at(sizes)
            marked = [(mark, lengths[mark.slot]) for mark in self._marks if mark.slot in lengths]
            if all(mark.admits(length, sizes) and length >= self._least for mark, length in marked):
                call = self._subject.call_at(sizes)
                return call, call.check(self._target.eager)
        return None

    def _compiled_at(self, call: Call, implementation: Implementation, sample: SampleBuilder) -> Outcome | None:
        try:
            with implementation.forbidding_recompiles():
                return call.check(implementation.timed)
        except Exception as error:
            if poisons(error) or isinstance(error, torch.OutOfMemoryError):
                raise
            sample.downgrade(implementation.refusal(error, self._subject.label(call.sizes)))
            return None

    def _has_trivial_length(self, sizes: Sizes) -> bool:
        lengths = self._target.lengths_at(sizes)
        return any(lengths.get(mark.slot, 2) < 2 for mark in self._marks)
