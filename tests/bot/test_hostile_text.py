"""The same hostile text goes through every field that a PR can fill, and out through every renderer."""

import csv
import io
import json
import re
from functools import cache
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from rich.console import Console

from drperf.bot.cli import main
from drperf.bot.model.check import read_record
from drperf.bot.model.ci_jobs import VERDICTS, JobFinding, LogFailure, OtherJobs
from drperf.bot.model.config import Config
from drperf.bot.model.report import ExplainRun, Notice, Ran, StackRow
from drperf.bot.plan.requested import RunOrder
from drperf.bot.report.check import CHECK_BYTES, render_check, render_group_check
from drperf.bot.report.markdown import COMMENT_BYTES, render_comment
from drperf.bot.report.standalone import html_report, markdown_report
from drperf.bot.report.templates import render
from drperf.bot.report.terminal import print_compare, print_explain, print_run
from drperf.perf.formats.export import export_csv
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Quarantine, Waiver
from drperf.perf.model.diagnosis import Decision, Diagnosis, Fix, Obstacle, Remedy
from drperf.perf.model.evidence import Fault, Program, ShapeTiming
from drperf.perf.model.results import Results
from tests.bot.report.reports import WHY, Page, finding, general_finding, report, section
from tests.perf.judge.lab import Lab, case

PLAIN = "pl[ain"  # a bracket in a name groups its sweeps
HOSTILE = [
    "=a|b `c` ```\n\n</details><img src=x> @team #123 [l](http://x.test)",
    "::error::x\n ::add-mask::a\r##[error]y [bold]z[/] :tada: \x1b]0;t\x07\x1b[2J\u202e\0",
    "\"'><script>x</script>\n[# h\n# h\n- i\n    j\n<!-- &amp; $x$ ~~k~~ \\",
]
each_text = pytest.mark.parametrize("text", HOSTILE, ids=["markdown", "terminal", "html"])


def diagnosis(text):
    at = {"file": text, "line": 1, "source": text}
    asked = {**at, "expression": text, "callers": [at], "asked_at": at}
    fix = Fix(kind="edit", summary=text, patch=text, config=text, gives_up=text, doubt=text)
    obstacle = {**asked, "message": text, "operator": text, "only_at": {text: 1}}
    return Diagnosis(
        **dict.fromkeys(("case", "name", "tree", "runner"), text),
        obstacles=[Obstacle(kind="guard", fix=fix, **obstacle), Obstacle(kind="error", no_fix=text, **obstacle)],
        remedy=Remedy(mode="unbacked", patches={"": text, text: text}, config=text, sizes_checked=[{text: 1}]),
        decisions=[Decision(name=text, **asked)],
        functions=[{"name": text, "file": text, "line": 1, "calls": (1, 2), "seconds": (1, 2)}],
        fault=Fault(cause="run", message=text, **at),
    )


def explain_run(text):
    return ExplainRun(options=text, runner=text[:80], state="done", diagnoses=[diagnosis(text)])


@cache
def measured(text, alone=False):
    """A failure, a slowdown, a lost mode, a waiver, a quarantine, a skip and a command's benchmark."""
    fault = Fault(cause="run", message=text, expression=text, file=text, line=1, source=text, log=text)
    sweep = [ShapeTiming(sizes={text: 1}, wall_ms=(1,)), ShapeTiming(sizes={text: 2}, failure=text)]

    def tree(new):
        def sample(run):
            kind = run.case.removeprefix(text)
            program = Program(code=f"{text}\n" * (1 + new), extern_calls={text: 1 + new}, operators_us={text: 9**new})
            if kind == "command":
                return {"status": "ok", "benchmarks_ms": {text: [10 + 5 * new]}}
            if new and kind in ("fails", "unplaced"):
                file = text if kind == "fails" else None
                return {"status": "error", "fault": fault.model_copy(update={"file": file})}
            if new and kind == "unproved":
                return {"shapes": "partial", "shapes_fault": fault}
            return {"ms": 10 + 5 * new, "program": program, "notes": [text], "sweep": sweep, "inputs": text}

        return sample

    cases = [case(text + kind) for kind in ("fails", "unplaced", "slow", "unproved", "waived", "noisy")]
    cases += [case(text + "skipped", skipped={"backed": text})]
    cases += [Case(name=text + "command", command="true", modes=["eager"], metrics=["latency"])]
    waiver = Waiver(by=text, reason=text, case=text + "waived", size=1)
    lab = Lab(
        *([tree(1)] if alone else [tree(0), tree(1)]),
        cases=cases,
        noise=0,
        pairs={1: {"waivers": [waiver]}},
        quarantine=[Quarantine(case=text + "noisy", reason=text)],
    ).measure()
    trees = tuple(t.model_copy(update={"title": text, "commit": t.tree * 20}) for t in lab.comparison.trees)
    rounds = tuple(taken.model_copy(update={"environment": {text: text, "device": text}}) for taken in lab.rounds)
    return Results.of(lab.comparison.model_copy(update={"trees": trees}), rounds, lab.judgement, (diagnosis(text),))


def jobs(text, count=1):
    failures = (LogFailure(line=text, signature=text),)
    about = {"name": text, "url": "https://ci.test/1", "cause": "issue", "failures": failures, "detail": text}
    return OtherJobs(findings=[JobFinding(verdict=verdict, **about) for verdict in VERDICTS] * count)


def pull_report(text):
    results = measured(text)
    ran = Ran(runner=text, environment=results.environment, rounds=1, seconds=1)
    parts = {"comparison": results.comparison, "pair": results.comparison.pairs[0], "ran": ran}
    own = section(*results.findings, cells=results.cells, gaps=results.gaps, **parts)
    return report(
        sections=(own, own.model_copy(update={"advisory": text})),
        general=(general_finding("no_result", text, "t1"),),
        notices=(Notice(kind="config_invalid", detail=text),),
        stack=(StackRow(number=11, title=text), StackRow(number=12, title=text)),
        other_jobs=jobs(text),
        explained=(explain_run(text),),
    )


