"""Plans the run that every push gets, on one required runner class. Its sections decide the check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from drperf.bot.model.jobs import AUTOMATIC_JOB, COMMAND_JOB, TIP_JOB, JobPriority, JobRequest, given_up, next_retry
from drperf.bot.model.report import Section
from drperf.bot.plan.baselines import Baselines, baselines_of
from drperf.bot.plan.evidence import require_evidence
from drperf.bot.plan.jobs import content_of, job_for
from drperf.bot.plan.sections import judge_sections
from drperf.bot.plan.snapshot import RunnerSnapshot, StackSnapshot
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.reasons import Reason
from drperf.perf.value import digest

ROUNDS_ON_TIP = 2


class AutomaticRun(NamedTuple):
    """It has no job where no PR of the stack is measured."""

    jobs: tuple[JobRequest, ...]
    sections: tuple[Section, ...]
    baselines: Baselines = Baselines()


def plan_automatic(snapshot: StackSnapshot, on: RunnerSnapshot, is_commanded: bool) -> AutomaticRun:
    """`is_commanded` says that a command's job will take the same rounds, so that no second job is started."""
    baselines, members = baselines_of(snapshot, on), snapshot.stack.comparable
    policy = snapshot.comparison(members, on).cases if members else ()
    parts = _parts(snapshot, policy, baselines)
    runs = [_run(part, on, is_commanded and part.is_merged == snapshot.merges_all) for part in parts]
    probe = _probe(snapshot, on, policy, baselines)
    has_failed = probe is not None and not probe.wanted
    on_tip = DraftFinding(None, "status", "pending", Reason("tip_unmeasured"))
    why = on.ended or (Reason("tip_failed") if has_failed else None)
    waiting = dict.fromkeys(baselines.waiting, on_tip.given_up(why) if why else on_tip)
    sections: list[Section] = []
    for member in members:
        own = [section for run in runs for section in run.sections if section.pair.pr == member.number]
        unjudged = waiting | _unmergeable(snapshot, member.number, policy, baselines)
        sections += require_evidence(own, policy, {} if member.filtered else unjudged)
    jobs = (*(job for run in runs for job in run.jobs), *filter(None, [probe]))
    return AutomaticRun(jobs, tuple(sections), baselines)


def automatic_keys(snapshot: StackSnapshot, on: RunnerSnapshot) -> Iterator[str]:
    """Yield the keys of the jobs that `plan_automatic` may ask for."""
    if snapshot.stack.measured(snapshot.config.auto):
        baselines, policy = baselines_of(snapshot, on), snapshot.comparison(snapshot.stack.comparable, on).cases
        yield from (_key(part, on) for part in _parts(snapshot, policy, baselines))
        yield from (probe.key for probe in [_probe(snapshot, on, policy, baselines)] if probe)


def _parts(snapshot: StackSnapshot, policy: Sequence[Case], baselines: Baselines) -> list[StackSnapshot]:
    """Return the stack as it is and, if any case needs that, as merged. Each is limited to the cases that it judges."""
    if not baselines.merged and not baselines.waiting:
        return [snapshot]
    judged = frozenset(case.key for case in policy) - baselines.waiting
    merged = judged & baselines.merged - {case.key for case in policy if case.environment.needs_commit}
    usual = replace(snapshot, only=judged - baselines.merged)
    return [usual, replace(snapshot.merged(), only=merged)] if merged else [usual]


def _unmergeable(
    snapshot: StackSnapshot, number: int, policy: Sequence[Case], baselines: Baselines
) -> dict[str, DraftFinding]:
    """Return why the PR has no result for those of its cases that can only be judged on a merge."""
    has_conflict = not (snapshot.target and number in snapshot.target.merges)
    why = Reason("partly_landed" if snapshot.merges_all else "base_outdated")
    draft = DraftFinding(None, "status", "no_result", why.then("conflict" if has_conflict else "no_wheel_of_merge"))
    cases = (case for case in policy if has_conflict or case.environment.needs_commit)
    return {case.key: draft for case in cases if case.key in baselines.merged}


