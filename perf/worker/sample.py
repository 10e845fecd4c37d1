"""Collects the sample's fields as the steps produce them."""

from typing import Any, NamedTuple

from .faults import Fault


class ShapesVerdict(NamedTuple):
    shapes: str | None  # whether the mode was achieved, as a value of `Sample.shapes`
    fault: Fault | None = None


class SampleBuilder:
    def __init__(self) -> None:
        self.shapes: str | None = None
        self.shapes_fault: Fault | None = None
        self._notes: list[str] = []
        self._unsent: dict[str, Any] = {}

    def set(self, **fields: Any) -> None:
        self._unsent.update(fields)

    def note(self, text: str) -> None:
        self._notes = list(dict.fromkeys([*self._notes, text]))
        self.set(notes=self._notes)

    def set_shapes(self, verdict: ShapesVerdict) -> None:
        self.shapes, self.shapes_fault = verdict
        self.set(shapes=verdict.shapes, shapes_fault=verdict.fault)

    def downgrade(self, verdict: ShapesVerdict) -> None:
        """Downgrades a verified mode. Only the first downgrade counts."""
        if self.shapes == "verified":
            self.set_shapes(verdict)
        elif self.shapes is None and verdict.fault:
            self.note(verdict.fault["message"])

    def take(self) -> dict[str, Any]:
        """Returns the fields that were set since the last call."""
        taken, self._unsent = self._unsent, {}
        return taken
