"""Plans the run that every push gets, on one required runner class. Its sections decide the check."""

from typing import NamedTuple

from drperf.bot.model.jobs import AUTOMATIC_JOB, COMMAND_JOB, JobRequest, given_up
from drperf.bot.model.report import Section
from drperf.bot.plan.jobs import content_of, job_for
from drperf.bot.plan.sections import judge_sections
from drperf.bot.plan.snapshot import RunnerSnapshot, StackSnapshot
from drperf.perf.model.comparison import Comparison


class AutomaticRun(NamedTuple):
    """`job` is None where no PR of the stack is measured."""

    job: JobRequest | None
    sections: tuple[Section, ...]


def automatic_key(comparison: Comparison) -> str:
    return AUTOMATIC_JOB.key(content_of(comparison))


def plan_automatic(snapshot: StackSnapshot, on: RunnerSnapshot, is_commanded: bool) -> AutomaticRun:
    """`is_commanded` says that a command's job will take the same rounds, so that no second job is started."""
    config, stack = snapshot.config, snapshot.stack
    measured = stack.measured(config.auto)
    numbers = frozenset(member.number for member in measured)
    if not measured:
        return AutomaticRun(None, _unmeasured_sections(snapshot, on, numbers, None))
    comparison = snapshot.comparison(measured, on)
    key = automatic_key(comparison)
    ended = on.ended or given_up(snapshot.attempts.get(key, ()))
    judged = judge_sections(comparison, on, numbers, ended)
    asked = any(member.asked for member in measured)
    job = JobRequest(
        key=key,
        runner=on.runner,
        job=job_for(comparison, config, on.runner, on.device),
        priority=(COMMAND_JOB if asked else AUTOMATIC_JOB).priority,
        numbers=numbers,
        wanted=judged.wants_rounds and not is_commanded,
        not_before=0 if asked else max(member.changed_at for member in measured) + config.auto.quiet_period,
    )
    return AutomaticRun(job, (*judged.sections, *_unmeasured_sections(snapshot, on, numbers, ended)))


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
