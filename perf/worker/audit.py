"""Decides whether a cell's outputs are right."""

import functools

import torch

from .accuracy import Checker
from .double import in_double
from .faults import blamed_on, fault
from .found import Found
from .internals.access import configure
from .loading import load
from .subject import Call, Function, Outcome, Subject


class Audit:
    def __init__(self, subject: Subject, eager: Function, found: Found) -> None:
        self._subject, self._eager, self._found = subject, eager, found
        self._settings = subject.case["accuracy"]
        self._checker = Checker(self._settings, getattr(torch, subject.case["autocast"] or subject.case["dtype"]))
        self._accurate: bool | None = None

    def match_random_numbers(self, expected: Outcome) -> None:
        case = self._subject.case
        is_ours_to_set = not self._settings["skip"] and "inductor.fallback_random" not in case["torch_config"]
        if expected.is_random and is_ours_to_set and case["backend"] in ("inductor", "aot_inductor"):
            configure("inductor.fallback_random", True)
            self._found.note("The case draws random numbers, so Inductor uses eager's generator (fallback_random).")

    def compare(self, call: Call, actual: Outcome, expected: Outcome) -> None:
        if self._settings["skip"] or self._accurate is False:
            return
        if not expected.tensors and not actual.tensors:
            self._found.note("The call returns and changes no tensor, so there are no outputs to check.")
            return
        difference = self._checker.difference(actual, expected, "eager", functools.cache(lambda: in_double(call)))
        if difference and self._checker.difference(call.check(self._eager), expected, "eager"):
            self._found.note("Two seeded eager calls disagree, so outputs were not checked. The case may need `reset`.")
            return
        is_asked = call.sizes == self._subject.case["sizes"]
        self._judge(difference and (difference if is_asked else f"At {self._subject.label(call.sizes)}, {difference}"))

    def record(self, call: Call, actual: Outcome) -> None:
        """Fingerprints the outputs for comparing trees, and compares them with the case's own reference."""
        settings, key = self._settings, "accuracy.reference"
        self._found.set(outputs=self._checker.fingerprints(actual))
        if settings["skip"]:
            self._found.note(f"Outputs were not checked: {settings['skip']}")
        if settings["skip"] or not settings["reference"]:
            return
        reference = self._subject.reference(load(settings["reference"], key), key)
        with blamed_on("load", key):
            wanted = call.returned_by(reference)
        returned = {path: each for path, each in actual.tensors.items() if path.startswith("output")}
        difference = self._checker.difference(Outcome(returned, {}), wanted, "the reference")
        if self._accurate is not False:
            self._judge(difference)

    def _judge(self, difference: str | None) -> None:
        self._accurate = difference is None
        self._found.set(accurate=self._accurate, accuracy_fault=difference and fault("accuracy", difference))
