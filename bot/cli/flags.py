"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from drperf.perf.errors import InputError

FILE = click.Path(dir_okay=False, path_type=Path)


def server_option(name: str, **attributes: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a click option that also reads the environment: --app-id from DRPERF_APP_ID."""
    variable = "DRPERF_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, show_default=True, **attributes)


def check_api_url(url: str) -> str:
    if not re.match(r"https?://\w", url):
        raise InputError(f"--api-url: `{url}` is not a URL. Write it like https://github.example.com/api/v3.")
    return url


def write_json(path: Path | None, document: str) -> None:
    """Write the document to the `--json` file, if one was given."""
    try:
        if path:
            path.write_text(document + "\n", encoding="utf-8")
    except BrokenPipeError:
        pass  # it is a pipe such as /dev/stdout, whose reader has left
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Give another path to --json.") from None
