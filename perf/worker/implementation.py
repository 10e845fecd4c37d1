"""What is timed: the eager model, or what a compiler made of it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .dimensions import Mark
from .faults import Fault
from .internals.recorder import Graph
from .proof import fails_at
from .sample import ShapesVerdict
from .subject import Call, Function, Outcome


class Implementation:
    """The eager model, and the base class of `Compiled` and `Exported`."""

    def __init__(self, eager: Function) -> None:
        self.timed = eager

    def make(self, call: Call) -> tuple[Outcome, float]:
        """Compiles at this call's sizes and checks the graphs. Returns the outcome and the seconds that it took."""
        raise NotImplementedError

    def marking(self) -> Function:
        """`timed`, but with the dynamic lengths marked, for one call that may recompile."""
        return self.timed

    def compiles(self) -> int:
        return 0

    def keep_newest(self) -> None:
        """Leaves the first compile out of the program's description, since a later one is what is timed."""

    def refusal(self, error: BaseException, where: str) -> ShapesVerdict:
        return fails_at(error, where)

    def forbidding_recompiles(self) -> AbstractContextManager[Any]:
        """A context in which a recompile raises an error that `refused_recompile` recognises."""
        return nullcontext()

    def refused_recompile(self, error: BaseException) -> Fault | None:
        """The fault with the failed guard, if the error is a forbidden recompile."""
        return None

    def last_recompile(self) -> Fault | None:
        return None

    def tracing_only(self) -> AbstractContextManager[Any]:
        """A context in which a recompile skips the backend, which is most of its cost."""
        return nullcontext()

    def symbols(self) -> list[tuple[Graph, dict[str, Mark]]]:
        """Each graph of the compiling call, with the marks of its symbols."""
        return []

    def inside_graphs(self) -> float | None:
        """The seconds spent inside compiled graphs so far, or None if they are not counted."""
        return None

    def describe(self) -> dict[str, Any]:
        return {}
