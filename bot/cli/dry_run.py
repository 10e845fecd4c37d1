"""`--dry-run`: says what would be timed, why, and for about how long. It starts no worker."""

import sys
from pathlib import Path
from typing import NoReturn

from rich.console import Console

from drperf.bot.report.screen import Screen
from drperf.bot.report.templates import phrase
from drperf.perf.git import Git
from drperf.perf.judge import judge
from drperf.perf.model.case import CellKey
from drperf.perf.model.job import Job
from drperf.perf.sameness.kept import kept_records
from drperf.perf.sameness.prover import Prover


def print_dry_run(job: Job, source: Git | Path) -> NoReturn:
    comparison, screen = job.comparison, Screen(Console(highlight=False))
    with kept_records(job, source) as kept:
        prover = Prover(job, source, None, kept) if isinstance(source, Git) else None
        rounds = [taken for case in job.cases_to_prove if prover for taken in prover.prove(case)]
        known = {key: kept.timing_s(case) for key, case in comparison.every_case.items() if kept}
    estimates = {(proof.case, proof.mode): proof.timing_s for taken in rounds for proof in taken.proofs}
    cells = [f for f in judge(comparison, rounds).findings if f.metric == "status" and f.cell and not f.from_tree]
    costs = []
    for finding in cells:
        key = CellKey.parse(finding.cell).case
        seconds = known.get(key) or estimates.get((key, finding.mode)) or None  # type: ignore[arg-type]
        head = comparison.trees[finding.pair + 1] if finding.pair is not None and len(comparison.pairs) > 1 else None
        screen.prose(phrase("would", finding, head, seconds))
        costs += [seconds] if finding.verdict == "pending" else []
    for versus in comparison.versus:
        screen.prose(phrase("would_compare", versus))
    screen.blank()
    same = sum(finding.evidence == "same_program" for finding in cells)
    screen.prose(phrase("would_in_all", same, len(costs), sum(filter(None, costs)), costs.count(None)), style="bold")
    sys.exit(0)
