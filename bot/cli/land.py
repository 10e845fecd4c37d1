"""`drperf land`: what the land workflow runs."""

import os
import re
import sys

import click

from drperf.bot.cli.connection import PULL_NUMBER, connected, repository_options
from drperf.bot.merging.land import land
from drperf.bot.report.escape import for_terminal
from drperf.perf.errors import InputError


@click.command("land")
@click.argument("pr", type=PULL_NUMBER)
@click.option("--commits", default="", metavar="SHAS", help="The gated `orig` commits, bottom first. Others abort it.")
@repository_options
def command(pr: int, commits: str, repo: str | None, api_url: str) -> None:
    """Gate PR with every open PR under it, and land exactly those commits with `ghstack land`.

    GITHUB_TOKEN reads the checks, and DRPERF_LAND_TOKEN pushes. Exit status: 0 it has landed; 1 a finding, a review or
    another check is in the way; 2 bad usage; 3 a result is missing or stale, or the stack changed.
    """
    if wrong := [commit for commit in commits.split() if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit)]:
        raise InputError(f"--commits: {wrong[0]!r} is not a full SHA. Separate the commits by spaces.")
    if not (token := os.environ.get("DRPERF_LAND_TOKEN", "").strip()):
        raise InputError(
            "Set the secret DRPERF_LAND_TOKEN to a token that may push to trunk and read its protection. "
            "`ghstack land` reads that, which GITHUB_TOKEN may not."
        )
    with connected(repo, api_url) as repository:
        landing = land(repository, token, pr, commits.split())
    click.echo(for_terminal(landing.message), err=landing.status != 0)
    sys.exit(landing.status)
