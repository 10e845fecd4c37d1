"""`drperf triage`."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import click

from drperf.bot.cli.flags import write_json
from drperf.bot.cli.options import read_config
from drperf.bot.model.ci_jobs import LogSummary
from drperf.bot.model.triage_config import OwnRule
from drperf.bot.report.escape import for_terminal
from drperf.bot.report.templates import render
from drperf.bot.triage.junit_failures import ReportSummary, read_report
from drperf.bot.triage.log import read_log
from drperf.perf.config import CONFIG_PATH
from drperf.perf.errors import InputError

_CHUNK_BYTES = 2**18
_XML = re.compile(rb"\s*<(\?xml|!--|!DOCTYPE (?!html)|testsuite)", re.IGNORECASE)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(allow_dash=True, path_type=Path))
@click.option("--config", type=click.Path(path_type=Path), help=f"Take rules from here.  [default: {CONFIG_PATH}]")
@click.option("--json", "json_file", type=click.Path(allow_dash=True, path_type=Path), help="Also write them here.")
def command(files: tuple[Path, ...], config: Path | None, json_file: Path | None) -> None:
    """List the failures in CI logs or JUnit XML reports.

    Each FILE may be gzipped, or - for standard input. With --json -, only JSON is printed. Other CI jobs never block,
    so the exit status is 0 whatever the files hold, and 2 if one cannot be read.
    """
    config = config or _config_nearby()
    rules = read_config(config).triage.rules if config else ()
    overwrites = json_file if json_file and str(json_file) != "-" and json_file.exists() else None
    if overwrites and any(file.exists() and overwrites.samefile(file) for file in files):
        raise InputError(f"--json: {json_file} is the log itself. Give another path.")
    summaries = {file: _read(file, rules) for file in dict.fromkeys(files)}
    reading = _combine(summaries)
    # With the escape, it is the same JSON, and no command to the Actions runner.
    document = json.dumps({"format": 1, **reading}, indent=2).replace("##[", r"#\u0023[")
    if str(json_file) == "-":
        click.echo(document)
        return
    has_log = not all(isinstance(summary, ReportSummary) for summary in summaries.values())
    text = render("triage/failures.txt", reading=reading, has_log=has_log, several=len(summaries) > 1)
    click.echo(for_terminal(text).strip("\n"))
    write_json(json_file, document)


def _read(file: Path, rules: Sequence[OwnRule]) -> LogSummary:
    """Read a log or a JUnit report, telling them apart by how they start."""
    try:
        with io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer)) if str(file) == "-" else file.open("rb") as stream:
            chunks = _chunks(stream)
            start = next(chunks)
            is_xml = _XML.match(start) or file.name.lower().endswith((".xml", ".xml.gz"))
            return (read_report if is_xml else read_log)(chain([start], chunks), rules)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{file}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _combine(summaries: Mapping[Path, LogSummary]) -> dict[str, object]:
    """Return the files' failures as one JSON object. Where there are several files, each failure names its own."""
    lists: dict[str, list[object]] = {"failures": [], "flaky": []}
    for file, summary in summaries.items():
        source = {"file": click.format_filename(file)} if len(summaries) > 1 else {}
        fields = summary.model_dump()
        for key, failures in lists.items():
            failures += ({**failure, **source} for failure in fields.get(key, ()))
    failed = [summary for summary in summaries.values() if summary.failures]
    return {
        **lists,
        "complete": all(summary.complete for summary in summaries.values()),
        "explained": bool(failed) and all(summary.explained for summary in failed),
    }


def _config_nearby() -> Path | None:
    """Return the config of the checkout that contains the working directory, if it has one."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return root / CONFIG_PATH if (root / CONFIG_PATH).is_file() else None


def _chunks(stream: "io.BufferedReader[Any]") -> Iterator[bytes]:
    """Return a file that may be gzipped, as UTF-8."""
    zipped = stream.peek(2).startswith(b"\x1f\x8b")
    read = partial(gzip.GzipFile(fileobj=stream).read if zipped else stream.read, _CHUNK_BYTES)
    start = read()
    if start.startswith(b"PK\x03\x04"):
        raise InputError("is a zip archive. Unpack it, and give a job's log or its JUnit reports.")
    texts = codecs.iterdecode(chain([start], iter(read, b"")), json.detect_encoding(start), "replace")
    start = next(texts, "").encode()
    chunks = chain([start], (text.encode() for text in texts))
    if start[:256].count(b"\0") > 1:
        raise InputError("is not text. Give a job's log or its JUnit reports.")
    if b"\n" not in start:
        # With no line feed in sight, a carriage return ends a line and does not redraw a progress bar.
        return (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks
