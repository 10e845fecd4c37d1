"""Classifies one CI job. Each failure in its log is matched separately, so a known one never hides a new one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from drperf.bot.model.ci_jobs import Cause, JobFinding, JobVerdict, LogFailure, LogSummary

FAILED = ("failure", "timed_out")


@dataclass(frozen=True)
class CiAttempt:
    """One execution of a job. `conclusion` is None until it ends, and `reading` is None where it left no log."""

    url: str
    conclusion: str | None
    reading: LogSummary | None = None

    @property
    def failed(self) -> bool:
        return self.conclusion in FAILED

    @property
    def signatures(self) -> set[str]:
        return {failure.signature for failure in self.reading.specific} if self.reading else set()

    @property
    def infrastructure(self) -> bool:
        """Whether only the machine or a service failed. A failure with no log counts, as a lost runner leaves none."""
        if not self.failed or self.reading is None:
            return self.failed
        complete = self.reading.complete and self.reading.explained
        return complete and {failure.infrastructure for failure in self.reading.specific} == {True}


@dataclass(frozen=True)
class TrunkJob:
    """A job on one trunk commit: the attempts of each of its shards, oldest first."""

    shards: Sequence[Sequence[CiAttempt]]

    def ends_with(self, signature: str) -> CiAttempt | None:
        return next((shard[-1] for shard in self.shards if signature in shard[-1].signatures), None)

    def recovered_from(self, signature: str) -> CiAttempt | None:
        passed = (shard for shard in self.shards if shard[-1].conclusion == "success")
        return next((attempt for shard in passed for attempt in shard if signature in attempt.signatures), None)

    @property
    def passed(self) -> bool:
        return all(shard[-1].conclusion == "success" for shard in self.shards)


@dataclass(frozen=True)
class Precedents:
    """The same job's results on trunk and on lower PRs. `merged` is on the trunk side of GitHub's test merge."""

    merge_base: TrunkJob | None = None
    merged: TrunkJob | None = None
    history: Sequence[TrunkJob] = ()
    """Oldest first."""
    lower: Mapping[int, Sequence[JobFinding]] = field(default_factory=dict)
    """By PR, bottom first."""


@dataclass(frozen=True)
class _Match:
    verdict: JobVerdict
    cause: Cause
    evidence: str | None = None
    from_pr: int | None = None


_WORST_FIRST = ("real", "inherited", "broken_trunk", "flaky")


def classify_job(
    name: str, attempts: Sequence[CiAttempt], precedents: Precedents, unstable: str | None
) -> JobFinding | None:
    """Return a job's verdict, or None if it has nothing to report. `unstable` is why an issue marks it unstable."""
    last = attempts[-1]
    earlier = next((attempt for attempt in reversed(attempts[:-1]) if attempt.failed), None)

    def finding(verdict: JobVerdict, cause: Cause, about: CiAttempt = last, detail: str = "") -> JobFinding:
        shown = (about.reading.specific or about.reading.failures) if about.reading else ()
        return JobFinding(name=name, url=about.url, verdict=verdict, cause=cause, failures=shown, detail=detail)

    if last.conclusion is None:
        return finding("pending", "retried", earlier) if earlier else finding("pending", "running")
    if last.conclusion == "success":
        return finding("flaky", "passed_on_rerun", earlier) if earlier else None
    if last.conclusion in ("skipped", "neutral"):
        return None
    if last.conclusion == "action_required":
        return finding("pending", "awaiting_approval")
    if unstable:
        return finding("unstable", "issue", detail=unstable)
    if last.conclusion == "startup_failure":
        return finding("real", "not_started")
    if not last.failed:
        return finding("no_result", "cancelled")
    if last.reading is None:
        return finding("no_result", "no_log")
    if last.infrastructure:
        return finding("no_result", "infrastructure")
    failures = [failure for failure in last.reading.specific if not failure.infrastructure]
    if not failures:
        return finding("real", "unexplained" if last.reading.complete else "partly_read")
    matches = [(failure, _match(failure, precedents)) for failure in failures]
    worst = min((match for _, match in matches), key=lambda match: _WORST_FIRST.index(match.verdict))
    if worst.verdict != "real" and not last.reading.complete:
        return finding("real", "partly_read")
    if worst.verdict != "real" and not last.reading.explained:
        return finding("real", "unexplained")
    blamed = worst.verdict in ("real", "inherited")
    deciding = tuple(failure for failure, match in matches if match.verdict == worst.verdict or not blamed)
    fields: dict[str, object] = {"failures": deciding, "excused": len(failures) - len(deciding)}
    fields |= {"evidence": worst.evidence, "from_pr": worst.from_pr}
    return finding(worst.verdict, worst.cause).model_copy(update=fields)


def needs_precedents(attempts: Sequence[CiAttempt]) -> bool:
    """Return whether results on trunk or on lower PRs could change the job's verdict."""
    return bool(attempts[-1].signatures) and not attempts[-1].infrastructure


def deserves_retry(attempts: Sequence[CiAttempt]) -> bool:
    """Return whether the job's first real attempt failed on infrastructure. Skipped attempts do not count."""
    return attempts[-1].infrastructure and all(attempt.conclusion == "skipped" for attempt in attempts[:-1])


def _match(failure: LogFailure, precedents: Precedents) -> _Match:
    signature = failure.signature
    if precedents.merge_base and (attempt := precedents.merge_base.ends_with(signature)):
        return _Match("broken_trunk", "merge_base", attempt.url)
    if precedents.merged and (attempt := precedents.merged.ends_with(signature)):
        return _Match("broken_trunk", "trunk", attempt.url)
    if precedents.merge_base and (attempt := precedents.merge_base.recovered_from(signature)):
        return _Match("flaky", "comes_and_goes", attempt.url)
    if attempt := _flaky_on_trunk(signature, precedents.history):
        return _Match("flaky", "comes_and_goes", attempt.url)
    for number, findings in precedents.lower.items():
        for lower in findings:
            if lower.verdict == "real" and any(signature == theirs.signature for theirs in lower.failures):
                return _Match("inherited", "lower", lower.url, number)
    return _Match("real", "new")


def _flaky_on_trunk(signature: str, history: Sequence[TrunkJob]) -> CiAttempt | None:
    """Return a trunk attempt that shows the failure is flaky: it passed on a rerun, or failed in two streaks.

    A single streak is a fault that was fixed, which a PR can reintroduce.
    """
    if recovered := next(filter(None, (job.recovered_from(signature) for job in reversed(history))), None):
        return recovered
    results = [job.ends_with(signature) for job in history if job.passed or job.ends_with(signature)]
    streaks = [list(streak) for failed, streak in groupby(results, key=bool) if failed]
    return streaks[-1][-1] if len(streaks) > 1 else None
