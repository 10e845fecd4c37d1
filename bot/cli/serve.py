"""`drperf serve`."""

import gc
import re
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bot.logs import log_as_json
from bot.server import Server
from bot.settings import Settings, parse_public_url, parse_token, read_private_key
from perf.errors import InputError
from perf.units import parse_duration

# A webhook lets go of the interpreter some forty times, and would wait Python's usual 5 ms for a busy judge each time.
_SWITCH_SECONDS = 0.0001


def _option(name: str, **attributes: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Every option can also come from the environment: --app-id from DRPERF_APP_ID."""
    variable = "DRPERF_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, show_default=True, **attributes)


@click.command()
@_option("--app-id", required=True, metavar="ID", help="The GitHub App's id or client id.")
@_option("--private-key", required=True, type=click.Path(path_type=Path), help="The App's private key file.")
@_option("--webhook-secret", metavar="SECRET", help="Without one, the server polls.")
@_option(
    "--api-url", default="https://api.github.com", metavar="URL", help="For GitHub Enterprise: https://HOST/api/v3."
)
@_option("--database-url", metavar="URL", help="PostgreSQL or SQLite. Default: drperf.db in the data folder.")
@_option("--data", default="drperf-data", type=click.Path(path_type=Path), help="The folder for mirrors and jobs.")
@_option("--public-url", type=parse_public_url, metavar="URL", help="Where people reach the dashboard, for links.")
@_option(
    "--dashboard",
    default="auto",
    type=click.Choice(["auto", "token", "off"]),
    help="`auto` asks for the token on private repositories, `token` on all.",
)
@_option(
    "--dashboard-token", type=parse_token, metavar="TOKEN", help="Without one, private repositories have no pages."
)
@_option("--host", default="127.0.0.1")
@_option("--port", default=8080, type=click.IntRange(0, 65535))
@_option("--sweep-interval", type=parse_duration, metavar="DURATION", help="Default: 5m, or 30s when polling.")
@_option("--threads", default=4, type=click.IntRange(1, 64), help="Repositories that are worked on at once.")
@_option("--writes-per-hour", default=500, type=click.IntRange(10), help="GitHub's limit for each installation.")
@_option("--keep-days", default=30, type=click.IntRange(1), help="How long samples that no open PR needs are kept.")
@_option("--log-level", default="info", type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False))
def command(private_key: Path, log_level: str, **given: Any) -> None:
    """Run the GitHub bot, until it is interrupted or terminated."""
    if not re.match(r"https?://\w", given["api_url"]):
        raise InputError(
            f"--api-url: `{given['api_url']}` is not a URL. Write it like https://github.example.com/api/v3."
        )
    if given["dashboard"] == "token" and not given["dashboard_token"]:
        raise InputError("--dashboard token needs --dashboard-token. Make one with `openssl rand -hex 20`.")
    settings = Settings(private_key=read_private_key(private_key), **given)
    log_as_json(log_level)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # or every full collection would stop all threads to walk the imported modules
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with Server(settings):
        while not stopping.wait(1):
            pass
