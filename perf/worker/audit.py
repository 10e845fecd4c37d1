"""Checks a cell's outputs against eager and against the case's reference."""

import functools
from collections.abc import Callable, Iterable

from .accuracy import Checker, TensorMismatch
from .faults import Failure, blamed_on, fault
from .float64 import in_float64
from .internals.access import configure_for_harness
from .loading import load
from .precision import computed_dtype, declared_dtype
from .sample import SampleBuilder
from .subject import Call, Function, Outcome, Subject

_MAX_ERRORS = 64
# JSON has no infinity. This stands for a value that is not finite, or has another shape or type.
_UNBOUNDED = 1e30


class Audit:
    def __init__(self, subject: Subject, eager: Function, sample: SampleBuilder) -> None:
        self._subject, self._eager, self._sample = subject, eager, sample
        self._settings = subject.case["accuracy"]
        self._checker = Checker(self._settings, declared_dtype(subject))
        self._accurate: bool | None = None
        self._errors: dict[str, float] = {}
        self._by_check: dict[str, dict[str, float]] = {}

    def match_random_numbers(self, expected: Outcome) -> None:
        case = self._subject.case
        may_set = not self._settings["skip"] and "inductor.fallback_random" not in case["torch_config"]
        if expected.is_random and may_set and case["backend"] in ("inductor", "aot_inductor"):
            configure_for_harness("inductor.fallback_random", True)
            self._sample.note("The case draws random numbers, so Inductor uses eager's generator (fallback_random).")

    def compare(self, call: Call, actual: Outcome, expected: Outcome) -> None:
        if self._settings["skip"]:
            return
        if not expected.tensors and not actual.tensors:
            self._not_checked("The call returns and changes no tensor, so there are no outputs to check.")
            return
        # On CUDA, float64 draws other dropout masks. Their effect would pass for rounding, and excuse as much.
        can_use_float64 = not (expected.is_random and self._subject.device == "cuda")
        exact = functools.cache(lambda: self._in_float64(call) if can_use_float64 else None)
        differences = self._differences(call, lambda: self._checker.differences(actual, expected, "eager", exact))
        if differences and self._checker.difference(call.check(self._eager), expected, "eager"):
            self._not_checked(
                "Two seeded eager calls disagree, so outputs were not checked. The case may need `reset`."
            )
            return
        is_asked = call.sizes == self._subject.case["sizes"]
        label = self._subject.label(call.sizes)
        self._record_mismatches(differences, f"at {label}" if label else "", "" if is_asked else f"At {label}, ")

    def compare_step(self, call: Call, timed: Function) -> None:
        """Checks the compiled optimiser step, if there is one. Once is enough, since no dynamic size reaches it."""
        if self._subject.optimizer and self._accurate is not None:
            call.time(timed)
            differences = filter(None, map(self._checker.step_difference, self._subject.optimizer.updates()))
            self._record_mismatches(list(differences), "in the optimiser step")
            call.restore()

    def record(self, call: Call, actual: Outcome) -> None:
        """Fingerprints the outputs for comparing trees, and compares them with the case's own reference."""
        settings, key = self._settings, "accuracy.reference"
        self._sample.set(outputs=self._checker.fingerprints(actual))
        if settings["skip"]:
            self._not_checked(f"Outputs were not checked: {settings['skip']}")
        if settings["skip"] or not settings["reference"]:
            return
        reference = self._subject.reference(load(settings["reference"], key), key)
        with blamed_on("load", key):
            wanted = call.returned_by(reference)
        returned = {path: each for path, each in actual.tensors.items() if path.startswith("output")}
        outcome = Outcome(returned, {})
        differences = self._differences(call, lambda: self._checker.differences(outcome, wanted, "the reference"))
        self._record_mismatches(differences, "against the reference")

    def _in_float64(self, call: Call) -> Outcome | None:
        try:
            return in_float64(call)
        except Failure:
            self._sample.note("A float64 copy did not fit in memory, so outputs were judged by tolerances alone.")
            return None

    def _not_checked(self, why: str) -> None:
        self._sample.note(why)
        self._sample.set(unchecked=why)

    def _differences(self, call: Call, find: Callable[[], Iterable[TensorMismatch]]) -> list[TensorMismatch]:
        """Runs `find`. If it finds any, runs it again with the tolerances of the lowest precision really used."""
        mismatches = list(find())
        if mismatches and (dtype := computed_dtype(call, self._eager)) != self._checker.dtype:
            self._checker.dtype = dtype
            return list(find())
        return mismatches

    def _record_mismatches(self, differences: list[TensorMismatch], check: str, where: str = "") -> None:
        """Records the first mismatch as the fault, and each tensor's largest error, overall and in this `check`."""
        if self._accurate is not False:
            self._accurate = not differences
            first = fault("accuracy", where + differences[0].text) if differences else None
            self._sample.set(accurate=self._accurate, accuracy_fault=first)
        for errors in (self._errors, self._by_check.setdefault(check, {})):
            for each in differences:
                errors[each.path] = max(min(each.error, _UNBOUNDED), errors.get(each.path, 0))
        by_check = {name: _largest(errors) for name, errors in self._by_check.items()}
        self._sample.set(errors=_largest(self._errors), errors_by_check=by_check if self._errors else {})


def _largest(errors: dict[str, float]) -> dict[str, float]:
    return dict(sorted(errors.items(), key=lambda item: -item[1])[:_MAX_ERRORS])
