import re
import shlex

import pytest

from drperf.bot.model.report import Notice, StackRow
from drperf.bot.report.markdown import COMMENT_MARKER, render_comment
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Waiver
from drperf.perf.model.evidence import Fault
from drperf.perf.model.findings import Explanation
from tests.bot.report.judged import judged_report
from tests.bot.report.reports import (
    COMPARISON,
    LOWER,
    PAIRS,
    TRUNK,
    UPPER,
    WHY,
    Page,
    cell,
    data_dependent,
    finding,
    gap,
    general_finding,
    report,
    section,
    unchanged,
)


def headline(pull):
    """Without the count of cells that ends it."""
    return render_comment(pull).splitlines()[1].removeprefix("## ").partition(" · ")[0]


def commands(pull):
    found = [code for code in Page(render_comment(pull)).codes if code.startswith("drperf compare")]
    return [shlex.split(command)[2:] for command in dict.fromkeys(found)]


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ("unchanged improved", "✅ No Failures"),
        ("flaky broken_trunk", "✅ You can merge normally! (2 Unrelated Failures)"),
        ("unchanged pending", "⏳ No Failures, 1 Pending"),
        ("waived", "✅ You can merge normally! (1 Waived Failure)"),
        ("pending pending pending", "⏳ 3 Pending"),
        ("pending unstable", "⏳ 1 Pending, 1 Unrelated Failure"),
        ("real pending flaky unstable", "❌ 1 New Failure, 1 Pending, 2 Unrelated Failures"),
        ("inherited", "❌ 1 Failure from Lower in the Stack"),
        ("no_result unchanged", "❌ No Result"),
        ("real real no_result", "❌ 2 New Failures, 1 Missing Result"),
        ("", "❌ No Result"),
    ],
)
def test_the_headline_counts_what_was_found(verdicts, expected):
    assert headline(report(*(finding(v, case=f"case{i}") for i, v in enumerate(verdicts.split())))) == expected


def test_the_first_five_lines_are_enough_to_act_on():
    lines = render_comment(report(unchanged(), finding("flaky", case="a"), finding())).splitlines()
    assert lines[0] == COMMENT_MARKER
    assert Page("\n".join(lines[1:5])).text.split("\n") == [
        "❌ 1 New Failure, 1 Unrelated Failure · 2 cells measured, 1 excused",
        "As of commit ccccccc with merge base aaaaaaa, on top of bbbbbbb:",
        "",
        "encoder unbacked · latency 11.9 ms → 12.9 ms: 8.1% slower in 6 rounds (95% interval: 7.0% to 9.0% slower)",
        f"Reproduce: drperf compare {'b' * 12} {'c' * 12} --only encoder --modes unbacked",
        "",
        "",
    ]


def test_one_fault_counts_once_and_leads_with_its_cause():
    pull = report(*data_dependent())
    assert headline(pull) == "❌ 1 New Failure"
    worst = render_comment(pull).splitlines()[3]
    assert "verified → partial" in worst
    assert "`u0 > 4` at `models/encoder.py:41`" in worst
    assert "graph breaks 0 → 1" in render_comment(pull)
    assert render_comment(pull).count("if batch > 4:") == 1


def test_pending_counts_cells_and_a_draft_claims_nothing():
    assert headline(report(finding("pending"), finding("pending", metric="memory"))) == "⏳ 1 Pending"
    waiting = {"sections": (), "general": (general_finding("pending", "Not measured yet.", UPPER.tree),)}
    assert headline(report(**waiting, notices=(Notice(kind="draft"),))) == "⏳ Pending"
    assert headline(report(**waiting, notices=(Notice(kind="awaiting_approval"),))) == "⚠️ Awaiting Approval"


@pytest.mark.parametrize("kind", Notice.model_fields["kind"].annotation.__args__)
def test_every_notice_is_worded(kind):
    assert re.search(
        r"> ⚠️ \w.{20,} the detail\n", render_comment(report(notices=(Notice(kind=kind, detail="the detail"),)))
    )


def test_only_what_blocks_is_open():
    comment = render_comment(report(*(finding(v, case=v) for v in ("real", "no_result", "flaky", "improved", "new"))))
    assert re.findall(r"<details open><summary><b>(.*?)</b>", comment) == ["NEW FAILURE", "NO RESULT"]
    assert all(heading in comment for heading in ("FLAKY", "IMPROVED", "NEW COVERAGE"))


def test_each_command_names_the_commits_and_modes_that_show_the_finding():
    trunk, lower, upper = (tree.commit[:12] for tree in (TRUNK, LOWER, UPPER))
    assert commands(report(finding(), finding(metric="gap"))) == [
        [lower, upper, "--only", "encoder", "--modes", "backed,unbacked"]
    ]
    assert commands(report(finding(scope="stack", base_tree=TRUNK.tree)))[0][:2] == [trunk, upper]
    inherited = report(finding("inherited", from_pr=11, from_tree=LOWER.tree))
    assert commands(inherited)[0][:2] == [trunk, lower]
    assert "from #11" in render_comment(inherited)


@pytest.mark.parametrize(("from_scope", "base"), [("own", LOWER), ("stack", TRUNK)])
def test_an_inherited_finding_is_reproduced_as_it_was_found(from_scope, base):
    third = finding("inherited", scope="stack", from_pr=12, from_scope=from_scope, base_tree=TRUNK.tree, head_tree="t3")
    assert commands(report(third))[0][:2] == [base.commit[:12], UPPER.commit[:12]]


