"""`drperf artifacts`: what the benchmark workflow runs before `measure`, while it still has a token."""

from pathlib import Path

import click

from drperf.bot.cli.connection import connected, repository_options
from drperf.bot.github.wheels import download_artifacts
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.model.job import Job


@click.command("artifacts")
@click.argument("job_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--repository", required=True, type=click.Path(exists=True, path_type=Path), help="Holds the trees.")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Where they are saved.")
@repository_options
def command(job_file: Path, repository: Path, out: Path, repo: str | None, api_url: str) -> None:
    """Download the Actions artifacts that hold a job's wheels. `measure` finds them by DRPERF_ARTIFACTS."""
    comparison = Job.unpack(job_file.read_text(errors="replace")).comparison
    if any(case.environment.artifact for case in comparison.every_case.values()):
        with connected(repo, api_url) as github:
            try:
                download_artifacts(github, Git(repository), comparison, out)
            except OSError as error:
                raise InputError(f"--out: {out} cannot be written: {error.strerror}.") from None
