"""The judge's own findings on a stack: PR 11 slows unbacked mode, and PR 12 branches on the batch size."""

import math

from drperf.perf.judge import judge
from drperf.perf.model.evidence import Output, Program, Round, Sample
from tests.bot.report.reports import BRANCH, COMPARISON, PAIRS, TRUNK, UPPER, report, section


def sample(tree, mode, index):
    slow = mode == "unbacked" and tree != TRUNK
    ms = (12.5 if slow else 10.0) * (1 + 0.002 * math.sin(index * 7 + int(tree.commit[0], 16) * len(mode)))
    fields = {"shapes": "verified", "graphs": 1, "graph_breaks": 0}
    if mode == "unbacked" and tree == UPPER:
        fields = {"shapes": "partial", "shapes_fault": BRANCH, "graphs": 2, "graph_breaks": 1, "break_fault": BRANCH}
    return Sample(
        tree=tree.tree,
        mode=mode,
        accurate=True,
        turns_ms=((ms,) * 3,) * 30,
        speedup=12 / ms,
        compile_s=20,
        memory_mb=100,
        outputs=(Output(path="logits", shape=(1,), values=(2.0 if tree == UPPER else 1.0,), rtol=0, atol=0),),
        program=Program(kernels=3 + slow, code="mm()\n" * (1 + slow)),
        **fields,
    )


ROUNDS = tuple(
    Round(
        id=str(index),
        case=COMPARISON.cases[0].key,
        runner="cpu",
        cold=True,
        samples=tuple(sample(tree, mode, index) for tree in COMPARISON.trees for mode in ("backed", "unbacked")),
    )
    for index in range(6)
)


def judged_report(index, rounds=ROUNDS, comparison=COMPARISON, ended=None):
    found = judge(comparison, rounds, ended)
    own = section(*found.of_pair(index), pair=comparison.pairs[index], cells=found.cells, gaps=found.gaps)
    base, head = comparison.trees[index : index + 2]
    return report(sections=(own,), number=PAIRS[index].pr, base=base, head=head)
