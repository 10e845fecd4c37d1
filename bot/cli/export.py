"""`drperf export`: writes a saved result file in PyTorch's formats."""

from pathlib import Path

import click

from drperf.bot.cli.flags import FILE
from drperf.perf.errors import InputError
from drperf.perf.formats.export import export_csv, export_v3
from drperf.perf.formats.native import untimed_cells
from drperf.perf.formats.read import read_results


@click.command("export")
@click.argument("file", type=FILE)
@click.option("--csv", "csv_file", type=FILE, help="Write PyTorch's performance CSV to this file.")
@click.option("--v3-json", "v3_file", type=FILE, help="Write PyTorch's benchmark v3 JSON to this file.")
@click.option("--base", is_flag=True, help="Of a comparison, take the merge base in place of the head.")
def command(file: Path, csv_file: Path | None, v3_file: Path | None, base: bool) -> None:
    """Write FILE, which `run` or `compare` saved with --json, in PyTorch's formats."""
    targets = [target.resolve() for target in (csv_file, v3_file) if target]
    if not targets:
        raise InputError("Nothing to write. Give --csv FILE, --v3-json FILE or both.")
    if len({file.resolve(), *targets}) <= len(targets):
        raise InputError("One file is named twice, and would be overwritten. Give each export a file of its own.")
    results = read_results(file)
    if untimed := untimed_cells(results):
        click.echo(f"Cells left out, as the same program: {untimed}. `compare --always-time` times them.", err=True)
    if csv_file:
        export_csv(results, csv_file, base)
    if v3_file:
        export_v3(results, v3_file, base)
