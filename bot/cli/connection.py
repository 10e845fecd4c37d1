"""The options and the GitHub connection of commands that need only a token."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from drperf.bot.cli.flags import check_api_url
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.github.repository import Repository
from drperf.bot.report.escape import for_terminal
from drperf.perf.errors import InputError
from drperf.perf.git import GitError

PULL_NUMBER = click.IntRange(1, 999_999_999)


def repository_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--repo` and `--api-url`. GitHub Actions sets the environment variables of both."""
    repo = click.option(
        "--repo", envvar="GITHUB_REPOSITORY", show_envvar=True, metavar="OWNER/NAME", help="The repository."
    )
    api_url = click.option(
        "--api-url",
        envvar=["DRPERF_API_URL", "GITHUB_API_URL"],
        show_envvar=True,
        default="https://api.github.com",
        metavar="URL",
        callback=lambda _context, _option, url: check_api_url(url),
        help="For GitHub Enterprise Server, https://HOST/api/v3.",
    )
    return repo(api_url(command))


def is_repository_name(text: str) -> bool:
    return re.fullmatch(r"[\w.-]+/[\w.-]+", text, re.ASCII) is not None


def token_from_environment() -> str:
    return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()


@contextlib.contextmanager
def connected(repo: str | None, api_url: str) -> Iterator[Repository]:
    """Connect to the repository. A 401, 403 or 404 is bad input (exit 2); other GitHub errors exit 3."""
    if repo is None or not is_repository_name(repo):
        raise InputError("Name the repository with --repo OWNER/NAME, or set GITHUB_REPOSITORY.")
    if not (token := token_from_environment()):
        raise InputError("Set GITHUB_TOKEN to a token for the repository.")
    try:
        yield Repository.connect(api_url, token, repo)
    except (GitHubError, RateLimited, GitError) as error:
        if isinstance(error, GitHubError) and error.status in (401, 403, 404):
            raise InputError(f"{error}\nCheck --repo, --api-url, and the token's permissions on {repo}.") from None
        click.echo(for_terminal(f"drperf: {error}"), err=True)
        sys.exit(3)
