"""What is timed: the eager model, or what a compiler made of it."""

from typing import Any

from .found import Verdict
from .proof import fails_at
from .subject import Call, Function, Outcome


class Implementation:
    """This one is the model as it is."""

    def __init__(self, eager: Function) -> None:
        self.timed = eager

    def make(self, call: Call) -> tuple[Outcome, float]:
        """Compiles at this call's sizes, and proves what the graphs can. Gives the outcome and the seconds it took."""
        raise NotImplementedError

    def marking(self) -> Function:
        """For a call that may compile again: `timed`, with the dynamic lengths marked."""
        return self.timed

    def compiles(self) -> int:
        return 0

    def keep_newest(self) -> None:
        """What was compiled so far will not be timed."""

    def refusal(self, error: BaseException, where: str) -> Verdict:
        return fails_at(error, where)

    def inside_graphs(self) -> float | None:
        """The seconds so far, where they are counted."""
        return None

    def describe(self) -> dict[str, Any]:
        return {}
