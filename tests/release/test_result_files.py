"""Result files that releases wrote are still read whole, and judged alike."""

import csv
import gzip
import json
import re

import pytest
from click.testing import CliRunner

from drperf.bot.cli import main
from drperf.bot.report.standalone import html_report, markdown_report
from drperf.perf.formats.read import read_results
from drperf.perf.judge import judge
from tests.release.manual import ROOT
from tests.release.releases import RELEASES

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def unpacked(release, name, folder):
    (folder / name).write_bytes(gzip.decompress((release / f"{name}.gz").read_bytes()))
    return folder / name


def verdicts(findings):
    return {(f.cell, f.metric, f.scope, f.head_tree): (f.verdict, f.blocks, f.from_tree) for f in findings}


def figures(judged):
    found = {
        **{(cell.cell, cell.tree): cell.latency_ms for cell in judged.cells},
        **{(gap.case, gap.tree): gap.change for gap in judged.gaps},
        **{(f.cell, f.metric, f.scope, f.head_tree): f.change for f in judged.findings},
    }
    return {key: value for key, value in found.items() if value is not None}


def test_every_file_is_read_whole_and_shown(release, tmp_path):
    paths = [unpacked(release, packed.stem, tmp_path) for packed in release.glob("*.json.gz")]
    assert paths
    for path in paths:
        saved = read_results(path)
        assert json.loads(saved.model_dump_json(exclude_unset=True)) == json.loads(path.read_text())
        assert all(saved.cells[0].case in report for report in (html_report(saved), markdown_report(saved)))


@pytest.mark.parametrize(("name", "outcome"), [("run.json", "pass"), ("compare.json", "blocked")])
def test_it_is_judged_as_it_was(release, name, outcome, tmp_path):
    saved = read_results(unpacked(release, name, tmp_path))
    again = judge(saved.comparison, saved.rounds)
    assert again.outcome == saved.outcome == outcome
    assert verdicts(again.findings) == verdicts(saved.findings)
    assert figures(again) == pytest.approx(figures(saved), rel=0.01, abs=0.01)
    assert saved.cells and saved.gaps


def test_the_reports_show_the_slowdown_and_the_branch(release, tmp_path):
    saved = read_results(unpacked(release, "compare.json", tmp_path))
    _, slower, branching = (tree.tree for tree in saved.trees)
    real = {(f.head_tree, f.mode, f.metric) for f in saved.findings if f.verdict == "real" and f.scope == "own"}
    assert {(slower, "backed", "latency"), (branching, "unbacked", "shapes")} <= real
    for report in (html_report(saved), markdown_report(saved)):
        assert "slower" in report and "drperf_example.py:" in report


def test_diff_and_export_take_it(release, tmp_path):
    run = str(unpacked(release, "run.json", tmp_path))
    CliRunner().invoke(main, ["diff", run, run, "--json", str(tmp_path / "diff.json")])
    findings = json.loads((tmp_path / "diff.json").read_text())["findings"]
    assert {(f["mode"], f["change"]) for f in findings if f["metric"] == "latency"} == {("backed", 0), ("unbacked", 0)}

    assert CliRunner().invoke(main, ["export", run, "--csv", str(tmp_path / "run.csv")]).exit_code == 0
    rows = [row for path in tmp_path.glob("*.csv") for row in csv.DictReader(path.read_text().splitlines())]
    assert len(rows) == 2 and all(float(row["abs_latency"]) > 0 for row in rows)


def test_no_fixture_names_a_path_of_the_machine_that_wrote_it(release):
    for path in release.iterdir():
        text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
        assert not re.findall(rf"(?<![\w/])/(?:tmp|home|root|Users|var)/\S{{0,60}}|{re.escape(str(ROOT))}/", text), path
