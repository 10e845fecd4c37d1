"""What is timed: the eager model, or what a compiler made of it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .dimensions import Mark
from .faults import Fault
from .found import Verdict
from .internals.recorder import Graph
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

    def forbidding_recompiles(self) -> AbstractContextManager[Any]:
        """Inside, a call that would compile again raises an error that `refused_recompile` knows."""
        return nullcontext()

    def refused_recompile(self, error: BaseException) -> Fault | None:
        """The guard that failed, if that is what the error is."""
        return None

    def last_recompile(self) -> Fault | None:
        return None

    def tracing_only(self) -> AbstractContextManager[Any]:
        """Inside, a recompile skips the backend, which is most of its cost."""
        return nullcontext()

    def symbols(self) -> list[tuple[Graph, dict[str, Mark]]]:
        """Each graph of the compiling call, with the marks of its symbols."""
        return []

    def inside_graphs(self) -> float | None:
        """The seconds so far, where they are counted."""
        return None

    def describe(self) -> dict[str, Any]:
        return {}
