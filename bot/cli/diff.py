"""`drperf diff`: judges two saved result files."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

import click
from rich.console import Console

from drperf.bot.cli.flags import FILE, write_json
from drperf.bot.report.diff import print_diff
from drperf.perf.diff.compare import DiffOptions, judge_files
from drperf.perf.errors import InputError
from drperf.perf.formats.quantities import quantity_of
from drperf.perf.formats.read import read_saved
from drperf.perf.formats.saved import SavedResults
from drperf.perf.model.findings import EXIT_STATUS
from drperf.perf.model.metrics import Cost
from drperf.perf.spelling import suggestion
from drperf.perf.units import parse_fraction


@click.command("diff")
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.option("--threshold", multiple=True, metavar="METRIC=SIZE", help="Such as latency=5%. May be repeated.")
@click.option("--higher-is-better", "higher", multiple=True, metavar="NAME", help="For a metric of a v3 or asv file.")
@click.option("--lower-is-better", "lower", multiple=True, metavar="NAME", help="For a metric of a v3 or asv file.")
@click.option("--across-machines", is_flag=True, help="Judge costs even where the files name different hardware.")
@click.option("--json", "json_file", type=FILE, help="Also write the findings to this file.")
def command(
    old: Path,
    new: Path,
    threshold: tuple[str, ...],
    higher: tuple[str, ...],
    lower: tuple[str, ...],
    across_machines: bool,
    json_file: Path | None,
) -> None:
    """Judge the result file NEW against OLD.

    Each may be Dr. Perf's JSON, PyTorch's performance, accuracy or operator CSV or benchmark v3 JSON, or the JSON of
    pytest-benchmark, pyperf, Google Benchmark or asv. Exits 1 where a finding blocks, and 3 where there is no result.
    """
    if json_file and json_file.resolve() in (old.resolve(), new.resolve()):
        raise InputError(f"--json: {json_file} is one of the files to judge, and would be lost. Give another path.")
    thresholds = dict(map(_threshold, threshold))
    before, after = read_saved(old), read_saved(new)
    directions = {**_directions(lower, False, before), **_directions(higher, True, before)}
    names = click.format_filename(old), click.format_filename(new)
    diff = judge_files(before, after, names, DiffOptions(thresholds, directions, across_machines))
    print_diff(Console(highlight=False), diff)
    write_json(json_file, diff.model_dump_json())
    sys.exit(EXIT_STATUS[diff.outcome])


def _threshold(text: str) -> tuple[str, float]:
    name, _, size = text.partition("=")
    if (name := name.strip().lower()) not in get_args(Cost):
        raise InputError(f"--threshold: {text!r} is not METRIC=SIZE, with one of: {', '.join(get_args(Cost))}.")
    try:
        fraction = parse_fraction(size)
    except ValueError as error:
        raise InputError(f"--threshold: {error}.") from None
    if not fraction:
        raise InputError(f"--threshold: {name} must be above 0%.")
    return name, fraction


def _directions(names: Iterable[str], higher: bool, saved: SavedResults) -> dict[str, bool]:
    known = sorted({quantity.name for each in saved.benchmarks for quantity in each.measures})
    directions = {}
    for given in names:
        name = found[0].name if given not in known and (found := quantity_of(given)) else given
        if name not in known:
            hint = suggestion(name, known)
            raise InputError(f"--{'higher' if higher else 'lower'}-is-better: OLD has no metric `{given}`. {hint}")
        directions[name] = higher
    return directions
