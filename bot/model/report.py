"""All that one PR's comment and check are made from."""

from typing import Literal

from pydantic import ConfigDict, Field

from drperf.bot.model.ci_jobs import OtherJobs
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.findings import Cell, Finding, Gap, Outcome, SettingChange, outcome_of
from drperf.perf.value import Value


class Ran(Value):
    """What ran where."""

    runner: str
    environment: dict[str, str]
    rounds: int
    seconds: float
    url: str | None = None


class Section(Value):
    """One PR's results in one comparison: one runner class, or one run that only informs."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    comparison: Comparison
    pair: Pair
    findings: tuple[Finding, ...]
    cells: tuple[Cell, ...] = ()
    gaps: tuple[Gap, ...] = ()
    versus: tuple[SettingChange, ...] = ()
    ran: Ran | None = None
    advisory: str | None = Field(
        default=None,
        alias="informs",  # its key in stored reports
        description="The title of a run that cannot block: `--against v1.2`",
    )


class ExplainRun(Value):
    """What an `@bot explain` has found."""

    options: str
    runner: str
    state: Literal["pending", "done", "failed"]
    diagnoses: tuple[Diagnosis, ...] = ()
    gaps: tuple[Gap, ...] = ()
    url: str | None = None


class StackRow(Value):
    number: int
    title: str
    outcome: Outcome | None = Field(default=None, description="None where it has not been judged")
    commits: tuple[Tree | None, ...] = Field(default=(), description="Its own merge base, base and head")


class Notice(Value):
    """Something to say beside the findings. `detail` is plain text, and may come from the PR."""

    kind: Literal[
        "policy_edited",  # the PR edits the policy, and is judged by trunk's
        "config_invalid",  # the PR makes the config invalid; it fails
        "trunk_config_invalid",  # the last valid version is used
        "environment_changed",  # `detail` names the dependency pins and submodules that the PR changes
        "approximate_merge_base",
        "out_of_sync",  # the PR's base is not the head of the PR under it
        "draft",  # not measured yet; pending
        "awaiting_approval",  # a fork's or stranger's commit; pending
        "awaiting_wheel",  # `detail` names it; pending
        "missing_label",  # pending
        "cancelled",  # pending
        "filtered",  # no measured path is touched
        "filter_lifted",  # nor is one here, but a run has failed the PR
        "filter_unsound",  # `detail` has the patterns that match nothing on trunk, so every PR is measured
        "config_deleted",  # trunk has none any more, and its last version is used
        "merged",  # some cases are measured on the PR merged onto the commit in `detail`
        "proof_missed",  # `detail` says where a cell that was proved the same got worse on trunk
        "will_retry",  # at the time in `detail`
    ]
    detail: str = ""


class PullReport(Value):
    repository: str = Field(description="owner/name")
    repository_url: str
    number: int
    head: Tree
    base: Tree | None
    merge_base: Tree | None
    policy: str = Field(description="A hash of the policy that it was judged by")
    landed: str = Field(default="", description="A hash of the part of its change that its target had already")
    tip: Tree | None = Field(default=None, description="The target's tip, where a case is excused since that fails it")
    sections: tuple[Section, ...] = ()
    general: tuple[Finding, ...] = Field(default=(), description="Findings about no cell: no merge base, a bad config")
    stack: tuple[StackRow, ...] = Field(default=(), description="Bottom first, this PR included")
    explained: tuple[ExplainRun, ...] = Field(default=(), description="Newest first")
    notices: tuple[Notice, ...] = ()
    other_jobs: OtherJobs = Field(default=OtherJobs(), description="They inform, so only the comment shows them")
    bot_name: str = "drperf"
    dashboard_url: str | None = Field(default=None, description="Of its own page")

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Those that decide the check."""
        return (*self.general, *(f for section in self.sections if not section.advisory for f in section.findings))

    @property
    def filtered_cells(self) -> int:
        """How many cells the path filter excuses."""
        filtered = (section for section in self.sections if section.pair.filtered and not section.advisory)
        return sum(len(case.modes) for section in filtered for case in section.comparison.cases)

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.findings)
