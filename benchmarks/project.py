"""A throw-away repository, and `drperf` run in it as users run it."""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import click

from drperf.perf.formats.read import read_results
from drperf.perf.git import Git
from drperf.perf.model.results import Results


@dataclass(frozen=True)
class Run:
    """`peak_mb` is the coordinator's own, without its workers."""

    results: Results
    seconds: float
    peak_mb: float

    @property
    def device_s(self) -> float:
        """The seconds of all rounds, those that record included."""
        return sum(taken.seconds for taken in self.results.rounds)


class Project:
    def __init__(self, folder: Path) -> None:
        self.git = Git(folder / "project")
        self.git.path.mkdir()
        self.git.run("init", "--initial-branch=main")

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            (self.git.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.git.path / name).write_text(text)

    def commit(self, message: str, files: Mapping[str, str]) -> str:
        self.write(files)
        self.git.run("add", "--all", "--force")
        self.git.run(
            "-c",
            "user.name=benchmark",
            "-c",
            "user.email=benchmark@example.com",
            "commit",
            "--allow-empty",
            "-m",
            message,
        )
        return self.git.run("rev-parse", "HEAD")

    def drperf(self, *arguments: str, entry: Sequence[str] = ("-m", "drperf.bot.cli")) -> Run:
        out = self.git.path.parent / "results.json"
        out.unlink(missing_ok=True)
        command = [sys.executable, "-P", *entry, *arguments, "--json", str(out)]
        peak_kb, started = 0, time.monotonic()
        with (
            tempfile.TemporaryFile("w+") as said,
            subprocess.Popen(command, cwd=self.git.path, stdout=said, stderr=said) as process,
        ):
            while process.poll() is None:
                with contextlib.suppress(OSError, IndexError):
                    peak_kb = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0])
                time.sleep(0.05)
            seconds = time.monotonic() - started
            if not out.exists():
                said.seek(0)
                raise click.ClickException(said.read())
        return Run(read_results(out), seconds, peak_kb / 1024)


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in chain((head, ["---"] * len(head)), rows):
        click.echo(f"| {' | '.join(row)} |")
    click.echo()
