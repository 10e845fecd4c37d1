"""Sizes other than the one asked for: the one to compile at, and those that prove the mode."""

from contextlib import suppress

import torch

from .audit import Audit
from .dimensions import Mark, Range, sizes_to_trace
from .faults import Failure, bad_case, blamed_on, poisons
from .found import Found
from .implementation import Implementation
from .subject import Call, Sizes
from .target import Target


class Prober:
    def __init__(self, call: Call, target: Target, ranges: dict[str, Range], marks: list[Mark], mode: str) -> None:
        self._call, self._subject, self._target = call, call.subject, target
        self._ranges, self._marks = ranges, marks
        is_oblivious = self._subject.case["torch_config"].get("fx.backed_size_oblivious")
        self._least = 0 if mode == "unbacked" or is_oblivious else 2
        self._traced = call.sizes

    def call_to_trace(self) -> Call:
        if not self._marks:
            return self._call
        for sizes in sizes_to_trace(self._call.sizes, self._ranges):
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
        """Backed mode makes constants of 0 and 1."""
        return self._least == 2 and self._has_trivial_length(sizes)

    def probe(self, implementation: Implementation, audit: Audit, found: Found, is_cheap: bool) -> None:
        """Run other sizes, on unmarked inputs, with recompiling forbidden."""
        # A length of 1 that stayed in every probe of the other sizes would disqualify them all.
        around = self._traced if self.may_compile_again(self._call.sizes) else self._call.sizes

        def counts(name: str, value: int) -> bool:
            sizes = {**around, name: value}
            return found.shapes != "verified" or self._probe_at(sizes, implementation, audit, found)

        for name, limits in self._ranges.items():
            # On CUDA an index past a position table costs the process, so only a batch grows without a `max`.
            may_grow = self._subject.device == "cpu" or name == "batch"
            probes = limits.probes(self._least, may_grow, is_cheap)
            accepted = sum(counts(name, value) for value in probes)
            for value in limits.neighbours():
                if accepted < 2 and value not in probes:
                    accepted += counts(name, value)
            if not accepted:
                found.note(f"Eager accepts no other value of {name}, so only its symbols prove the mode.")

    def _probe_at(self, sizes: Sizes, implementation: Implementation, audit: Audit, found: Found) -> bool:
        """Whether the size counts. It does not if eager rejects it."""
        try:
            with blamed_on("eager"):
                lengths = self._target.lengths_at(sizes)
                marked = [(mark, lengths[mark.slot]) for mark in self._marks if mark.slot in lengths]
                if not all(mark.admits(length, sizes) and length >= self._least for mark, length in marked):
                    return False
                call = self._subject.call_at(sizes)
                expected = call.check(self._target.eager)
        except Failure:
            return False
        try:
            with torch.compiler.set_stance("fail_on_recompile"):
                actual = call.check(implementation.timed)
        except torch.OutOfMemoryError:
            found.note(f"There was not enough memory to try {self._subject.label(sizes)}.")
            return False
        except Exception as error:
            if poisons(error):
                raise
            found.doubt(implementation.refusal(error, self._subject.label(sizes)))
        else:
            audit.compare(call, actual, expected)
        call.restore()
        return True

    def _has_trivial_length(self, sizes: Sizes) -> bool:
        lengths = self._target.lengths_at(sizes)
        return any(lengths.get(mark.slot, 2) < 2 for mark in self._marks)
