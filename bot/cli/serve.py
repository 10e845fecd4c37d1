"""`drperf serve`."""

import gc
import logging
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import click

from drperf.bot.cli.flags import check_api_url, server_option
from drperf.bot.logs import log_as_json
from drperf.bot.runners.isolation import HOW_TO_ISOLATE, why_not_isolated
from drperf.bot.server import Server
from drperf.bot.settings import ServerSettings, parse_public_url, parse_token, read_private_key
from drperf.perf.errors import InputError
from drperf.perf.units import parse_duration

log = logging.getLogger(__name__)

# A webhook releases the GIL dozens of times, and by default would wait 5 ms each time while the judge is busy.
_SWITCH_SECONDS = 0.0005


@click.command()
@server_option("--app-id", required=True, metavar="ID", help="The GitHub App's id or client id.")
@server_option("--private-key", required=True, type=click.Path(path_type=Path), help="The App's private key file.")
@server_option("--webhook-secret", metavar="SECRET", help="Without one, the server polls.")
@server_option(
    "--api-url", default="https://api.github.com", metavar="URL", help="For GitHub Enterprise: https://HOST/api/v3."
)
@server_option("--database-url", metavar="URL", help="PostgreSQL or SQLite. Default: drperf.db in the data folder.")
@server_option(
    "--data", default="drperf-data", type=click.Path(path_type=Path), help="The folder for mirrors and jobs."
)
@server_option(
    "--public-url", type=parse_public_url, metavar="URL", help="Where people reach the dashboard, for links."
)
@server_option(
    "--dashboard",
    default="auto",
    type=click.Choice(["auto", "token", "off"]),
    help="`auto` asks for the token on private repositories, `token` on all.",
)
@server_option(
    "--dashboard-token", type=parse_token, metavar="TOKEN", help="Without one, private repositories have no pages."
)
@server_option("--host", default="127.0.0.1")
@server_option("--port", default=8080, type=click.IntRange(0, 65535))
@server_option("--sweep-interval", type=parse_duration, metavar="DURATION", help="Default: 5m, or 30s when polling.")
@server_option("--threads", default=4, type=click.IntRange(1, 64), help="Repositories that are worked on at once.")
@server_option("--writes-per-hour", default=500, type=click.IntRange(10), help="GitHub's limit for each installation.")
@server_option(
    "--keep-days",
    default=30,
    type=click.IntRange(1),
    help="How long samples that no open PR needs, and the data of a repository that the App has left, are kept.",
)
@server_option(
    "--expose",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A further path that the local runner's jobs may read, such as a data set. Repeatable.",
)
@server_option(
    "--no-isolation", is_flag=True, help="Let the local runner's jobs read and change all that the server can."
)
@server_option(
    "--log-level", default="info", type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
)
def command(private_key: Path, log_level: str, **given: Any) -> None:
    """Run the GitHub bot, until it is interrupted or terminated."""
    check_api_url(given["api_url"])
    if given["dashboard"] == "token" and not given["dashboard_token"]:
        raise InputError("--dashboard token needs --dashboard-token. Make one with `openssl rand -hex 20`.")
    settings = ServerSettings(private_key=read_private_key(private_key), private_key_file=private_key, **given)
    log_as_json(log_level)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # or every full collection would stop all threads to walk the imported modules
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with Server(settings):
        _warn_if_not_isolated(settings)
        while not stopping.wait(1):
            pass


def _warn_if_not_isolated(settings: ServerSettings) -> None:
    """Only a warning, since a server whose classes are all on Actions needs no isolation."""
    if settings.no_isolation:
        log.warning("isolation is off: the local runner's jobs can read the App's key")
    elif why := why_not_isolated():
        log.warning("the local runner will refuse every job, as %s. %s", why, HOW_TO_ISOLATE)
