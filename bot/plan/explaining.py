"""Plans the runs that `@bot explain` asks for. Their rounds are no evidence, so they never move a check."""

from drperf.bot.model.jobs import EXPLAIN_JOB, JobRequest, given_up
from drperf.bot.model.report import ExplainRun
from drperf.bot.plan.jobs import job_for
from drperf.bot.plan.requested import RequestedRun, RunOrder
from drperf.bot.plan.snapshot import ExplainOutput, StackSnapshot
from drperf.perf.config import select_cases
from drperf.perf.errors import InputError
from drperf.perf.judge import judge
from drperf.perf.model.comparison import Comparison

# Enough to tell a gap from noise.
_MOST_ROUNDS = 4


def plan_explain(snapshot: StackSnapshot, order: RunOrder) -> RequestedRun | None:
    """Return None if a config has changed since the command was accepted, so that it selects nothing."""
    asked, on, (member,) = order.benchmark, snapshot.runners[order.runner.name], order.members
    cases = tuple(case for case in snapshot.comparison([member], on).pairs[0].added if case.name in asked.added)
    try:
        cases += select_cases(snapshot.config, asked.selection, on.device) if asked.only or not asked.added else ()
    except InputError:
        return None
    if not cases:
        return None
    comparison = Comparison(trees=(member.entry.head,), cases=cases, runner=on.key)
    attempts, output = snapshot.attempts.get(order.key, ()), snapshot.explained.get(order.key, ExplainOutput())
    ended, is_done = given_up(attempts, snapshot.now), any(attempt.state == "done" for attempt in attempts)
    job = job_for(comparison, snapshot.config, order.runner, on.device, at_least=1, at_most=_MOST_ROUNDS)
    request = JobRequest(
        key=order.key,
        runner=order.runner,
        job=job.model_copy(update={"explains": True, "explains_failures": True}),
        priority=EXPLAIN_JOB.priority,
        numbers=frozenset([member.number]),
        wanted=not (is_done or ended),
    )
    explained = ExplainRun(
        options=asked.options,
        runner=order.runner.name,
        state="done" if is_done else "failed" if ended else "pending",
        diagnoses=tuple(output.diagnoses),
        gaps=judge(comparison, output.rounds, "its rounds have ended").gaps if output.diagnoses else (),
        url=attempts[-1].url if attempts else None,
    )
    return RequestedRun(order, request, (), False, ended, explained)
