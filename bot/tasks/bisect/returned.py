"""Checks the bisection that a runner returned against its job, and fills in what the runner could not see."""

from collections.abc import Sequence
from itertools import pairwise

from drperf.perf.judge import judge
from drperf.perf.model.bisection import Bisection, Culprit
from drperf.perf.model.case import CellKey
from drperf.perf.model.comparison import Pair, Tree
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Explanation
from drperf.perf.model.job import Job

_MOST_CULPRITS = 200


def checked(found: Bisection, job: Job, rounds: Sequence[Round]) -> Bisection:
    """Return the bisection without any culprit that is not one of the job's commits and cases."""
    changes = {(old.commit, new.commit, old.tree, new.tree): (old, new) for old, new in pairwise(job.comparison.trees)}
    culprits = [
        _completed(each, job, change, rounds)
        for each in found.culprits[:_MOST_CULPRITS]
        if (change := changes.get((each.parent, each.commit, each.finding.base_tree or "", each.finding.head_tree)))
        and CellKey.parse(each.finding.cell).case in job.comparison.every_case
    ]
    return found.model_copy(update={"culprits": tuple(culprits)})


def _completed(culprit: Culprit, job: Job, change: tuple[Tree, Tree], rounds: Sequence[Round]) -> Culprit:
    """Explain a culprit from the stored rounds. Those that a job starts from have lost their programs and logs."""
    (old, new), finding = change, culprit.finding
    case = job.comparison.every_case[CellKey.parse(finding.cell).case]
    pair = Pair(base=old.tree, head=new.tree, merge_base=old.tree)
    comparison = job.comparison.model_copy(update={"trees": change, "pairs": (pair,), "cases": (case,)})
    shared = [taken for taken in rounds if taken.case == case.key and {old.tree, new.tree} <= taken.trees]
    for own in judge(comparison, shared).findings:
        if (own.cell, own.metric, own.verdict) == (finding.cell, finding.metric, "real"):
            diagnosis = finding.explanation and finding.explanation.diagnosis
            explanation = (own.explanation or Explanation()).model_copy(update={"diagnosis": diagnosis})
            shown = {"fault": own.fault, "explanation": explanation if own.explanation or diagnosis else None}
            finding = finding.model_copy(update=shown)
    return culprit.model_copy(update={"title": new.title, "finding": finding})
