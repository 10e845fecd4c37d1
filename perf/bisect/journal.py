"""Keeps a bisection's rounds on this machine until it ends, so that the same command resumes it."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from drperf.perf.model.evidence import Round


class Journal:
    """A file with one round on each line. With None, nothing is kept."""

    def __init__(self, file: Path | None) -> None:
        self._file = file

    def read(self) -> tuple[Round, ...]:
        """Return the rounds, but for one that was cut off as it was written."""
        rounds = []
        for line in self._file.read_bytes().splitlines() if self._file and self._file.exists() else ():
            with suppress(ValidationError):
                rounds.append(Round.model_validate_json(line))
        return tuple(rounds)

    def add(self, taken: Round) -> None:
        """Keep a round, unless the machine was at fault: that may be mended before the search is resumed."""
        if self._file and not any(each.fault and each.fault.cause == "infrastructure" for each in taken.samples):
            # A cache that cannot be written must not cost a run its results.
            with suppress(OSError), self._file.open("a", encoding="utf-8") as file:
                file.write(f"\n{taken.model_dump_json(exclude_defaults=True)}")

    def delete(self) -> None:
        if self._file:
            self._file.unlink(missing_ok=True)
