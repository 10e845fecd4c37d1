"""Executes a job in a terminal: progress, Ctrl-C, the result file and the exit status."""

import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from rich.console import Console
from rich.text import Text

from drperf.bot.cli.options import Options
from drperf.bot.cli.outputs import write_all
from drperf.bot.report.escape import for_terminal
from drperf.bot.report.figures import elapsed
from drperf.bot.report.templates import phrase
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

progress = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def local_runner(device: Device) -> str:
    return f"local-{device}"


def measure(
    job: Job, source: Git | Path, out: Path | None = None, warm: bool = False, failing_only: bool = False
) -> Results:
    """Run a job, judge it and explain it. After Ctrl-C or SIGTERM, the rounds finished so far are judged."""
    rounds: list[Round] = []
    diagnoses: list[Diagnosis] = []
    started = time.monotonic()
    keys = list(job.comparison.every_case)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with progress.status("Starting") as status:

            def show(text: str) -> None:
                status.update(Text(for_terminal(text)))

            with round_runner_for(job, source, show, warm) as round_runner:

                def take(spec: RoundSpec) -> Round:
                    number = sum(taken.case == spec.case.key for taken in rounds) + 1
                    case = f"{for_terminal(spec.case.name)} (case {keys.index(spec.case.key) + 1} of {len(keys)})"
                    workers = f"{len(spec.workers)} worker{'s' * (len(spec.workers) > 1)}"
                    progress.print(
                        f"{elapsed(time.monotonic() - started)} {case}: round {number}, {workers}", style="dim"
                    )
                    return round_runner.take(spec)

                ended = run_job(job, take, rounds.append, concurrency=round_runner.concurrency).reason

                def say(text: str) -> None:
                    show(text)
                    if not progress.is_terminal:
                        progress.print(f"{elapsed(time.monotonic() - started)} {for_terminal(text)}", style="dim")

                follow_up = FollowUp(job, rounds, round_runner, time.monotonic() - started, say)
                try:
                    with _sparing_the_verdict("The cause could not be looked for"):
                        if follow_up.orders and not job.explains:
                            progress.print("The change is blocked. Looking for the cause and a fix; Ctrl-C skips that.")
                        follow_up.diagnose(_show_listed)
                finally:
                    diagnoses = follow_up.diagnoses
                    if out and (job.explains or job.comparison.pairs):
                        with _sparing_the_verdict(f"--out: the patches could not be written to {out}"):
                            write_patches(out, diagnoses)
                if out:
                    with _sparing_the_verdict(f"--out: not all could be written to {out}"):
                        follow_up.write_files(out, failing_only)
    except KeyboardInterrupt:
        progress.print(f"Interrupted. Judging the {len(rounds)} finished round{'s' * (len(rounds) != 1)}.")
        ended = "it was interrupted"
    judgement = judge(job.comparison, rounds, ended or None, diagnoses)
    return Results.of(job.comparison, tuple(rounds), judgement, tuple(diagnoses))


def _show_listed(case: Case, obstacles: Sequence[Obstacle]) -> None:
    """Say what was found at once, since trying fixes takes far longer than listing obstacles."""
    for obstacle in obstacles:
        progress.print(for_terminal(f"{case.name}: {obstacle.place}: {phrase('obstacle', obstacle)}"), style="dim")


@contextmanager
def _sparing_the_verdict(lead: str) -> Iterator[None]:
    """What follows the rounds only explains, so its failure, such as a full disk, is a warning."""
    try:
        yield
    except Exception as error:
        progress.print(for_terminal(f"{lead}: {type(error).__name__}: {error}"), style="yellow")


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
    finish(results, options, lambda console: console.print(Text(for_terminal(f"No result. {why}")), soft_wrap=True))