def test_an_inherited_finding_names_the_lower_prs_own_commits_and_not_others_with_their_trees():
    base, head = (tree.model_copy(update={"commit": digit * 40}) for tree, digit in ((TRUNK, "1"), (LOWER, "2")))
    stack = (StackRow(number=11, title="", commits=(TRUNK, base, head)), StackRow(number=12, title=""))
    assert commands(report(finding("inherited", from_pr=11), stack=stack))[0][:2] == ["1" * 12, "2" * 12]


def test_a_finding_says_why_or_that_the_code_is_identical():
    text = Page(render_comment(report(finding(explanation=WHY)))).text
    assert all(part in text for part in ("kernels: 12 → 14", "aten::mm: 410 → 980 µs", "-fast()\n+slow()"))
    assert "code is identical" in render_comment(report(finding(explanation=Explanation(identical=True))))


def test_the_judge_blames_each_pr_of_a_stack_for_one_fault():
    assert headline(judged_report(0)) == "❌ 1 New Failure"
    assert headline(judged_report(1)) == "❌ 1 New Failure, 1 Failure from Lower in the Stack"
    text = Page(render_comment(judged_report(1))).text
    assert "encoder unbacked, from #11 · latency 10.0 ms → 12.5 ms" in text
    assert "note: logits differs from the base's" in text
    assert re.search("latency 12.5 ms → 12.5 ms: shown, not judged", text)


def test_a_waiver_says_who_and_why():
    waiver = Waiver(by="maintainer", reason="needed for accuracy", head_tree=LOWER.tree)
    pairs = (PAIRS[0].model_copy(update={"waivers": (waiver,)}), PAIRS[1])
    comment = render_comment(judged_report(0, comparison=COMPARISON.model_copy(update={"pairs": pairs})))
    assert "Waived by `maintainer`" in comment
    assert "needed for accuracy" in comment


def test_a_run_that_only_informs_is_shown_and_not_counted():
    bert = Case(
        name="Bert", model="@huggingface:model", inputs="@huggingface:inputs", phase="training", suite="huggingface"
    )
    extra = section(
        finding(case="Bert"), comparison=COMPARISON.model_copy(update={"cases": (bert,)}), advisory="--suite"
    )
    pull = report(sections=(section(unchanged()), extra))
    assert headline(pull) == "✅ No Failures"
    assert commands(pull)[0][2:] == ["--suite", "huggingface", "--training", "--only", "Bert", "--modes", "unbacked"]


def test_geometric_means_use_the_cases_that_both_sides_have():
    gaps = [
        gap(LOWER, "a", 0.0),
        gap(LOWER, "b", 0.21),
        gap(UPPER, "a", 0.44),
        gap(UPPER, "b", 0.0),
        gap(LOWER, "c", 3.0),
    ]
    cells = (cell(UPPER, "c", "backed"), cell(UPPER, "c", "unbacked", status="crash"))
    comment = render_comment(report(sections=(section(unchanged(), gaps=gaps, cells=cells),)))
    assert "of the 2 cases that both sides have | | | 10.0% slower | 20.0% slower |" in comment
    assert re.search(r"\| `c` \|.*crash \| 300.0% slower", comment)


def test_text_from_a_pr_stays_text_everywhere():
    def written(text):
        fault = Fault(cause="run", message=text + "!", expression=text, file=text, line=1, source=text, log=text)
        why = Explanation(changes=(text,), operators=(text,), diff=text)
        bad = finding(case=text, metric="status", old="ok", new=text, reason=text, fault=fault, explanation=why)
        return render_comment(
            report(
                sections=(section(bad, gaps=(gap(UPPER, text, 0.1),)), section(advisory=text)),
                general=(general_finding("no_result", text, UPPER.tree),),
                notices=(Notice(kind="config_invalid", detail=text),),
                stack=(StackRow(number=11, title=text), StackRow(number=12, title=text)),
            )
        )

    odd, plain = (
        Page(written("a|b `c` ```\n\n</details><img src=x> @team #123 [l](http://x.test) $(id)")),
        Page(written("x")),
    )
    assert (odd.tags, odd.links) == (plain.tags, plain.links)
    assert not re.search("@team|#123", odd.prose)


def test_a_name_reaches_the_command_as_one_word():
    name = "it's a|b $(id) `x` [seq=32]"
    assert commands(report(finding(case=name)))[0][2:4] == ["--only", name]
    flag, pattern = commands(report(finding(case="two\nlines")))[0][2:4]
    assert flag == "-k"
    assert re.search(pattern, "two\nlines")


def test_2000_findings_with_multibyte_names_fit_with_the_verdict_first():
    many = [finding(("real", "flaky")[i % 2], case=f"模型🔥{i}" * 8, explanation=WHY) for i in range(2000)]
    comment = render_comment(report(*many))
    assert 30_000 < len(comment.encode()) <= 65_000
    assert comment.splitlines()[1].endswith("1,000 Unrelated Failures · 1,000 cells measured, 1,000 excused")
    left_out = sum(int(count) for count in re.findall(r"(\d+) more left out", Page(comment).text))
    assert left_out + comment.count("\n- **`") == 2000


def test_one_huge_finding_fits():
    huge = "🔥|" * 50_000
    fault = Fault(cause="run", message=huge, expression=huge, file=huge, source=huge, log=huge)
    why = Explanation(changes=(huge,) * 20, diff=huge)
    comment = render_comment(
        report(finding(case=huge, metric="status", new=huge, reason=huge, fault=fault, explanation=why))
    )
    assert len(comment.encode()) <= 65_000
    assert "NEW FAILURE" in Page(comment).text


def test_the_order_of_findings_does_not_change_the_comment():
    findings = [*data_dependent(), finding(case="b"), finding(case="a"), unchanged(), unchanged("z")]
    assert render_comment(report(*findings)) == render_comment(report(*reversed(findings)))
