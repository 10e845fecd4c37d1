"""The judge's input: trees, cases, trunk's history, quarantines and waivers."""

from pydantic import Field

from drperf.perf.model.case import Case, Mode, names_case
from drperf.perf.model.metrics import BANDS, Metric
from drperf.perf.model.sameness import Sameness
from drperf.perf.value import Value


class Merge(Value):
    """Three commits: the change from `base` to `head` is merged onto `onto`."""

    base: str
    onto: str
    head: str


class Tree(Value):
    """A git tree, with a commit that has it or the merge that produces it."""

    tree: str
    commit: str | None = None
    pr: int | None = None
    title: str = ""
    merge: Merge | None = None

    @property
    def commits(self) -> tuple[str, ...]:
        """The commits that a runner must fetch to get this tree."""
        return (self.merge.base, self.merge.onto, self.merge.head) if self.merge else tuple(filter(None, [self.commit]))


class Waiver(Value):
    """A maintainer's acceptance of one finding or, with `head_tree`, of all those reported for that tree."""

    by: str
    reason: str
    case: str | None = None
    mode: Mode | None = None
    metric: Metric | None = None
    signature: str | None = Field(default=None, description="Of the waived failure, for metrics that are not sizes")
    size: float | None = Field(
        default=None, description="The waived finding's `change`; for a count or growth, its `new`"
    )
    head_tree: str | None = None
    base_tree: str | None = Field(default=None, description="With `head_tree`: the base that the PR had then")
    seen: "tuple[Waiver, ...] | None" = Field(default=None, description="With it too: the failures. None is any.")
    missing: tuple[str, ...] = Field(default=(), description="And the cases that had no result")

    def moved(self, head: str, merged: str) -> "Waiver":
        """Return the waiver retargeted from the PR's `head` tree to the `merged` tree."""
        return self.model_copy(update={"head_tree": merged}) if self.head_tree == head else self


class Pair(Value):
    """One PR or commit, with its two baselines. All three are tree hashes."""

    base: str
    head: str
    merge_base: str
    pr: int | None = None
    below: tuple[int, ...] = Field(default=(), description="The earlier pairs that it sits on, by index, bottom first")
    added: tuple[Case, ...] = Field(default=(), description="Cases that only its own config has")
    removed: tuple[Case, ...] = Field(default=(), description="Cases of the base that the policy no longer has")
    waivers: tuple[Waiver, ...] = ()
    filtered: bool = Field(default=False, description="It touches nothing measured, so it only inherits findings")
    uninstalled: str | None = Field(default=None, description="A new pin of the compiler, which no run would have")


class Quarantine(Value):
    """A quarantine in force. `case` is a name, a name without its `[sizes]`, or a pattern with `*`."""

    case: str
    mode: Mode | None = None
    metric: Metric | None = None
    reason: str

    def covers(self, case: str, mode: str, metric: Metric) -> bool:
        is_metric = self.metric in (None, metric) or (self.metric == "latency" and metric in BANDS)
        return names_case(self.case, case) and self.mode in (None, mode) and is_metric


class Noise(Value):
    """The standard deviation of one process's log value, and the degrees of freedom behind that estimate."""

    sd: float
    df: float


class History(Value):
    """One cell's noise and failures in trunk's recent rounds, on one runner class."""

    noise: dict[Metric, Noise] = Field(default_factory=dict)
    runs: int = 0
    failures: dict[str, int] = Field(default_factory=dict, description="How many of the runs had each signature")
    broken_by_commit: tuple[str, ...] = Field(default=(), description="Signatures that began where a parent still ran")
    unstable: dict[Metric, str] = Field(default_factory=dict, description="Metrics that it quarantines, with why")


class Pooled(Value):
    """Some cells' contribution to the pooled variance. `cap` limits each cell's variance."""

    squares: float = 0
    df: int = 0
    cap: float | None = None


class Versus(Value):
    """A case, by its key, to measure in turns with `other`: the same case under the settings that `label` names."""

    case: str
    other: Case
    tree: str
    label: str


class Comparison(Value):
    """The trees and cases to compare. With no pairs, a single tree is measured, as by `drperf run`."""

    trees: tuple[Tree, ...]
    pairs: tuple[Pair, ...] = ()
    cases: tuple[Case, ...]
    runner: str
    quarantine: tuple[Quarantine, ...] = ()
    history: dict[str, History] = Field(default_factory=dict, description="By cell key")
    cells: int | None = Field(default=None, description="In the whole comparison, where `cases` is a shard of it")
    outside: tuple[dict[Metric, Pooled], ...] = Field(default=(), description="By pair, for a shard: the other cells")
    proofs: tuple[Sameness, ...] = Field(default=(), description="Known beforehand. Rounds may bring more.")
    distrusted: tuple[str, ...] = Field(default=(), description="The keys of cells for which a proof was once wrong")
    versus: tuple[Versus, ...] = ()

    @property
    def changes(self) -> set[tuple[str, str]]:
        """Each (base, head) that is judged: a pair's own, and that of the stack up to it."""
        return {(root, pair.head) for pair in self.pairs for root in (pair.base, pair.merge_base)}

    @property
    def every_case(self) -> dict[str, Case]:
        """The policy's cases and those that pairs add, by key."""
        return {case.key: case for case in (*self.cases, *(case for pair in self.pairs for case in pair.added))}
