"""`drperf bisect`: finds the commits and hunks that caused a regression, with no server and no GitHub."""

import secrets

import click
from rich.console import Console

from drperf.bot.cli.dry_run import print_dry_run
from drperf.bot.cli.foreground import explain, finish, local_runner, nothing_selected, stoppable
from drperf.bot.cli.judged import judged_cases, policies, user_errors
from drperf.bot.cli.options import Options, measuring_options
from drperf.bot.cli.progress import JobProgress, console
from drperf.bot.cli.revisions import commit_range
from drperf.bot.clock import Clock
from drperf.bot.report.bisection import print_bisect
from drperf.bot.report.screen import Screen
from drperf.bot.report.templates import phrase
from drperf.perf.bisect.job import bisector_for
from drperf.perf.bisect.journal import Journal
from drperf.perf.config import NoMatch
from drperf.perf.git import Git
from drperf.perf.measure.device import find_device
from drperf.perf.model.comparison import Comparison, Pair
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.job import Job
from drperf.perf.model.results import Results
from drperf.perf.sameness.kept import kept_records


@click.command("bisect")
@click.argument("good")
@click.argument("bad", default="HEAD")
@click.option(
    "--failing-only", is_flag=True, help="With --out, write only cells that newly fail, of up to three cases."
)
@click.option("--no-explain", is_flag=True, help="Name the culprits without looking for obstacles and fixes.")
@click.option("--always-time", is_flag=True, help="Run every commit that is tried, even one that is the same program.")
@measuring_options
def command(options: Options, good: str, bad: str, failing_only: bool, no_explain: bool, always_time: bool) -> None:
    """Find the commits after GOOD, up to BAD (default: HEAD), that made a case worse, and their guilty hunks.

    Your checkout is never changed. If it is stopped, the same command resumes it. Exits 1 with a culprit, 0 with no
    regression, and 3 where it is undecided or a drift.
    """
    git, trees = commit_range(good, bad)
    policy, head_config = policies(git, trees, options, "GOOD")
    python = options.python or policy.environment.python
    device = find_device(options.device, python)
    comparison = Comparison(
        trees=tuple(trees),
        pairs=(Pair(base=trees[0].tree, head=trees[-1].tree, merge_base=trees[0].tree),),
        cases=(),
        runner=local_runner(device),
        quarantine=policy.quarantine_on(Clock().today()),
    )
    try:
        cases, _ = judged_cases(policy, head_config, options, device)
    except NoMatch as error:
        nothing_selected(comparison.model_copy(update={"trees": (trees[0], trees[-1])}), options, str(error))
    cases = tuple(case.changed(always_time=True) for case in cases) if always_time else cases
    job = Job(
        comparison=comparison.model_copy(update={"cases": cases}),
        bisects=True,
        fails_fast=options.fail_fast,
        explains_failures=not (no_explain or options.fail_fast),
        seed=secrets.randbits(32),
        budget=policy.budget if options.budget is None else options.budget,
        device=device,
        python=python,
    )
    if options.dry_run:
        Screen(Console(highlight=False)).prose(phrase("would_bisect", len(trees) - 1, (len(trees) - 2).bit_length()))
        print_dry_run(job.of_ends(), git)
    results = _bisect(job, git, options, failing_only)
    finish(
        results,
        options,
        lambda stdout: print_bisect(stdout, results, options.out),
        user_errors(results),
    )


def _bisect(job: Job, git: Git, options: Options, failing_only: bool) -> Results:
    progress, diagnoses = JobProgress(job.of_ends()), list[Diagnosis]()
    with progress.shown(), kept_records(job.of_ends(), git) as kept:
        journal = Journal(kept.journal(job) if kept else None)
        if earlier := journal.read():
            console.print(phrase("resuming", len(earlier)))
        job = job.model_copy(update={"rounds": earlier})
        with bisector_for(job, git, journal.add, progress.step, progress.status) as (bisector, runner):
            with stoppable(options.budget) as stop:
                bisector.run(runner.concurrency)
                for follow_up in bisector.follow_ups(runner):
                    explain(follow_up, diagnoses, options.out, failing_only)
            bisector.stopped = stop.why or bisector.stopped
            found = bisector.result(diagnoses)
        if not (stop.why or found.is_cut_short):
            journal.delete()
        elif kept:
            console.print(phrase("to_resume", bisector.stopped))
    ends = Results.of(job.of_ends().comparison, tuple(bisector.end_rounds), bisector.ends(), tuple(diagnoses))
    return ends.bisected(found, len(job.comparison.trees) - 1)
