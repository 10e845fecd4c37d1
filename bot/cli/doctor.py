"""`drperf doctor`."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bot.cli.connection import token_from_environment
from bot.cli.outputs import json_option
from bot.install.doctor import Doctor, Given
from bot.report.escape import one_line
from perf.errors import InputError

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}


def _option(name: str, *variables: str, **attributes: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(name, envvar=list(variables), show_envvar=True, **attributes)


@click.command("doctor")
@_option("--repo", "GITHUB_REPOSITORY", metavar="OWNER/NAME")
@_option("--api-url", "DRPERF_API_URL", "GITHUB_API_URL", default="https://api.github.com", metavar="URL")
@_option("--app-id", "DRPERF_APP_ID", metavar="ID")
@_option("--private-key", "DRPERF_PRIVATE_KEY", type=click.Path(path_type=Path))
@_option("--webhook-secret", "DRPERF_WEBHOOK_SECRET", metavar="SECRET")
@_option("--database-url", "DRPERF_DATABASE_URL", metavar="URL")
@_option("--data", "DRPERF_DATA", default="drperf-data", type=click.Path(path_type=Path))
@click.option("--python", metavar="PATH", help="The interpreter whose torch is measured.")
@click.option("--machine", is_flag=True, help="Check only this machine's compiler and device, as on a runner.")
@json_option
def command(machine: bool, json_file: Path | None, **given: Any) -> None:
    """Check the set-up, and give the fix for each fault. It changes nothing, and exits 1 where a check fails.

    Run it with the server's options or environment. With no server, set GITHUB_TOKEN instead. An administrator's
    GITHUB_TOKEN also lets it see the runners.
    """
    if given["repo"] is not None and not re.fullmatch(r"[\w.-]+/[\w.-]+", given["repo"]):
        raise InputError(f"--repo: `{given['repo']}` is not OWNER/NAME.")
    if not re.match(r"https?://\w", url := given["api_url"]):
        raise InputError(f"--api-url: `{url}` is not a URL. Write it like https://github.example.com/api/v3.")
    doctor = Doctor(Given(token=token_from_environment(), **given))
    checkup = doctor.machine() if machine else doctor.everything()
    for check in checkup.checks:
        status = click.style(f"{check.status:<8}", fg=_COLOURS[check.status])
        click.echo(f"{status} {check.topic:<12} {one_line(check.detail)}")
        if check.fix:
            click.echo(f"{'':<21} Fix: {check.fix}")
    if json_file:
        try:
            json_file.write_text(checkup.model_dump_json(indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            raise InputError(f"{json_file}: cannot be written: {error.strerror}. Give --json another path.") from None
    sys.exit(0 if checkup.ok else 1)
