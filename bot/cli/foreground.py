"""Executes a job in a terminal: progress, Ctrl-C, the result file and the exit status."""

import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rich.console import Console
from rich.text import Text

from drperf.bot.cli.dry_run import print_dry_run
from drperf.bot.cli.options import Options
from drperf.bot.cli.outputs import write_all
from drperf.bot.cli.progress import JobProgress, console
from drperf.bot.report.escape import for_terminal
from drperf.bot.report.templates import phrase
from drperf.perf.bisect.comparer import BudgetEnded, Comparer
from drperf.perf.bisect.culprits import GuiltyChange, HunkFinder, changes_of
from drperf.perf.bisect.job import BUDGET_ENDED
from drperf.perf.diagnose.job import FollowUp
from drperf.perf.diagnose.remedies import write_patches
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.judge import judge
from drperf.perf.measure.loop import run_job
from drperf.perf.measure.setup import round_runner_for
from drperf.perf.model.case import Case, Device
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.diagnosis import Diagnosis, Obstacle
from drperf.perf.model.evidence import Cause, Round, RoundSpec
from drperf.perf.model.findings import EXIT_STATUS
from drperf.perf.model.job import Job
from drperf.perf.model.results import Results
from drperf.perf.sameness.kept import kept_records
from drperf.perf.sameness.prover import Prover


def local_runner(device: Device) -> str:
    return f"local-{device}"


class _BudgetEnded(KeyboardInterrupt):
    """Stops all work as Ctrl-C does, wherever it is."""


@dataclass
class Stop:
    """`why` is set if the work was stopped."""

    why: str = ""


def measure(
    job: Job,
    source: Git | Path,
    options: Options,
    warm: bool = False,
    failing_only: bool = False,
    finds_hunks: bool = False,
) -> Results:
    """Run a job, judge it and explain it. After Ctrl-C, SIGTERM or `--budget`, the finished rounds are judged.

    With `finds_hunks`, `source` must be a view of a repository that may be written to.
    """
    if options.dry_run:
        print_dry_run(job, source)
    progress, diagnoses, ended = JobProgress(job), list[Diagnosis](), ""
    rounds, parts, finder, changes = progress.rounds, dict[str, str](), None, list[GuiltyChange]()
    with (
        progress.shown(),
        kept_records(job, source) as kept,
        round_runner_for(job, source, progress.status, warm, kept.compile_cache if kept else None, parts) as runner,
        stoppable(options.budget) as stop,
    ):

        def take(spec: RoundSpec) -> Round:
            progress.on_round(spec)
            return runner.take(spec)

        prover = Prover(job, source, take, kept, remembers=finds_hunks) if isinstance(source, Git) else None
        prove = prover.prove if prover else None
        ended = run_job(job, take, progress.add, concurrency=runner.concurrency, prove=prove).reason
        if kept:
            kept.add_timings(job.comparison.cases, rounds)
        if finds_hunks and prover and isinstance(source, Git):
            prover.take, left = runner.take, job.budget - (time.monotonic() - progress.started)
            rest = job.model_copy(update={"rounds": tuple(rounds), "budget": left})
            comparer = Comparer(rest, runner.take, lambda _: None, prover)
            changes = changes_of(comparer, judge(job.comparison, rounds, ended or None).findings)
            with suppress(BudgetEnded):
                (finder := HunkFinder(comparer, source, parts, progress.step)).find(changes)
        follow_up = FollowUp(job, rounds, runner, time.monotonic() - progress.started, progress.say)
        explain(follow_up, diagnoses, options.out, failing_only)
    if stop.why:
        count = sum(bool(taken.samples) for taken in rounds)
        lead = "The budget has ended" if stop.why == BUDGET_ENDED else "Interrupted"
        console.print(f"{lead}. Judging the {count} finished round{'s' * (count != 1)}.")
    judgement = judge(job.comparison, rounds, stop.why or ended or None, diagnoses)
    culprits = tuple(finder.culprits(changes, diagnoses, stop.why or BUDGET_ENDED)) if finder else ()
    return Results.of(job.comparison, tuple(rounds), judgement, tuple(diagnoses)).model_copy(
        update={"culprits": culprits}
    )


@contextmanager
def stoppable(seconds: float | None) -> Iterator[Stop]:
    """Ctrl-C, SIGTERM or the end of these seconds leaves the block quietly, and says so in the `Stop`."""

    def interrupt(*_: object) -> None:
        raise _BudgetEnded

    stop = Stop()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if seconds:
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))
    try:
        yield stop
    except KeyboardInterrupt as error:
        stop.why = BUDGET_ENDED if isinstance(error, _BudgetEnded) else "it was interrupted"
    finally:
        if seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)


def explain(follow_up: FollowUp, diagnoses: list[Diagnosis], out: Path | None, failing_only: bool) -> None:
    """Diagnose, and write the files of `--out`. What was found is added to `diagnoses` even if this is stopped."""
    job = follow_up.job
    try:
        with _sparing_the_verdict("The cause could not be looked for"):
            if follow_up.orders and not job.explains:
                lead = "A culprit is confirmed" if job.bisects else "The change is blocked"
                console.print(f"{lead}. Looking for the cause and a fix; Ctrl-C skips that.")
            follow_up.diagnose(_show_listed)
    finally:
        diagnoses += follow_up.diagnoses
        if out and (job.explains or job.comparison.pairs):
            with _sparing_the_verdict(f"--out: the patches could not be written to {out}"):
                write_patches(out, diagnoses)
    if out:
        with _sparing_the_verdict(f"--out: not all could be written to {out}"):
            follow_up.write_files(out, failing_only)


def _show_listed(case: Case, obstacles: Sequence[Obstacle]) -> None:
    """Say what was found at once, since trying fixes takes far longer than listing obstacles."""
    for obstacle in obstacles:
        console.print(for_terminal(f"{case.name}: {obstacle.place}: {phrase('obstacle', obstacle)}"), style="dim")


@contextmanager
def _sparing_the_verdict(lead: str) -> Iterator[None]:
    """What follows the rounds only explains, so its failure, such as a full disk, is a warning."""
    try:
        yield
    except Exception as error:
        console.print(for_terminal(f"{lead}: {type(error).__name__}: {error}"), style="yellow")


def bad_cases(results: Results, causes: Collection[Cause]) -> Iterator[str]:
    """Yield a message for each case whose workers all failed for one of `causes`: a user error, not a finding."""
    for case in results.comparison.cases:
        faults = [sample.fault for taken in results.rounds if taken.case == case.key for sample in taken.samples]
        if faults and (fault := faults[-1]) and all(each and each.cause in causes for each in faults):
            key = f".{fault.key}" if fault.key and not case.origin.startswith("--") else ""
            yield f"{case.origin}{key} ({case.name}): {fault.message}" + (f"\n  at {fault.place}" if fault.line else "")


def finish(results: Results, options: Options, show: Callable[[Console], None], bad: Collection[str] = ()) -> NoReturn:
    """Show and save the results, then exit with their status, or with 2 if there are `bad` cases."""
    try:
        if len(bad) < len(results.comparison.cases) or not bad:
            show(Console(highlight=False))
    finally:
        write_all(results, options.files)
    if bad:
        raise InputError("\n".join(bad))
    sys.exit(EXIT_STATUS[results.outcome])


def nothing_selected(comparison: Comparison, options: Options, why: str) -> NoReturn:
    results = Results.of(comparison, (), judge(comparison, ()))
    finish(results, options, lambda stdout: stdout.print(Text(for_terminal(f"No result. {why}")), soft_wrap=True))
