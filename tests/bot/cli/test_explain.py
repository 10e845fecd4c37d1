"""`drperf explain` and `--out`, with real compiles."""

import json
import subprocess
import sys

import pytest

from tests.bot.cli.project import Project, config, model

pytestmark = pytest.mark.slow

BRANCHES = model("if x.shape[0] != 1:", "    x = x.contiguous()", "print('rows')")


def script(project, file):
    return subprocess.run([sys.executable, file], cwd=project.path, capture_output=True, text=True, check=False)


def test_the_patch_fixes_what_the_script_reproduces_and_nothing_is_edited(tmp_path, monkeypatch):
    project, out = Project(tmp_path), tmp_path / "out"
    project.commit("A model", config("net") | {"net.py": BRANCHES})
    before = project.files()
    monkeypatch.setenv("TORCH_LOGS", "graph_breaks")
    done = project.drperf("explain", "--out", str(out))

    assert done.returncode == 1 and project.files() == before
    obstacles = [each for each in project.results["obstacles"] if each["kind"] != "backed"]
    assert [(o["case"], o["kind"], o["expression"], o["file"], o["line"], o["fix"]["verified"]) for o in obstacles] == [
        ("net", "data_dependent", "batch != 1", "net.py", 5, True),
        ("net", "graph_break", None, "net.py", 7, True),
    ]
    assert "net.py:5: if x.shape[0] != 1:" in done.stdout and "Latency:" in done.stdout

    cell = out / "net/unbacked/head"
    assert json.loads((cell / "profile.json").read_text())["traceEvents"]
    assert "dynamo_start" in (cell / "torch_trace.log").read_text()
    assert "__graph_breaks" in (cell / "output.log").read_text()
    assert "drperf" not in (cell / "repro.py").read_text()
    assert "data-dependent" in script(project, cell / "repro.py").stderr
    project.git("apply", str(out / "fix.patch"))
    assert "{'batch': 1} matches eager" in script(project, cell / "repro.py").stdout


def test_compare_lists_only_the_obstacles_that_the_change_adds(tmp_path):
    project, out = Project(tmp_path), tmp_path / "out"
    project.commit("A model", config("net", "other") | {"net.py": model("print('rows')"), "other.py": model()})
    project.write({"net.py": BRANCHES})
    done = project.drperf("compare", "main", "--out", str(out), "--failing-only")

    assert done.returncode == 1
    listed = [(each["kind"], each["line"]) for each in project.results["obstacles"] if each["kind"] != "backed"]
    assert listed == [("data_dependent", 5)]
    assert "guard_or_true(x.shape[0] != 1)" in done.stdout
    assert {str(each.parent.relative_to(out)) for each in out.rglob("repro.py")} == {
        "net/unbacked/base",
        "net/unbacked/head",
    }


def test_a_folder_that_cannot_be_made_is_refused_before_anything_runs(tmp_path):
    project = Project(tmp_path)
    project.commit("A model", config("net") | {"net.py": model()})
    done = project.drperf("explain", "--out", "net.py/out")
    assert done.returncode == 2 and "--out: net.py/out cannot be made" in done.stderr
