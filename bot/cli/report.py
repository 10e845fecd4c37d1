"""`drperf report`: posts a saved comparison, for set-ups with no server."""

import sys
import tempfile
from pathlib import Path

import click

from drperf.bot.cli.connection import PULL_NUMBER, connected, repository_options
from drperf.bot.install.files import WORKFLOWS
from drperf.bot.model.github import ACTIONS_APP
from drperf.bot.serverless.report import post
from drperf.bot.serverless.stack import read_stack
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.config import CONFIG_PATH
from drperf.perf.errors import InputError
from drperf.perf.model.findings import EXIT_STATUS


@click.command("report")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--pr", type=PULL_NUMBER, metavar="N", help="The PR to report on.")
@click.option("--head", metavar="SHA", help="In place of --pr: every open PR whose head is this commit.")
@click.option("--started-by", metavar="LOGIN", help="Who started the run; empty if it awaits approval.")
@click.option(
    "--workflow",
    default=f"{WORKFLOWS}/drperf-compare.yml",
    show_default=True,
    metavar="PATH",
    help="The workflow that wrote FILE.",
)
@click.option("--run-url", metavar="URL", help="Where the comparison ran.")
@click.option("--app", default=ACTIONS_APP, show_default=True, metavar="SLUG", help="The App that the token is of.")
@click.option("--exit-zero", is_flag=True, help="Exit 0 once it is posted, whatever the verdict.")
@repository_options
def command(
    file: Path,
    pr: int | None,
    head: str | None,
    started_by: str | None,
    workflow: str,
    run_url: str | None,
    app: str,
    exit_zero: bool,
    repo: str | None,
    api_url: str,
) -> None:
    """Post the comment and the check for FILE, which `compare --json` wrote.

    Its rounds are judged again, by the PR's present trees and trunk's policy. A missing or stale FILE fails the check.
    So does a PR that edits --workflow along with measured code. With --started-by, a fork's results count only if it
    has the label `drperf` and that person has write access.
    The token comes from GITHUB_TOKEN, and must be an App's, as a workflow's is.
    """
    if (pr is None) == (head is None):
        raise InputError("Give either --pr N or --head SHA.")
    statuses = set()
    with connected(repo, api_url) as repository, tempfile.TemporaryDirectory(prefix="drperf-report-") as scratch:
        mirror = Mirror(Path(scratch), repository.info.clone_url, repository.api.credential)
        heads = {pull.number: pull.head.sha for pull in repository.open_pulls()}
        numbers = [pr] if pr else [number for number in heads if heads[number] == head]
        if not numbers:
            click.echo(f"No open PR has the head {head} any more, so there is nothing to report.")
        for number in numbers:
            stack = read_stack(repository, mirror, number, started_by, workflow)
            present = stack.top.entry.pull.head.sha
            if head not in (None, present):
                continue
            sharing = [other for other in heads if heads[other] == present]
            outcome = post(repository, stack, sharing, file, app, run_url)
            statuses.add(EXIT_STATUS[outcome])
            click.echo(f"#{number}: {outcome.replace('_', ' ')}")
            if stack.trunk.config.app != app:
                click.echo(f"`drperf gate` believes this check only with `app: {app}` in {CONFIG_PATH}.", err=True)
    sys.exit(0 if exit_zero else 1 if 1 in statuses else max(statuses, default=3))