def replies(text, count=1):
    named = ("word", "nearest", "option", "login", "error", "ref", "case")
    values = dict.fromkeys(named, text) | {"bot": "@drperf", "verb": "waive", "what": "runner", "lower": 1}
    values |= {"waived": [text] * count, "obstacles": [(1, text)] * count, "login": text[:39], "option": text[:20]}
    whys = ["unknown", "unexpected", "no_value", "no_access", "cannot_run", "no_ref", "nothing_to_waive"]
    whys += ["waive_lower", "waive_all_instead", "no_waiver", "cannot_merge"]
    request, benchmark = SimpleNamespace(login="maintainer"), SimpleNamespace(verb="explain", options=text)
    run = SimpleNamespace(
        order=RunOrder(request, benchmark, Config().runners[0], []), ended=text, explained=explain_run(text)
    )
    merge = SimpleNamespace(workflow="land.yml", ref=text[:255], login=text[:39], pulls=[1], commits=["a" * 40])
    gate = SimpleNamespace(pulls=[SimpleNamespace(pr=1, state="blocked", reason=text)] * count)
    return [
        *(render("replies/refusal.md", why=why, **values) for why in whys),
        render("replies/abandoned.md", run=run),
        render("replies/explained.md", run=run),
        render("replies/merge_failed.md", url=None, merge=merge, error=text, bot="@drperf"),
        render("replies/merge_started.md", lower=False, merge=merge),
        render_group_check(gate.pulls, gate.pulls[0], ()).summary,
    ]


@cache
def markdowns(text):
    pull = pull_report(text)
    check = render_check(pull)
    return [render_comment(pull), check.summary, check.text, markdown_report(measured(text)), *replies(text)]


def assert_inert(output):
    assert not re.search("[\x00-\x08\x0b-\x1f\u202e]", output)


@each_text
def test_markdown_gains_no_element_link_mention_or_reference(text):
    for odd, plain in zip(markdowns(text), markdowns(PLAIN), strict=True):
        assert_inert(odd)
        odd, plain = Page(odd), Page(plain)
        assert (odd.tags, odd.links) == (plain.tags, plain.links)
        assert not re.search("@team|#123|:tada:|://x", odd.prose)


class Skeleton(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.shapes = set()
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.shapes.add((tag, *(name for name, _ in attrs)))


@each_text
def test_a_page_gains_no_element_or_attribute(text):
    page = html_report(measured(text))
    assert_inert(page)
    assert Skeleton(page).shapes == Skeleton(html_report(measured(PLAIN))).shapes
    assert page.count("<script") == 1


def assert_no_workflow_command(output):
    assert_inert(output)
    assert not re.search(r"^\s*::|##\[", output, re.MULTILINE)


@each_text
def test_a_terminal_gets_no_escape_code_markup_or_workflow_command(text):
    console = Console(file=io.StringIO(), width=60)
    print_compare(console, measured(text), [text])
    print_run(console, measured(text, alone=True), gaps=True)
    print_explain(console, measured(text, alone=True), None)
    output = console.file.getvalue()
    assert_no_workflow_command(output)
    assert ("[bold]z[/]" in output) == ("[bold]" in text)


@each_text
def test_the_commands_that_read_files_print_only_text(text, tmp_path):
    saved, log, config = tmp_path / "saved.json", tmp_path / "log", tmp_path / "config.yml"
    measured(text).write(saved)
    log.write_text("\n" * 300 + "".join(f"##[error]{line}\n" for line in text.splitlines()))
    config.write_text(json.dumps({text.replace("\0", ""): 1}))
    for *words, statuses in (
        ("diff", saved, saved, (0, 1, 3)),
        ("triage", log, (0,)),
        ("triage", log, "--json", "-", (0,)),
        ("triage", log, "--config", config, (2,)),
    ):
        done = CliRunner().invoke(main, list(map(str, words)), color=True)
        assert done.exit_code in statuses and "Traceback" not in done.output
        assert_no_workflow_command(done.output)


@each_text
def test_a_csv_holds_no_formula_and_one_line_for_each_cell(text, tmp_path):
    export_csv(measured(text), tmp_path / "out.csv")
    content = (tmp_path / "out.csv").read_text()
    rows = list(csv.reader(io.StringIO(content)))
    assert_inert(content)
    assert len(rows) == content.count("\n") > 10
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row)


def test_2000_findings_and_the_longest_texts_fit_with_the_verdict_first():
    piece = "模型🔥|@a&"
    long = piece * 600
    many = [finding(("real", "flaky")[i % 2], case=f"{i}{piece * 30}", explanation=WHY) for i in range(2000)]
    pull = report(
        *many,
        notices=[Notice(kind=kind, detail=long) for kind in ("config_invalid", "environment_changed")],
        stack=[StackRow(number=number, title=long) for number in range(1, 65)],
        other_jobs=jobs(long[:300], 51),
    )
    comment, check = render_comment(pull), render_check(pull)

    assert comment.splitlines()[1] == f"## ❌ {check.title}"
    assert check.title.startswith("1,000 New Failures, 1,000 Unrelated Failures")
    assert len(comment.encode()) <= COMMENT_BYTES and "NEW FAILURES" in Page(comment).text
    assert max(len(check.summary.encode()), len(check.text.encode())) <= CHECK_BYTES
    assert read_record(check.text).outcome == "blocked"
    assert max(len(reply.encode()) for reply in replies(long, 2000)) <= COMMENT_BYTES
