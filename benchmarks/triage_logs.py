"""python -m benchmarks.triage_logs: how often the log reader finds the marked line, and how fast it streams."""

import hashlib
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import click

from drperf.bot.triage.lines import clean
from drperf.bot.triage.log import SHOWN_CHARACTERS, read_log

LOGS = Path(__file__).resolve().parents[2] / "shared" / "data" / "ci-logs"
TARGET = 0.9
_MATCH = "#=MATCH=# "


@dataclass(frozen=True)
class Example:
    """`marked` is the line that the makers of PyTorch's log classifier expect. Some logs have none."""

    name: str
    log: bytes
    marked: str | None

    @staticmethod
    def read(path: Path) -> "Example":
        text = path.read_bytes().decode().replace("‹", "").replace("›", "")
        lines = [line for line in text.split("\n") if not line.startswith("#=SOURCE=#")]
        marked = next((line.replace(_MATCH, "") for line in lines if _MATCH in line), None)
        shown = marked and clean(marked.encode())[:SHOWN_CHARACTERS]
        return Example(path.name, "\n".join(lines).replace(_MATCH, "").encode(), shown)

    @property
    def held_out(self) -> bool:
        return hashlib.sha256(self.name.encode()).digest()[0] % 2 == 1

    @property
    def place(self) -> int | None:
        """Of the marked line among the failures, from 1."""
        lines = [failure.line for failure in read_log([self.log]).failures]
        return lines.index(self.marked) + 1 if self.marked in lines else None

    @property
    def found(self) -> bool:
        return (self.place or 4) <= 3


def examples(folder: Path) -> list[Example]:
    return [Example.read(path) for path in sorted(folder.glob("*.txt"))]


def _repeated(logs: list[Example], size: int) -> Iterator[bytes]:
    whole = b"\n".join(example.log for example in logs)
    for chunk in cycle([whole[at : at + 2**18] for at in range(0, len(whole), 2**18)]):
        if size <= 0:
            return
        size -= len(chunk)
        yield chunk


@click.command()
@click.option("--logs", "folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=LOGS)
@click.option("--half", type=click.Choice(["tuning", "held-out"]), help="Split by a hash of the file name.")
@click.option("--megabytes", default=200, show_default=True, help="Of the log that is streamed; 0 for none.")
def main(folder: Path, half: str | None, megabytes: int) -> None:
    logs = [example for example in examples(folder) if half is None or example.held_out == (half == "held-out")]
    marked = [example for example in logs if example.marked]
    if not marked:
        raise click.UsageError(f"{folder} has no log with a marked line.")
    for example in logs:
        click.echo(f"{example.name:45} {(example.place or 'missed') if example.marked else 'no marked line'}")
    found, first = sum(example.found for example in marked), sum(example.place == 1 for example in marked)
    click.echo(f"Among the first three: {found} of {len(marked)} ({found / len(marked):.0%}). First: {first}.")
    if megabytes:
        start = time.perf_counter()
        read_log(_repeated(logs, megabytes * 10**6))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        click.echo(f"{megabytes} MB of these logs: {time.perf_counter() - start:.1f} s; peak memory {peak:.0f} MB.")
    raise SystemExit(found < TARGET * len(marked))


if __name__ == "__main__":
    main()
