"""The fields of the sample, as the steps find them."""

from typing import Any, NamedTuple

from .faults import Fault


class Verdict(NamedTuple):
    shapes: str | None
    fault: Fault | None = None


class Found:
    def __init__(self) -> None:
        self.shapes: str | None = None
        self._notes: list[str] = []
        self._unsent: dict[str, Any] = {}

    def set(self, **fields: Any) -> None:
        self._unsent.update(fields)

    def note(self, text: str) -> None:
        self._notes = list(dict.fromkeys([*self._notes, text]))
        self.set(notes=self._notes)

    def prove(self, verdict: Verdict) -> None:
        self.shapes = verdict.shapes
        self.set(shapes=verdict.shapes, shapes_fault=verdict.fault)

    def doubt(self, verdict: Verdict) -> None:
        """The first reason against the mode stands."""
        if self.shapes == "verified":
            self.prove(verdict)
        elif self.shapes is None and verdict.fault:
            self.note(verdict.fault["message"])

    def take(self) -> dict[str, Any]:
        """What was found since the last time."""
        taken, self._unsent = self._unsent, {}
        return taken
