import gzip
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from drperf.bot.cli.triage import command
from drperf.bot.model.triage_config import OwnRule
from drperf.bot.triage.junit_failures import read_report
from drperf.perf.errors import InputError

FAILS = '<failure message="no"/>'


def case(body="", name="t", classname="C", more=""):
    return f'<testcase classname="{classname}" name="{name}" {more}>{body}</testcase>\n'


def suite(*cases, name="s"):
    return f'<testsuite name="{name}">\n{"".join(cases)}</testsuite>'


def lines(text, *rules):
    summary = read_report([text.encode()], rules)
    return [failure.line for failure in (*summary.failures, *summary.flaky)]


@pytest.fixture
def triage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return CliRunner().invoke(command, [*files, *arguments], catch_exceptions=False).output

    return run


@pytest.mark.slow
def test_a_report_that_pytest_writes(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "import pytest\n"
        "@pytest.fixture\ndef down(): yield; raise OSError('down')\n"
        "def test_both(down): raise ValueError('\\x1b[31m<red>\\n\\nmore')\n"
        "def test_ok(): pass\n"
        "def test_skip(): pytest.skip()\n"
        "@pytest.mark.xfail\ndef test_known(): assert False\n"
    )
    (tmp_path / "test_b.py").write_text("import absent_module")
    arguments = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", "--junitxml=out.xml"]
    subprocess.run(
        arguments, cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, capture_output=True, check=False
    )
    assert lines((tmp_path / "out.xml").read_text()) == [
        "FAILED test_b - ModuleNotFoundError: No module named 'absent_module'",
        "FAILED test_a.test_both - ValueError: <red>",
        'FAILED test_a.test_both - failed on teardown with "OSError: down"',
    ]


def test_pytests_unmarked_reruns_never_excuse_the_failure_after_them():
    report = suite(case(), case(FAILS), case(name="u"), case(name="u"), case(name="v"), name="pytest")
    assert lines(report) == ["FAILED C.t - no", "FLAKY C.u - it was run again; the report does not say why"]


def test_pytorchs_reruns_and_counted_skips():
    def counted(red, green):
        return f"<skipped message='{json.dumps({'num_red': red, 'num_green': green})}'/>"

    rerun = '<rerun message="Error: off&#10;&#10;To execute this test, run"/>'
    bodies = {"a": rerun + FAILS, "b": rerun, "c": counted(3, 0), "d": counted(1, 2), "e": counted(0, 3)}
    assert lines(suite(*(case(body, name, more='file="nn/test_x.py"') for name, body in bodies.items()))) == [
        "FAILED nn/test_x.py::C::a - no",
        "FAILED nn/test_x.py::C::c - failed 3 of 3 runs",
        "FLAKY nn/test_x.py::C::b - Error: off",
        "FLAKY nn/test_x.py::C::d - failed 1 of 3 runs",
    ]


def test_surefires_reruns_and_flaky_marks():
    trace = "<stackTrace>a.OddError: odd\n\tat a.C.u(C.java:3)</stackTrace><system-out>noise</system-out>"
    always = case('<error message="x" type="a.BadException"/><rerunError message="y"/>')
    assert lines(suite(always, case(f'<flakyError type="a.OddError">{trace}</flakyError>', "u"))) == [
        "FAILED C.t - a.BadException: x",
        "FLAKY C.u - a.OddError: odd",
    ]


def test_gtests_failures_keep_their_signatures_when_the_source_moves():
    def report(line):
        marks = (f'<failure message="src/a.cc:{line}&#x0A;Value of: {value}" type=""/>' for value in "xy")
        return suite(case("".join(marks), "Even/0", "Small/P"), case(more='status="notrun"'))

    assert lines(report(3)) == ["FAILED Small/P.Even/0 - Value of: x", "FAILED Small/P.Even/0 - Value of: y"]
    assert read_report([report(3).encode()]) == read_report([report(40).encode()])


def test_a_later_pass_excuses_a_failure_only_in_its_own_suite():
    assert lines(suite(case(FAILS), case())) == ["FLAKY C.t - no"]
    assert lines(suite(case(FAILS), case("<skipped/>"))) == ["FAILED C.t - no"]
    assert lines(f"<testsuites>{suite(case(FAILS))}{suite(case())}</testsuites>") == ["FAILED C.t - no"]


