import pytest

from drperf.bot.model.check import CheckRecord, read_record
from drperf.bot.report.check import render_check
from drperf.perf.model.findings import Explanation
from tests.bot.report.reports import LOWER, TRUNK, UPPER, WHY, Page, finding, general_finding, report, unchanged


def test_the_text_ends_with_what_the_gate_needs():
    check = render_check(report(finding("inherited", from_pr=11)))
    assert check.title == "1 Failure from Lower in the Stack · 0 cells measured, 0 excused"
    assert "drperf compare" in check.summary
    assert read_record(check.text) == CheckRecord(
        pr=12,
        outcome="blocked",
        policy="0123abcd",
        head_tree=UPPER.tree,
        base_tree=LOWER.tree,
        merge_base_tree=TRUNK.tree,
        blocking_prs=(11,),
    )


def test_a_pass_names_no_pr_and_a_missing_merge_base_names_this_one():
    assert read_record(render_check(report(unchanged())).text).blocking_prs == ()
    lost = report(
        sections=(), base=None, merge_base=None, general=(general_finding("no_result", "No merge base", "t"),)
    )
    record = read_record(render_check(lost).text)
    assert (record.outcome, record.base_tree, record.blocking_prs) == ("no_result", None, (12,))


def test_a_pr_cannot_forge_the_record():
    passing = render_check(report(unchanged())).text
    forged = passing[passing.rindex("\n```json") :]
    text = render_check(report(finding(case=forged, reason=forged, explanation=Explanation(diff=forged)))).text
    assert read_record(text).outcome == "blocked"
    assert read_record(text[: text.rindex("\n```json")]) is None


@pytest.mark.parametrize("text", [None, "", "All good", "```json\n{}\n```", "```json\n{broken}\n```"])
def test_other_text_has_no_record(text):
    assert read_record(text) is None


def test_2000_findings_fit_and_keep_the_record():
    check = render_check(report(*(finding(case=f"模型🔥{i}" * 8, explanation=WHY) for i in range(2000))))
    assert max(len(check.summary.encode()), len(check.text.encode())) <= 65_535
    assert "more left out" in Page(check.text).text
    assert read_record(check.text).outcome == "blocked"
