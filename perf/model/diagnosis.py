"""What explains a verdict: obstacles with their fixes, the compiler's decisions, and what grew in a compile.

PR code produces it, so it is untrusted. It is only shown, and decides nothing.
"""

from typing import Annotated, Literal

from pydantic import Field

from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import Fault, Integer, SourceLine
from drperf.perf.value import Value

ObstacleKind = Literal[
    "data_dependent",  # a question about an unbacked size, or about a tensor's value
    "specialized",  # the value of a size is needed
    "guard",  # the program holds for only some of the allowed sizes
    "graph_break",
    "backed",  # a size goes through a graph break, and is backed from there on
    "error",
]
Change = Annotated[float, Field(gt=-1, lt=1e9)]


class Fix(Value):
    """A change that was tried on a copy. `patch` is for an edit, and `config` for a bound or a setting."""

    kind: Literal["edit", "bound", "setting"]
    summary: str
    patch: str | None = None
    config: str | None = Field(default=None, description="What to add to the case, as YAML")
    gives_up: str | None = Field(default=None, description="The sizes that are no longer served")
    rejected: str | None = Field(default=None, description="Why an edit would not do in its place")
    verified: bool = False
    doubt: str | None = Field(default=None, description="Why it is not verified")


class Obstacle(Value):
    """Something that keeps a case from compiling as one dynamic graph. `file` and `line` are the model's."""

    case: str = ""
    mode: Mode = "unbacked"
    kind: ObstacleKind
    expression: str | None = Field(default=None, description="In the case's own names")
    message: str | None = Field(default=None, description="torch's words, for a graph break or an error")
    file: str | None = None
    line: Integer | None = None
    source: str | None = None
    callers: tuple[SourceLine, ...] = Field(default=(), description="Nearest first")
    asked_at: SourceLine | None = Field(default=None, description="The line in torch that asked, or that is the cause")
    operator: str | None = Field(default=None, description="The operator that asked, if the model's Python did not")
    only_at: dict[str, Integer] = Field(
        default_factory=dict, description="Sizes that reach it, if the example does not"
    )
    fix: Fix | None = None
    no_fix: str | None = Field(default=None, description="Why there is no fix")

    @property
    def place(self) -> str | None:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file

    @property
    def identity(self) -> tuple[object, ...]:
        """What is equal for one obstacle in two trees, though its line may have moved."""
        if self.kind == "backed":
            return self.kind, self.expression
        return self.kind, self.file, " ".join((self.source or "").split()), self.expression


class Decision(Value):
    """A place where the compiler took the general path for want of a size's value."""

    name: str = Field(description="The line that decided")
    expression: str
    answer: bool | None = Field(default=None, description="What unbacked mode took it to be")
    file: str | None = None
    line: Integer | None = None
    source: str | None = None
    callers: tuple[SourceLine, ...] = ()
    asked_at: SourceLine | None = Field(default=None, description="None where the model's own line decided")
    count: Integer = 1
    lines_changed: Integer | None = Field(default=None, description="In the generated code, when it is flipped")
    change: Change | None = Field(default=None, description="In latency, when it is flipped")
    interval: tuple[Change, Change] | None = None

    @property
    def place(self) -> str | None:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file


class FixCost(Value):
    """The latency of the fixed case over that of the case as it is, in the mode `against`."""

    against: Mode
    change: Change
    interval: tuple[Change, Change]


class EditedFile(Value):
    """A file's text as it is, and the insertions into it, each as an offset, an order and a text."""

    text: str
    is_installed: bool
    insertions: frozenset[tuple[int, int, str]]


class Remedy(Value):
    """All the verified fixes together. `patches` are by installed package, and "" is the repository."""

    mode: Mode
    patches: dict[str, str] = Field(default_factory=dict)
    config: str | None = None
    sizes_checked: tuple[dict[str, Integer], ...] = ()
    costs: tuple[FixCost, ...] = ()
    in_training: bool = Field(default=False, description="The case trains. Otherwise only inference was compared.")
    files: dict[str, EditedFile] = Field(default_factory=dict, exclude=True, description="To combine several remedies")


class FunctionGrowth(Value):
    """A Python function that a compile spends more time in. The seconds are its own, under a profiler."""

    name: str
    file: str | None = None
    line: Integer | None = None
    is_traced: bool = Field(
        default=False, description="It is the model's. The time is Dynamo's, and calls are bytecodes."
    )
    calls: tuple[Integer, Integer]
    seconds: tuple[float, float]


class Diagnosis(Value):
    """What was found out about one case on one tree. With a `base_tree`, obstacles that it has too are left out."""

    case: str = Field(description="The case's key")
    name: str
    tree: str
    base_tree: str | None = None
    runner: str
    is_surveyed: bool = Field(default=False, description="Obstacles were looked for")
    obstacles: tuple[Obstacle, ...] = ()
    remedy: Remedy | None = None
    decisions: tuple[Decision, ...] = Field(default=(), description="Those that matter, most first")
    harmless_decisions: Integer = 0
    functions: tuple[FunctionGrowth, ...] = ()
    fault: Fault | None = Field(default=None, description="Why the case could not be looked into")
    is_cut_short: bool = Field(default=False, description="The budget ended first")


def patch_name(package: str) -> str:
    """The file's name for one of a `Remedy`'s patches."""
    return f"fix-{package}.patch" if package else "fix.patch"
