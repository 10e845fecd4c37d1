"""`drperf gate`."""

import os
import re
import sys
import tempfile
from pathlib import Path

import click

from bot.github.allowance import Deferred
from bot.github.api import GitHubError
from bot.github.repository import Repository
from bot.merging.gate import Gate, gate
from bot.report.escape import one_line
from bot.stacks.mirror import Mirror
from perf.errors import InputError
from perf.git import GitError


@click.command()
@click.argument("pr")
@click.option("--repo", envvar="GITHUB_REPOSITORY", show_envvar=True, metavar="OWNER/NAME", help="The repository.")
@click.option("--api-url", envvar="GITHUB_API_URL", show_envvar=True, default="https://api.github.com", metavar="URL")
@click.option("--mirror", type=click.Path(file_okay=False, path_type=Path), help="Keep the fetched history here.")
@click.option(
    "--json", "json_file", type=click.Path(dir_okay=False, path_type=Path), help="Also write the answer here."
)
def command(pr: str, repo: str | None, api_url: str, mirror: Path | None, json_file: Path | None) -> None:
    """Say whether PR (a number or a URL), with every open PR under it, may land.

    The token comes from GITHUB_TOKEN or GH_TOKEN. Exit status: 0 it may; 1 a finding blocks; 2 bad usage; 3 a result
    is missing, pending or stale.
    """
    given = re.fullmatch(r"(?:https?://[^/]+/([^/]+/[^/]+)/pull/|#)?(\d{1,9})(?:[/#?].*)?", pr, re.ASCII)
    if given is None:
        raise InputError(f"`{pr}` is not a PR. Give its number or its URL.")
    name = given[1] or repo
    if name is None or not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        raise InputError("Name the repository with --repo OWNER/NAME, or set GITHUB_REPOSITORY.")
    if not re.match(r"https?://\w", api_url):
        raise InputError(f"--api-url: `{api_url}` is not a URL. Write it like https://github.example.com/api/v3.")
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not token:
        raise InputError("Set GITHUB_TOKEN to a token that can read the repository's contents, PRs and checks.")
    try:
        repository = Repository.connect(api_url, token, name)
        with tempfile.TemporaryDirectory(prefix="drperf-gate-") as scratch:
            copy = Mirror(mirror or Path(scratch), repository.info.clone_url, repository.api.credential)
            answer = gate(repository, copy, int(given[2]))
    except (GitHubError, Deferred, GitError) as error:
        if isinstance(error, GitHubError) and error.status in (401, 403, 404):
            raise InputError(f"{error}\nCheck --repo, --api-url, and that the token may read {name}.") from None
        click.echo(f"drperf: no answer, so #{given[2]} may not land: {error}", err=True)
        sys.exit(3)
    click.echo(_describe(answer))
    if json_file:
        try:
            json_file.write_text(answer.model_dump_json(indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            raise InputError(
                f"{json_file}: cannot be written: {error.strerror}. Give another path to --json."
            ) from None
    sys.exit(answer.exit_status)


def _describe(answer: Gate) -> str:
    number, obstacle = answer.pulls[-1].pr, answer.in_the_way
    rows = [f"#{pull.pr:<6} {pull.state.replace('_', ' '):<10} {one_line(pull.reason)}" for pull in answer.pulls]
    last = f"#{number} may not land: #{obstacle.pr} is in the way." if obstacle else f"#{number} may land."
    return "\n".join([*rows, last])
