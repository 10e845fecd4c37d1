"""What is read from a log, and what is said of a job."""

from typing import Literal

from pydantic import Field

from drperf.perf.value import Value

JobVerdict = Literal["real", "inherited", "no_result", "flaky", "broken_trunk", "unstable", "pending"]
Cause = Literal[
    "new",
    "unexplained",
    "partly_read",
    "not_started",
    "lower",
    "no_log",
    "infrastructure",
    "cancelled",
    "passed_on_rerun",
    "comes_and_goes",
    "merge_base",
    "trunk",
    "issue",
    "running",
    "retried",
    "unread",
    "awaiting_approval",
]
VERDICTS: tuple[JobVerdict, ...] = ("real", "inherited", "no_result", "flaky", "broken_trunk", "unstable", "pending")


class LogFailure(Value):
    line: str
    signature: str = Field(description="Equal for the same failure in two runs")
    infrastructure: bool = False
    generic: bool = Field(default=False, description="It names no cause of the job's end, so it is never compared")
    rule: str = ""
    line_number: int = Field(default=0, description="Of its line in the log, from 1")


class LogSummary(Value):
    """A log's failures, most telling first. It is not `complete` where a limit may have hidden one."""

    failures: tuple[LogFailure, ...] = ()
    complete: bool = True
    explained: bool = Field(default=True, description="The first step that failed has a failure that is not generic")

    @property
    def specific(self) -> tuple[LogFailure, ...]:
        return tuple(failure for failure in self.failures if not failure.generic)


class JobFinding(Value):
    """`failures` are those that decided the verdict, and `evidence` the address of the job that they were held to."""

    name: str
    url: str
    verdict: JobVerdict
    cause: Cause
    failures: tuple[LogFailure, ...] = ()
    excused: int = Field(default=0, description="How many more of its failures are not this PR's")
    evidence: str | None = None
    from_pr: int | None = None
    detail: str = ""


class OtherJobs(Value):
    """A PR's failed and pending jobs, worst first. They are `behind` while the last look could not be finished."""

    findings: tuple[JobFinding, ...] = ()
    behind: bool = False

    @property
    def pending(self) -> bool:
        return self.behind or any(finding.verdict == "pending" for finding in self.findings)

    @property
    def failed(self) -> bool:
        return any(finding.verdict != "pending" for finding in self.findings)
