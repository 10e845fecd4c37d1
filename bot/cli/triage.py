"""`drperf triage`."""

import codecs
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import click

from drperf.bot.cli.flags import write_json
from drperf.bot.cli.options import read_config
from drperf.bot.report.escape import for_terminal
from drperf.bot.report.templates import render
from drperf.bot.triage.log import read_log
from drperf.perf.config import CONFIG_PATH
from drperf.perf.errors import InputError

_CHUNK_BYTES = 2**18


@click.command()
@click.argument("log", type=click.Path(allow_dash=True, path_type=Path))
@click.option("--config", type=click.Path(path_type=Path), help=f"Take rules from here.  [default: {CONFIG_PATH}]")
@click.option("--json", "json_file", type=click.Path(allow_dash=True, path_type=Path), help="Also write them here.")
def command(log: Path, config: Path | None, json_file: Path | None) -> None:
    """List the failures in a CI log, most telling first.

    LOG is a text file, which may be gzipped, or - for standard input. With --json -, only JSON is printed. Other CI
    jobs never block, so the exit status is 0 whatever the log holds, and 2 if it cannot be read.
    """
    config = config or _config_nearby()
    rules = read_config(config).triage.rules if config else ()
    if json_file and str(json_file) != "-" and json_file.exists() and log.exists() and json_file.samefile(log):
        raise InputError(f"--json: {json_file} is the log itself. Give another path.")
    try:
        with io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer)) if str(log) == "-" else log.open("rb") as stream:
            summary = read_log(_chunks(stream, log), rules)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{log}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    # With the escape, it is the same JSON, and no command to the Actions runner.
    document = json.dumps({"format": 1, **summary.model_dump()}, indent=2).replace("##[", r"#\u0023[")
    if str(json_file) == "-":
        click.echo(document)
        return
    click.echo(for_terminal(render("triage/failures.txt", reading=summary)).strip("\n"))
    write_json(json_file, document)


def _config_nearby() -> Path | None:
    """Return the config of the checkout that contains the working directory, if it has one."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return root / CONFIG_PATH if (root / CONFIG_PATH).is_file() else None


def _chunks(stream: "io.BufferedReader[Any]", name: Path) -> Iterator[bytes]:
    """Return a log that may be gzipped, as UTF-8."""
    zipped = stream.peek(2).startswith(b"\x1f\x8b")
    read = partial(gzip.GzipFile(fileobj=stream).read if zipped else stream.read, _CHUNK_BYTES)
    start = read()
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{name} is a zip archive. Unpack it, and give one job's log.")
    texts = codecs.iterdecode(chain([start], iter(read, b"")), json.detect_encoding(start), "replace")
    start = next(texts, "").encode()
    chunks = chain([start], (text.encode() for text in texts))
    if start[:256].count(b"\0") > 1:
        raise InputError(f"{name} is not text. Give a job's log.")
    if b"\n" not in start:
        # With no line feed in sight, a carriage return ends a line and does not redraw a progress bar.
        return (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks
