"""`python -m tests.release.freeze`: writes the fixtures of the version in pyproject.toml."""

import gzip
import json
import tempfile
import tomllib
from pathlib import Path

import click

from drperf.perf.git import Git
from tests.release.dump import write_rows
from tests.release.history import play
from tests.release.manual import ROOT
from tests.release.measured import result_files
from tests.release.releases import FIXTURES
from tests.release.surface import surface


def write_database(scratch, release):
    rows, expected = play(scratch)
    write_rows(release / "database.jsonl", rows)
    (release / "database.expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def write_results(scratch, release):
    (scratch / "models").mkdir()
    for name, text in result_files(scratch / "models").items():
        (release / f"{name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def write_surface(scratch, release):
    (release / "surface.txt").write_text("\n".join(surface(scratch)) + "\n")


PARTS = {"database": write_database, "surface": write_surface, "results": write_results}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def freeze(parts):
    """Write those PARTS, or all of them. `results` compiles for real."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    if Git(ROOT).commit(f"refs/tags/v{version}"):
        raise click.UsageError(f"v{version} is released, so its fixtures stay. Raise the version in pyproject.toml.")
    release = FIXTURES / version
    release.mkdir(parents=True, exist_ok=True)
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch).resolve(), release)
        click.echo(f"wrote the {part} in {release}")


if __name__ == "__main__":
    freeze()
