import pytest

from drperf.bot.model.report import PullReport, Ran, Section
from drperf.bot.projections.verdicts import revise
from drperf.perf.model.comparison import Quarantine
from tests.perf.judge.lab import healthy, one_cell

MARKED = [Quarantine(case="encoder", reason="issue 3 marks it unstable")]


def report(ms, policy="first", **comparison):
    lab = one_cell(healthy, {"ms": ms}, noise=0.001, **comparison).measure()
    base, head = lab.comparison.trees
    ran = Ran(runner="lab", environment={}, rounds=len(lab.rounds), seconds=1)
    section = Section(comparison=lab.comparison, pair=lab.comparison.pairs[0], findings=lab.judgement.findings, ran=ran)
    named = {"repository": "a/b", "repository_url": "", "number": 1, "policy": policy}
    return PullReport(head=head, base=base, merge_base=base, sections=(section,), **named)


@pytest.mark.parametrize(
    ("later", "fate"),
    [
        ({"ms": 10}, "rerun"),
        ({"ms": 10, "policy": "second"}, "policy"),
        ({"ms": 10.5, "quarantine": MARKED}, "quarantined"),
    ],
)
def test_a_block_that_goes_with_no_push_says_what_lifted_it(later, fate):
    _, block = revise(None, report(10.5), 1)
    assert block.outcome == "blocked" and revise(block, report(10.5), 2) == (None, None)
    lifted, added = revise(block, report(**later), 3)
    assert (lifted.fate, lifted.at, added) == (fate, 1, None)
