"""`drperf fetch`: what the compare workflow runs first, while it still has a token."""

from pathlib import Path

import click

from drperf.bot.cli.connection import PULL_NUMBER, connected, repository_options
from drperf.bot.clock import Clock
from drperf.bot.github.wheels import download_artifacts
from drperf.bot.serverless.fetch import BOTTOM, POLICY, TOP, lay_out
from drperf.bot.serverless.stack import ServerlessStack, read_stack
from drperf.bot.serverless.wait import wait_for_wheels
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.environments.wheels import ARTIFACTS_VARIABLE
from drperf.perf.errors import InputError
from drperf.perf.model.comparison import Comparison


@click.command("fetch")
@click.argument("pr", type=PULL_NUMBER)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--head", metavar="SHA", help="Lay nothing out unless this is still the PR's head.")
@click.option("--only-wait", is_flag=True, help="Lay nothing out, but wait until CI has built the wheels.")
@repository_options
def command(pr: int, folder: Path, head: str | None, only_wait: bool, repo: str | None, api_url: str) -> None:
    """Fetch PR, the open PRs under it and trunk's config into a new FOLDER, ready for `compare`.

    The token comes from GITHUB_TOKEN or GH_TOKEN, and is not kept.
    """
    with connected(repo, api_url) as repository:
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            raise InputError(f"{folder} cannot be made: {error.strerror}. Name a new folder.") from None
        mirror = Mirror(folder / ".git", repository.info.clone_url, repository.api.credential)
        stack = read_stack(repository, mirror, pr)
        if head not in (None, stack.top.entry.pull.head.sha):
            click.echo(f"#{pr} has another head by now, so nothing is to be measured.")
        elif not stack.needs_rounds:
            click.echo(stack.top.entry.problem or f"#{pr} touches no measured path.")
        elif only_wait:
            wait_for_wheels(repository, mirror.git, _comparison(stack), Clock(), click.echo)
        else:
            artifacts = mirror.path / "artifacts"
            download_artifacts(repository, mirror.git, _comparison(stack), artifacts)
            lay_out(stack, mirror)
            variable = f"{ARTIFACTS_VARIABLE}={artifacts} " if artifacts.exists() else ""
            device = f" --device {known}" if (known := stack.runner.known_device) else ""
            options = f"--stack --config {POLICY}{device} --json FILE"
            click.echo(f"In {folder}, run: {variable}drperf compare {BOTTOM} {TOP} {options}")


def _comparison(stack: ServerlessStack) -> Comparison:
    return stack.comparison(stack.runner.name, stack.runner.known_device or "cpu", stack.target())