def _key(snapshot: StackSnapshot, on: RunnerSnapshot) -> str:
    # The usual job keeps its key when cases move to the merged one, so that it is not cancelled under way.
    whole = snapshot if snapshot.is_merged else replace(snapshot, only=None)
    return AUTOMATIC_JOB.key(content_of(whole.comparison(snapshot.stack.measured(snapshot.config.auto), on)))


def _run(snapshot: StackSnapshot, on: RunnerSnapshot, is_commanded: bool) -> AutomaticRun:
    config, stack = snapshot.config, snapshot.stack
    measured = stack.measured(config.auto)
    numbers = frozenset(member.number for member in measured)
    if not measured:
        return AutomaticRun((), _unmeasured_sections(snapshot, on, numbers, None))
    comparison, key = snapshot.comparison(measured, on), _key(snapshot, on)
    attempts = snapshot.attempts.get(key, ())
    ended = on.ended or given_up(attempts, snapshot.now)
    judged = judge_sections(comparison, on, numbers, ended)
    # A runner that lacked its device or its disk may have been mended since.
    was_unable = any(f.has_code("runner_cannot") and f.blocks for s in judged.sections for f in s.findings)
    retry_at = next_retry(attempts, was_unable) if ended or was_unable else None
    is_retried = was_unable and (not attempts or (retry_at is not None and retry_at <= snapshot.now))
    asked = any(member.asked for member in measured)
    job = JobRequest(
        key=key,
        runner=on.runner,
        job=job_for(comparison, config, on.runner, on.device, at_least=int(is_retried)),
        priority=(COMMAND_JOB if asked else AUTOMATIC_JOB).priority,
        numbers=numbers,
        wanted=(judged.wants_rounds or is_retried) and not is_commanded,
        not_before=0 if asked else max(member.changed_at for member in measured) + config.auto.quiet_period,
        is_retry=is_retried,
        retry_at=retry_at if any(f.verdict == "no_result" for s in judged.sections for f in s.findings) else None,
    )
    return AutomaticRun((job,), (*judged.sections, *_unmeasured_sections(snapshot, on, numbers, ended)))


def _probe(
    snapshot: StackSnapshot, on: RunnerSnapshot, policy: Sequence[Case], baselines: Baselines
) -> JobRequest | None:
    """Return the job that runs the failing cases on the tip alone. All stacks with those failures share it."""
    measured = snapshot.stack.measured(snapshot.config.auto)
    if not (snapshot.target and baselines.unknown and measured):
        return None
    tip, cases = snapshot.target.tip, tuple(case for case in policy if case.key in baselines.unknown)
    comparison = Comparison(trees=(tip,), cases=cases, runner=on.key)
    key = TIP_JOB.key(digest([content_of(comparison), tip.tree]))
    attempts = snapshot.attempts.get(key, ())
    # If it has finished and the tip is still unknown, the runner could not measure.
    is_ended = bool(given_up(attempts, snapshot.now) or (attempts and attempts[-1].state == "done"))
    retry_at = next_retry(attempts, was_unable=True) if is_ended else None
    is_retry = retry_at is not None and retry_at <= snapshot.now
    return JobRequest(
        key=key,
        runner=on.runner,
        job=job_for(comparison, snapshot.config, on.runner, on.device, ROUNDS_ON_TIP, ROUNDS_ON_TIP),
        priority=TIP_JOB.priority if baselines.waiting else JobPriority.BACKGROUND,
        numbers=frozenset(member.number for member in measured),
        wanted=is_retry or not is_ended,
        retry_at=retry_at,
        is_retry=is_retry,
    )


def _unmeasured_sections(
    snapshot: StackSnapshot, on: RunnerSnapshot, measured: frozenset[int], ended: str | None
) -> tuple[Section, ...]:
    """Judge the held and the path-filtered PRs by whatever rounds there are.

    If the job ran out of retries, path-filtered PRs above it also get `no_result`. Held ones, and those above, wait.
    """
    comparable = snapshot.stack.comparable
    rest = [member for member in comparable if member.number not in measured]
    held = {member.number for member in rest if not member.filtered}
    ended_too = {m.number for m in rest if ended and m.filtered and held.isdisjoint(m.entry.below)}
    return tuple(
        section
        for shown, why in ((ended_too, ended), ({member.number for member in rest} - ended_too, None))
        if shown
        for section in judge_sections(snapshot.comparison(comparable, on), on, shown, why).sections
    )
