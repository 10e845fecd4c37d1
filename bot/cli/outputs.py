"""The files that `run` and `compare` can write."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import click

from drperf.bot.cli.flags import FILE
from drperf.bot.report.standalone import html_report, markdown_report
from drperf.perf.diagnose.remedies import is_our_patch
from drperf.perf.errors import InputError
from drperf.perf.formats.export import export_csv, export_v3
from drperf.perf.model.diagnosis import patch_name
from drperf.perf.model.results import Results

OUTPUTS: dict[str, tuple[str, Callable[[Results, Path], object]]] = {
    "--json": ("the results", Results.write),
    "--html": ("the report as a page", lambda results, path: path.write_text(html_report(results), "utf-8")),
    "--markdown": ("the report as Markdown", lambda results, path: path.write_text(markdown_report(results), "utf-8")),
    "--csv": ("PyTorch's performance CSV", export_csv),
    "--v3-json": ("PyTorch's benchmark v3 JSON", export_v3),
}

json_option = click.option(
    "--json",
    "json_file",
    type=FILE,
    callback=lambda _context, _option, path: path and check_writable({"--json": path})["--json"],
    help="Also write the results to this file.",
)


def check_writable(files: Mapping[str, Path]) -> Mapping[str, Path]:
    """Check that the output paths are writable before anything runs, so that a typo cannot lose a long run."""
    flags: dict[Path, str] = {}
    for flag, path in files.items():
        if not path.parent.is_dir():
            raise InputError(f"{flag}: the folder {path.parent} does not exist. Create it, or give another path.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{flag}: {path} cannot be written. Give another path.")
        if (other := flags.setdefault(path.resolve(), flag)) != flag:
            raise InputError(f"{other} and {flag} name one file. Give each a file of its own.")
    return files


def make_folder(out: Path) -> Path:
    """Make the folder for `--out`. Git ignores a new one, or the next run would take it for part of the change."""
    try:
        is_new = not out.exists() or not any(out.iterdir())
        out.mkdir(parents=True, exist_ok=True)
        if is_new:
            (out / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(f"--out: {out} cannot be made: {error.strerror}. Give another folder.") from None
    if not os.access(out, os.W_OK):
        raise InputError(f"--out: {out} cannot be written. Give another folder.")
    if (patch := out / patch_name("")).exists() and not is_our_patch(patch):
        raise InputError(f"--out: {patch} was not written by Dr. Perf. Move it, or give another folder.")
    return out


def write_all(results: Results, files: Mapping[str, Path]) -> None:
    """Write every output file, and report any failures together at the end."""
    failures = []
    for flag, path in files.items():
        try:
            OUTPUTS[flag][1](results, path)
        except BrokenPipeError:
            pass  # it is a pipe such as /dev/stdout, whose reader has left
        except OSError as error:
            failures.append(f"{flag}: {path} cannot be written: {error.strerror}.")
        except InputError as error:
            failures.append(str(error))
    if failures:
        raise InputError("\n".join(failures))
