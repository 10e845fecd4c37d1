"""What a cell depends on, what program it is, and whether a change leaves it the same."""

from typing import Annotated, Literal

from pydantic import Field

from drperf.perf.model.case import Mode
from drperf.perf.model.reasons import Reason
from drperf.perf.value import Value

ProgramPart = Literal["graph", "code", "guards", "weights", "settings", "outside", "outputs"]
Unseen = Literal["subprocess", "network", "native"]
Doubt = Literal[
    Unseen, "stateful", "thread", "backend", "autotuned", "opaque", "failed", "built", "environment", "data", "untraced"
]
Seconds = Annotated[float, Field(ge=0, lt=1e7)]


class Dependencies(Value):
    """What one run of a cell took from its tree. Paths start at the repository's root, which itself is ""."""

    functions: dict[str, tuple[str, ...]] = Field(
        default_factory=dict, description="Each imported file, with the dotted names of its functions that were used"
    )
    read: tuple[str, ...] = Field(default=(), description="Paths whose content or absence counts")
    probed: tuple[str, ...] = Field(default=(), description="Paths of which only the existence counts")
    listed: tuple[str, ...] = Field(default=(), description="Folders whose entries count")
    modules: dict[str, tuple[str, ...]] = Field(default_factory=dict, description="Those looked for in each folder")
    named: tuple[str, ...] = Field(default=(), description="File names in the code, which native code may look for")
    documented: tuple[str, ...] = Field(default=(), description="Files whose docstrings count")
    outside: tuple[str, ...] = Field(default=(), description="Absolute paths read outside the tree and its packages")
    unseen: tuple[Unseen, ...] = Field(default=(), description="What the tree's code did that cannot be followed")
    is_open: bool = Field(default=False, description="A later call may run code that none has run so far")
    sees_native_reads: bool = True


class Difference(Value):
    """Why a cell is timed: a part of its program that differs, or a doubt."""

    code: Literal[ProgramPart, Doubt]
    detail: str = Field(default="", max_length=500)

    @property
    def reason(self) -> Reason:
        return Reason(f"timed_{self.code}", detail=self.detail)


class ProgramRecord(Value):
    """One cell on one tree, as a recording worker saw it. It holds for any tree that leaves its dependencies alone."""

    tree: str
    mode: Mode
    dependencies: Dependencies
    program: dict[ProgramPart, str] | None = Field(default=None, description="Digests. None if there is a `doubt`.")
    doubt: Difference | None = None
    compiler_path: str | None = Field(default=None, description="A digest of the compiler's work. None is unknown.")
    is_compiled: bool = Field(default=False, description="The backend ran too, and not only Dynamo")
    packages: str = Field(default="", description="A digest of the versions of Python and of what is installed")
    shapes: str | None = None
    shapes_message: str = ""
    timing_s: Seconds = Field(default=0, description="An estimate of what timing the cell on two trees costs")


class Sameness(Value):
    """Whether one cell is the same program on two trees. With a `difference` it is not, or not provably."""

    case: str = Field(description="The case's key")
    mode: Mode
    base: str
    head: str
    difference: Difference | None = None
    touched: str | None = Field(default=None, description="A changed path that it uses. None if there is none.")
    judges_compile_time: bool = False
    shapes: str | None = Field(default=None, description="What the mode became, where it is not verified")
    shapes_message: str = ""
    timing_s: Seconds = 0

    @staticmethod
    def by(record: ProgramRecord, case: str, base: str, head: str, **fields: object) -> "Sameness":
        """Return one with what the base's record says of the cell."""
        known = record.model_dump(include={"mode", "shapes", "shapes_message", "timing_s"})
        return Sameness.model_validate({**known, "case": case, "base": base, "head": head, **fields})
