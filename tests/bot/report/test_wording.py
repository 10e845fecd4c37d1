from drperf.bot.model.report import Notice
from drperf.bot.report.markdown import render_comment
from tests.bot.report.reports import Page, finding, report


def text_of(*findings, **fields):
    return Page(render_comment(report(*findings, **fields))).text


def test_graph_breaks_are_counted_once():
    text = text_of(
        finding(
            metric="graph_breaks",
            old=4,
            new=40,
            reason="graph breaks went from 4 to 40",
            rounds=2,
            codes=["breaks_changed"],
        )
    )
    assert "graph breaks 4 → 40: 36 more than before (2 rounds)" in text
    assert "went from" not in text


def test_call_overhead_and_counted_instructions_keep_their_units():
    sized = {"change": 0.25, "interval": (0.2, 0.3), "reason": "it reproduced"}
    text = text_of(
        finding(metric="call_overhead", old=40.0, new=50.0, unit="µs", **sized),
        finding(case="decoder", metric="compile_time", old=12.0, new=15.0, unit="G instructions", **sized),
    )
    assert "call overhead 40.0 µs → 50.0 µs: it reproduced (25.0% slower" in text
    assert "compile time 12.0 G instructions → 15.0 G instructions" in text


def test_a_changed_environment_is_named_as_text():
    notice = Notice(kind="environment_changed", detail="<b>triton</b> 3.1 → 3.2")
    assert "This PR changes the environment: <b>triton</b> 3.1 → 3.2" in text_of(notices=(notice,))
