import signal

import pytest

from tests.bot.cli.project import Project, config, model
from tests.perf.environments.project import wheel

pytestmark = pytest.mark.slow

# A command that reports the time which the tree's package names, so nothing here depends on a real timing.
REPORT = """
import json, os, engine
metric = {"name": "latency_ms", "benchmark_values": [engine.MS]}
row = {"benchmark": {"name": "b"}, "model": {"name": "m"}, "metric": metric}
json.dump([row], open(os.environ["DRPERF_OUTPUT"], "w"))
"""
ENGINE = "NAME = {name!r}\n\n\nMS = {ms}\n"


def head(project):
    return project.git("rev-parse", "HEAD").strip()


def culprits(project):
    found = project.results["culprits"]
    return {(each["commit"], each["metric"], *((h["file"], h["line"]) for h in each["hunks"])) for each in found}


def test_a_branch_on_a_size_is_traced_to_its_hunk_after_an_interruption(tmp_path):
    project = Project(tmp_path)
    project.commit("Add a model", {**config("encoder"), "encoder.py": model("pass", "", "pass")})
    good = head(project)
    project.commit("Write docs", {"README.md": "Words"})
    project.commit("Add a <b>branch</b>", {"encoder.py": model("# a comment", "", "if len(x) > 2: x = x + 1")})
    guilty = head(project)
    project.commit("Write more docs", {"README.md": "More words"})
    project.write({"untracked.txt": "notes"})
    before = project.files()

    with project.start("bisect", good, "--no-explain") as process:
        next(line for line in process.stderr if "trying" in line)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate()
    assert (process.returncode, "it was interrupted" in " ".join(out.split())) == (3, True)
    done = project.drperf(
        "bisect", f"{good}..", "--no-explain", "--html", tmp_path / "a.html", "--markdown", tmp_path / "a.md"
    )

    assert (done.returncode, "Resuming" in done.stderr) == (1, True), done.stdout
    assert culprits(project) == {(guilty, metric, ("encoder.py", 7)) for metric in ("shapes", "graph_breaks")}
    assert project.results["culprits"][0].keys() >= {"commit", "case", "metric", "change", "interval", "hunks"}
    assert project.files() == before
    for report in (done.stdout, (tmp_path / "a.html").read_text(), (tmp_path / "a.md").read_text()):
        assert f"1 culprit: {guilty[:7]}" in report and "1 of 2 hunks is enough" in report
    assert "<b>branch" not in (tmp_path / "a.html").read_text()

    assert project.drperf("bisect", guilty).returncode == 0


@pytest.mark.parametrize("strategy", ["checkout", "build", "wheel"])
def test_each_strategy_bisects_commits_and_hunks(tmp_path, strategy):
    environment = {
        "checkout": "{}",
        "build": "{strategy: build, build: 'cp engine.in engine.py'}",
        "wheel": f"{{strategy: wheel, wheel: '{tmp_path}/{{commit}}/*.whl'}}",
    }[strategy]
    source = {"checkout": "engine.py", "build": "engine.in", "wheel": "engine/__init__.py"}[strategy]
    policy = f"environment: {environment}\ncases: [{{name: suite, command: python -P report.py}}]"
    project, commits = Project(tmp_path), []
    for name, ms in (("a", 10), ("b", 10), ("c", 30), ("d", 30)):
        engine = {source: ENGINE.format(name=name, ms=ms)}
        project.commit(name, {".github/drperf.yml": policy, "report.py": REPORT, **engine})
        commits.append(head(project))
        wheel(tmp_path / commits[-1], "engine", "1", engine)

    done = project.drperf("bisect", commits[0], "--device=cpu")

    assert done.returncode == 1, done.stdout
    assert culprits(project) == {(commits[2], "latency", (source, 4))}
    assert project.results["culprits"][0]["change"] == pytest.approx(2)


def test_compare_finds_the_guilty_hunk_of_uncommitted_changes(tmp_path):
    project = Project(tmp_path)
    files = {".github/drperf.yml": "cases: [{name: suite, command: python report.py}]", "report.py": REPORT}
    project.commit("Add a suite", {**files, "engine.py": ENGINE.format(name="a", ms=10)})
    project.write({"engine.py": ENGINE.format(name="b", ms=30)})
    before = project.files()

    done = project.drperf("compare", "--hunks", "--device=cpu")

    assert (done.returncode, culprits(project)) == (1, {(None, "latency", ("engine.py", 4))})
    assert "engine.py:4" in done.stdout
    assert project.files() == before


def test_ends_in_the_wrong_order_are_refused(tmp_path):
    project = Project(tmp_path)
    project.commit("First", config("encoder"))
    project.commit("Second", {})

    done = project.drperf("bisect", "HEAD", "HEAD~1")

    assert (done.returncode, "Swap them" in done.stderr) == (2, True)
