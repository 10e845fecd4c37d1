"""`drperf gate`."""

import re
import sys
import tempfile
from pathlib import Path

import click

from drperf.bot.cli.connection import connected, repository_options
from drperf.bot.cli.flags import FILE, write_json
from drperf.bot.merging.gate import Gate, gate
from drperf.bot.report.escape import for_terminal, one_line
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.errors import InputError


@click.command()
@click.argument("pr")
@repository_options
@click.option("--mirror", type=click.Path(file_okay=False, path_type=Path), help="Keep the fetched history here.")
@click.option("--json", "json_file", type=FILE, help="Also write the answer here.")
def command(pr: str, repo: str | None, api_url: str, mirror: Path | None, json_file: Path | None) -> None:
    """Say whether PR (a number or a URL), with every open PR under it, may land.

    The token comes from GITHUB_TOKEN or GH_TOKEN. Exit status: 0 it may; 1 a finding blocks; 2 bad usage; 3 a result
    is missing, pending or stale.
    """
    given = re.fullmatch(r"(?:https?://[^/]+/([^/]+/[^/]+)/pull/|#)?(\d{1,9})(?:[/#?].*)?", pr, re.ASCII)
    if given is None:
        raise InputError(f"`{pr}` is not a PR. Give its number or its URL.")
    with (
        connected(given[1] or repo, api_url) as repository,
        tempfile.TemporaryDirectory(prefix="drperf-gate-") as scratch,
    ):
        copy = Mirror(mirror or Path(scratch), repository.info.clone_url, repository.api.credential)
        answer = gate(repository, copy, int(given[2]))
    click.echo(for_terminal(_describe(answer)))
    write_json(json_file, answer.model_dump_json(indent=2))
    sys.exit(answer.exit_status)


def _describe(answer: Gate) -> str:
    number, obstacle = answer.pulls[-1].pr, answer.in_the_way
    rows = [f"#{pull.pr:<6} {pull.state.replace('_', ' '):<10} {one_line(pull.reason)}" for pull in answer.pulls]
    last = f"#{number} may not land: #{obstacle.pr} is in the way." if obstacle else f"#{number} may land."
    return "\n".join([*rows, last])
