import dataclasses
import io
import re

import pytest
from click.testing import CliRunner
from rich.console import Console

from drperf.bot.cli import main
from drperf.bot.demo.page import print_published, render_page
from drperf.bot.demo.published import PublishedPull, expectations
from drperf.bot.report.check import render_check
from drperf.bot.report.markdown import render_comment
from drperf.bot.report.screen import Screen
from drperf.perf.model.diagnosis import Decision, Diagnosis, Fix, Obstacle, Remedy
from drperf.perf.model.findings import Explanation
from tests.bot.report.reports import BRANCH, WHY, finding, report, unchanged

CHUNKS = BRANCH.model_copy(update={"expression": "u0 > 1024", "file": "transformer.py"})
ABOUT = {"case": "key", "name": "encoder", "tree": "t", "runner": "cpu"}
DEFAULT = Decision(name="", expression="batch < 32", file="transformer.py", line=3, source="if guard_or_false(small):")
FIXED = Diagnosis(
    **ABOUT,
    obstacles=[
        Obstacle(
            kind="data_dependent",
            expression="batch > 1024",
            file="transformer.py",
            line=41,
            fix=Fix(kind="edit", summary="wrap it", verified=True),
        )
    ],
    remedy=Remedy(mode="unbacked", patches={"": "+    if statically_known_true(tokens.shape[0] > 1024):\n"}),
)
SLOWER = finding(explanation=WHY.model_copy(update={"diagnosis": Diagnosis(**ABOUT, decisions=[DEFAULT])}))
INHERITED = finding("inherited", from_pr=2)
BRANCHES = finding(
    metric="shapes",
    old="verified",
    new="partial",
    reason="a data-dependent error",
    fault=CHUNKS,
    explanation=Explanation(diagnosis=FIXED),
)


def published(number, *findings):
    pull = report(*findings, number=number)
    check = render_check(pull)
    conclusion = {"pass": "success", "pending": None}.get(pull.outcome, "failure")
    return PublishedPull(number, f"<b>PR</b> {number}", (render_comment(pull),), conclusion, check.title, check.text)


def stack(first=(), second=(SLOWER,), third=(BRANCHES, INHERITED)):
    return [published(number, unchanged(), *found) for number, found in enumerate((first, second, third), 1)]


def unmet(pulls):
    return [claim for claim, holds in expectations(pulls).items() if not holds]


def test_the_right_verdicts_meet_every_expectation():
    assert unmet(stack()) == []


@pytest.mark.parametrize(
    ("wrong", "claim"),
    [
        ({"first": (SLOWER,)}, "#1 is cleared"),
        ({"first": (finding("pending"),)}, "#1 is cleared"),
        ({"second": ()}, "#2 is blocked"),
        ({"second": (finding("no_result"),)}, "#2 is blamed only"),
        ({"second": (SLOWER, finding(mode="backed"))}, "#2 is blamed only"),
        ({"second": (SLOWER, finding(metric="memory", reason="more"))}, "#2 is blamed only"),
        ({"third": (BRANCHES, SLOWER, INHERITED)}, "#3 is blamed only"),
        ({"third": (BRANCHES.model_copy(update={"fault": None, "explanation": None}), INHERITED)}, "#3 is blamed only"),
        ({"third": (BRANCHES.model_copy(update={"explanation": None}), INHERITED)}, "#3 is given"),
        ({"second": (finding(explanation=WHY),)}, "#2's slowdown is traced"),
        ({"third": (BRANCHES,)}, "#3 shows the slowdown"),
    ],
)
def test_a_wrong_verdict_fails_the_demo(wrong, claim):
    assert any(text.startswith(claim) for text in unmet(stack(**wrong)))


def test_a_missing_or_doubled_comment_fails_the_demo():
    first, *rest = stack()
    for comments in ((), first.comments * 2):
        assert unmet([dataclasses.replace(first, comments=comments), *rest]) == ["Each PR has one comment"]


def test_the_page_shows_each_comment_and_check_and_loads_nothing():
    pulls = stack()
    page = render_page(pulls, expectations(pulls))
    assert re.findall("<h2>(.*?) · ", page) == [
        "✅ No Failures",
        "❌ 1 New Failure",
        "❌ 1 New Failure, 1 Failure from Lower in the Stack",
    ]
    assert page.count("failure — ") == 2
    assert '<a href="#pr-2">#2</a>' in page
    assert '<span class="added">+slow()' in page
    assert "<b>PR</b>" not in page
    assert not re.search(r'(src|href)="[^#]|url\(|@import|<script', page)


def test_the_terminal_shows_what_is_open_and_only_the_heading_of_what_is_folded():
    console = Console(file=io.StringIO(), width=60, color_system=None)
    print_published(Screen(console), stack()[1])
    text = console.file.getvalue()
    assert "Check: failure · 1 New Failure" in text
    assert f"drperf compare {'b' * 12} {'c' * 12} --only encoder --modes unbacked\n" in text
    assert all(shown in text for shown in ("kernels: 12 → 14", "▸ UNCHANGED", "▸ Diff"))
    assert not re.search(r"slow\(\)|<details|<summary|torch", text)


def test_it_says_what_the_machine_lacks_before_it_starts(tmp_path):
    done = CliRunner(env={"PATH": str(tmp_path), "CXX": None}).invoke(main, ["demo", "--out", str(tmp_path / "out")])
    assert done.exit_code == 2
    assert "git is not on the PATH" in done.stderr
    assert "needs a C++ compiler" in done.stderr
    assert not (tmp_path / "out").exists()
