"""`drperf measure`: executes a job on a runner. It needs no credential, and never calls the bot."""

import signal
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from drperf.bot.report.escape import for_terminal
from drperf.perf.bisect.job import bisector_for
from drperf.perf.diagnose.job import FollowUp
from drperf.perf.diagnose.remedies import write_patches
from drperf.perf.environments.wanted_wheels import wanted_wheels
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.measure.loop import run_job
from drperf.perf.measure.setup import round_runner_for
from drperf.perf.merges import make_merged_trees
from drperf.perf.model.bisection import Bisection
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending, Job
from drperf.perf.sameness.prover import Prover
from drperf.perf.value import Value


@click.command("measure")
@click.argument("job_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--repository", required=True, type=click.Path(exists=True, path_type=Path), help="Holds the trees.")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Where rounds are saved.")
@click.option("--files", type=click.Path(file_okay=False, path_type=Path), help="Where failing cells' files are saved.")
def command(job_file: Path, repository: Path, out: Path, files: Path | None) -> None:
    """Execute a job that the bot packed. Writes round-*.json, then diagnosis-*.json, and ending.json last."""
    job = Job.unpack(job_file.read_text(errors="replace"))
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out: {out} cannot be made: {error.strerror}.") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    saved: list[Round] = []
    started = time.monotonic()
    make_merged_trees(Git(repository), job.comparison)

    def save(taken: Round) -> None:
        saved.append(taken)
        _write(out / f"round-{len(saved):05}.json", taken)

    trees = [each.tree for each in job.comparison.trees]
    for wheel in wanted_wheels(Git(repository), job.of_ends().comparison, job.comparison.cases):
        if not wheel.is_here(repository):
            reason = f"{wheel.description} cannot be found"
            click.echo(for_terminal(f"Nothing is measured: {reason}."))
            _write(out / "ending.json", Ending(settled=False, reason=reason, missing_wheel=trees.index(wheel.tree)))
            return
    if job.bisects:
        ending = Ending(settled=True, bisection=_bisect(job, Git(repository), save))
    else:
        with round_runner_for(job, Git(repository), _say) as round_runner:
            prover = Prover(job, Git(repository), round_runner.take)
            ending = run_job(job, round_runner.take, save, concurrency=round_runner.concurrency, prove=prover.prove)
            _explain(FollowUp(job, (*job.rounds, *saved), round_runner, time.monotonic() - started, _say), out, files)
    # Only now, since the bot stops a job that has ended, and that would cut its clean-up short.
    _write(out / "ending.json", ending)


def _bisect(job: Job, git: Git, save: Callable[[Round], None]) -> Bisection:
    diagnoses, started = list[Diagnosis](), time.monotonic()
    with bisector_for(job, git, save, _say, _say) as (bisector, round_runner):
        bisector.run(round_runner.concurrency)
        for follow_up in bisector.follow_ups(round_runner):
            with _logging_errors():
                follow_up.diagnose()
            diagnoses += follow_up.diagnoses
        return bisector.result(diagnoses).model_copy(update={"seconds": time.monotonic() - started})


def _explain(follow_up: FollowUp, out: Path, files: Path | None) -> None:
    # The rounds stand whatever happens here, and a retry would only measure them again.
    with _logging_errors():
        follow_up.diagnose()
    for number, diagnosis in enumerate(follow_up.diagnoses, 1):
        _write(out / f"diagnosis-{number:05}.json", diagnosis)
    if files and follow_up.job.explains_failures:
        with _logging_errors():
            files.mkdir(parents=True, exist_ok=True)
            write_patches(files, follow_up.diagnoses)
            follow_up.write_files(files, failing_only=True)


@contextmanager
def _logging_errors() -> Iterator[None]:
    try:
        yield
    except Exception:
        _say(traceback.format_exc())


def _say(text: str) -> None:
    click.echo(for_terminal(text))


def _write(path: Path, value: Value) -> None:
    """Write a file atomically, since the bot reads the folder while the job runs."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(value.model_dump_json(), encoding="utf-8")
    partial.replace(path)