def test_failures_outside_any_test_are_not_lost():
    assert lines(suite(suite('<error message="no fixture"/>', case(), name="inner"))) == ["FAILED inner - no fixture"]
    assert "lists no test that failed" in lines('<testsuite errors="2"/>')[0]


def test_the_configs_rules_apply():
    report = suite(case(FAILS, "noise"), case('<failure message="licence 7 down"/>'))
    rules = OwnRule(pattern="noise", kind="ignore"), OwnRule(pattern=r"(licence) \d", kind="infrastructure")
    (only,) = read_report([report.encode()], rules).failures
    assert (only.signature, only.infrastructure, only.line_number) == ("licence", True, 3)


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.integers(1, 200))
def test_where_the_chunks_end_does_not_matter(size):
    text = ("\n \n" + suite(case("<failure>\n naïve &lt;a&gt;\n b</failure>"), case("<rerun/>", "u"))).encode()
    summary = read_report(text[at : at + size] for at in range(0, len(text), size))
    assert summary == read_report([text]) and summary.failures[0].line == "FAILED C.t - naïve <a> b"


def test_a_report_reads_the_same_however_it_was_saved(triage):
    text = '<?xml version="1.0" encoding="UTF-8"?>\n' + suite(case("<failure>\x1b[1mnaïve\x07</failure>"))
    assert triage({"report": text}) == "1 FAILURE\nline 3, junit\n  FAILED C.t - naïve\n"
    for content in (
        text.encode("utf-16"),
        text.encode("utf-8-sig"),
        gzip.compress(text.replace("\n", "\r\n").encode()),
    ):
        assert triage({"report": content}) == triage({"report": text})


def test_several_files_are_named_and_their_text_stays_text(triage):
    files = {"a.xml": suite(case('<failure message="##[error]x &#155;31m"/>')), "b.xml": suite(case("<rerun/>"))}
    output = triage(files)
    assert "a.xml, line 2, junit" in output and "FLAKY (1)" in output and "##[" not in output and "\x9b" not in output
    document = json.loads(triage(files, "--json", "-"))
    assert [[each["file"] for each in document[key]] for key in ("failures", "flaky")] == [["a.xml"], ["b.xml"]]
    assert triage({"a.xml": suite(case())}) == "No test failed.\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE t [<!ENTITY a "b">]>' + suite(case(name="&a;")), "line 1: its DOCTYPE declares entities"),
        (('<!DOCTYPE t [<!ENTITY a SYSTEM "r.xml">]>' + suite()).encode("utf-16"), "declares entities"),
        ("\n\n" + suite(case())[:-5], "line 5: .* ends too early"),
        ("", "ends too early"),
        (suite() * 2, "a file of its own"),
        ("Results\n" + suite(), "not valid XML at line 1"),
        ("<project/>", "not JUnit's"),
        ("<testsuite>" * 101, "100 levels"),
    ],
    ids=range(8),
)
def test_a_bad_report_is_refused_with_its_cause(triage, content, cause):
    with pytest.raises(InputError, match=f"r.xml: .*{cause}"):
        triage({"r.xml": content})


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MAX_REPORT_BYTES", "larger than"), ("MAX_TAG_BYTES", "a tag of"), ("MAX_ELEMENTS", "elements")],
)
def test_a_report_past_a_limit_is_refused(monkeypatch, limit, cause):
    monkeypatch.setattr(f"drperf.bot.triage.junit.{limit}", 50)
    with pytest.raises(InputError, match=cause):
        read_report([b"<testsuite>" + b"<a/>" * 60, b'<a b="' + b"x" * 60, b'"/></testsuite>'])


def test_long_output_is_no_long_tag(monkeypatch):
    monkeypatch.setattr("drperf.bot.triage.junit.MAX_TAG_BYTES", 50)
    chunks = [b"<testsuite><testcase><failure><![CDATA[", *[b"x" * 100] * 9, b"]]></failure></testcase></testsuite>"]
    assert len(read_report(chunks).failures) == 1


def test_repeats_of_one_failure_are_limited_too(monkeypatch):
    monkeypatch.setattr("drperf.bot.triage.junit_failures.MAX_MARKS", 2)
    assert [read_report([suite(case(FAILS * count)).encode()]).complete for count in (2, 3)] == [True, False]


def test_failures_past_the_limit_make_it_incomplete():
    summary = read_report([suite(*(case(FAILS, f"t{n}") for n in range(1001))).encode()])
    assert (len(summary.failures), summary.complete) == (1000, False)
