"""Shows a job's progress in a terminal: a bar with an estimate, and each finding once it is settled."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Column

from drperf.bot.report.entries import entries_of, worth_listing
from drperf.bot.report.escape import for_terminal, one_line
from drperf.bot.report.figures import elapsed
from drperf.bot.report.templates import phrase
from drperf.perf.judge import next_orders, settled_findings
from drperf.perf.judge.sequential import CONFIRM_ROUNDS
from drperf.perf.model.evidence import Round, RoundSpec
from drperf.perf.model.job import Job

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_ROUNDS_TO_CLEAR = 2


class JobProgress:
    """Collects the job's rounds as they are taken."""

    def __init__(self, job: Job) -> None:
        self.rounds: list[Round] = []
        self.started = time.monotonic()
        self._job, self._cases = job, job.comparison.every_case
        self._unproved = {case.key for case in job.cases_to_prove}
        self._rounds_left = dict.fromkeys(self._cases, max(job.at_least, min(job.at_most or 2, _ROUNDS_TO_CLEAR)))
        self._printed: set[object] = set()
        text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
        left = TextColumn("{task.fields[left]}")
        self._bar = Progress(SpinnerColumn(), BarColumn(20), left, text, console=console, transient=True, expand=True)
        self._task = self._bar.add_task("Starting", total=None, left="")

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._bar.disable = not console.is_terminal
        with self._bar:
            yield

    def status(self, text: str) -> None:
        """Show what is happening now, beside the bar."""
        self._bar.update(self._task, description=for_terminal(one_line(text)))

    def say(self, text: str) -> None:
        """Like `status`, but also keep it in a log that has no bar."""
        self.status(text)
        if not console.is_terminal:
            self._print(text, "dim")

    def step(self, text: str) -> None:
        """Print a step of a search, whose end cannot be foreseen."""
        self._bar.update(self._task, left="", description="")
        self._print(one_line(text), "dim")

    def on_round(self, spec: RoundSpec) -> None:
        key, count = spec.case.key, len(spec.workers)
        number = sum(taken.case == key and bool(taken.samples or taken.versus) for taken in self.rounds) + 1
        what = "recording" if spec.workers[0].records else f"round {number}"
        place = f"case {list(self._cases).index(key) + 1} of {len(self._cases)}"
        left = phrase("time_left", self._seconds_left())
        self._print(
            f"{spec.case.name} ({place}): {what}, {count} worker{'s' * (count > 1)}{left and '; '}{left}", "dim"
        )

    def add(self, taken: Round) -> None:
        self.rounds.append(taken)
        key, comparison = taken.case, self._job.comparison
        self._unproved.discard(key)
        wanted, timed = next_orders(comparison, self.rounds, {key}), len(self._timed(key))
        needed = CONFIRM_ROUNDS if any(spec.suspicion >= 1 for spec in wanted) else _ROUNDS_TO_CLEAR
        self._rounds_left[key] = max(self._job.at_least - timed, max(1, needed - timed) if wanted else 0)
        spent, left = time.monotonic() - self.started, self._seconds_left()
        self._bar.update(self._task, completed=spent, total=spent + (left or 0), left=phrase("time_left", left))
        for entry in worth_listing(entries_of(settled_findings(comparison, self.rounds, key))):
            lead = entry.lead
            is_early = lead.verdict == "unchanged" and bool(wanted)
            if (
                not (is_early or entry.from_below)
                and (shown := (lead.cell, lead.pair, lead.verdict)) not in self._printed
            ):
                self._printed.add(shown)
                head = comparison.trees[lead.pair + 1] if lead.pair is not None and len(comparison.pairs) > 1 else None
                self._print(phrase("settled", entry, head), "bold red" if entry.blocks else "")

    def _timed(self, key: str | None = None) -> list[float]:
        return [taken.seconds for taken in self.rounds if key in (None, taken.case) and (taken.samples or taken.versus)]

    def _seconds_left(self) -> float | None:
        """Each open case's rounds, at the pace of its own so far, or of its records, or else of the others'."""
        proving = [taken for taken in self.rounds if taken.proofs]
        expected = {r.case: sum(proof.timing_s for proof in r.proofs) / _ROUNDS_TO_CLEAR for r in proving}
        known = self._timed() or list(filter(None, expected.values()))
        if not known:
            return None
        is_timed = fmean(any(proof.difference for proof in r.proofs) for r in proving) if proving else 1
        left = len(self._unproved) * fmean([taken.seconds for taken in proving] or [0])
        for key, count in self._rounds_left.items():
            pace = next(reversed(self._timed(key)), None) or expected.get(key) or fmean(known)
            left += count * pace * (is_timed if key in self._unproved else 1)
        return min(left, max(0, self._job.budget - (time.monotonic() - self.started)))

    def _print(self, text: str, style: str) -> None:
        console.print(f"{elapsed(time.monotonic() - self.started)} {for_terminal(text)}", style=style)
