"""Checks the same-program proof on trunk: a sample of cases is timed anyway, and a miss turns the proof off."""

from collections.abc import Mapping, Sequence

from drperf.perf.judge import judge
from drperf.perf.model.case import CellKey
from drperf.perf.model.comparison import Comparison, History
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Finding
from drperf.perf.value import digest

ONE_IN = 10


def audited_cases(comparison: Comparison, history: Mapping[str, History]) -> tuple[str, ...]:
    """Return the keys of the cases that trunk times even if proved: a tenth, and any with no history yet."""
    tip, runner = comparison.trees[-1].tree, comparison.runner
    drawn = sorted(comparison.cases, key=lambda case: digest([tip, case.key]))
    sample = drawn[: -(-len(drawn) // ONE_IN)]
    unknown = (case for case in drawn if any(case.cell(mode, runner) not in history for mode in case.running_modes))
    return tuple(dict.fromkeys(case.key for case in (*sample, *unknown)))


def missed_by_proof(comparison: Comparison, rounds: Sequence[Round]) -> list[Finding]:
    """Return the confirmed regressions of cells that were proved to be the same program."""
    proofs = (*comparison.proofs, *(proof for taken in rounds for proof in taken.proofs))
    same = {(proof.case, proof.mode): proof for proof in proofs if not proof.difference}

    def is_miss(finding: Finding) -> bool:
        proof = finding.mode and same.get((CellKey.parse(finding.cell).case, finding.mode))
        return bool(proof and not (finding.metric in ("compile_time", "warm_start") and proof.judges_compile_time))

    findings = judge(comparison, rounds, "its rounds have ended").findings if same else ()
    return [finding for finding in findings if finding.verdict == "real" and is_miss(finding)]
