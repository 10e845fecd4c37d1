import re
import signal
import subprocess
import sys

import pytest

from tests.bot.cli.project import Project, config, model

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def interruptible():
    """A shell's background job ignores SIGINT, and its children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_keeps_the_gap_that_was_measured(project, interruptible):
    hanging = "import time; time.sleep(600)"
    project.write({**config("encoder", "hanging"), "encoder.py": model(), "hanging.py": hanging})

    with project.start("run", "--compare-backed-unbacked") as process:
        next(line for line in process.stderr if "hanging" in line)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()

    assert process.returncode == 3, err
    assert re.search(r"--- encoder ---\s+backed\.\.\. \d\.\d{3}x\s+unbacked\.\.\. \d\.\d{3}x\s+=> diff: [-+]?\d", out)
    assert [gap["case"] for gap in project.results["gaps"]] == ["encoder"]
    assert {f["case"] for f in project.results["findings"] if f["verdict"] == "no_result"} == {"hanging"}


def test_an_unproved_mode_is_exit_1(project):
    project.write({**config("encoder"), "encoder.py": model("x = x * 2 if x.shape[0] > 1000 else x")})

    done = project.drperf("run")

    assert done.returncode == 1
    assert "encoder.py:5" in done.stdout


def test_a_bad_case_is_exit_2_with_its_file_and_key(project):
    project.write({**config("encoder"), "encoder.py": model().replace("def inputs", "def input")})

    done = project.drperf("run")

    assert done.returncode == 2
    assert ".github/drperf.yml: cases[0].inputs (encoder): " in done.stderr


def test_a_sweep_and_call_overhead_are_shown_and_every_output_file_is_written(project, tmp_path):
    top = "backend: eager\nmodes: [backed]\nmetrics: [latency, call_overhead]"
    files = config("encoder", top=top)
    files[".github/drperf.yml"] = files[".github/drperf.yml"].replace("sizes:", "sweep: {batch: [1, 9]}, sizes:")
    project.write({**files, "encoder.py": model()})
    outputs = {flag: tmp_path / f"out.{flag}" for flag in ("html", "markdown", "csv", "v3-json")}

    done = project.drperf("run", "--rounds", "3", *(f"--{flag}={path}" for flag, path in outputs.items()))

    assert done.returncode == 0, done.stderr
    assert len(project.results["rounds"]) == 3
    assert re.search(r"call overhead\s.*encoder\s+backed\s+[\d.,]+ µs", done.stdout, re.S)
    assert re.search(r"encoder: batch=1\s.*compiled again.*encoder: batch=9\s.*\(1\.00x\)", done.stdout, re.S)
    assert all("encoder" in path.read_text() for path in outputs.values())


def test_only_warm_runs_keep_their_compiler_caches(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project.write({**config("encoder"), "encoder.py": model()})

    def is_cold(*options):
        assert project.drperf("run", *options).returncode == 0
        return project.results["rounds"][0]["cold"]

    assert [is_cold("--warm"), is_cold("--warm"), is_cold()] == [True, False, True]


def test_an_output_that_cannot_be_written_is_refused_before_anything_runs(project):
    project.write({**config("encoder"), "encoder.py": "raise SystemExit"})

    done = project.drperf("run", "--html", "missing/report.html")

    assert done.returncode == 2
    assert "--html: the folder missing does not exist" in done.stderr


def test_a_lock_folder_that_cannot_be_used_is_exit_2(project, monkeypatch):
    project.write({**config("encoder"), "encoder.py": model()})
    monkeypatch.setenv("DRPERF_LOCK_DIR", str(project.path / "encoder.py"))

    done = project.drperf("run")

    assert done.returncode == 2
    assert "Set DRPERF_LOCK_DIR" in done.stderr


def test_a_fault_of_our_own_is_no_result_and_not_a_finding():
    script = "import drperf.bot.cli, drperf.bot.cli.run as run; run._root = None; drperf.bot.cli.main(['run'])"

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)

    assert done.returncode == 3
    assert "TypeError" in done.stderr and "a fault in Dr. Perf" in done.stderr


def test_help_imports_nothing_heavy():
    script = (
        "import sys, drperf.bot.cli; drperf.bot.cli.main(['--help'], standalone_mode=False); print(sorted(sys.modules))"
    )

    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert "compare" in out
    assert not re.search(r"'(torch|scipy|sqlalchemy)'", out)


def test_versus_times_a_case_in_turns_with_another_setting(tmp_path):
    project = Project(tmp_path)
    project.commit(
        "Add a model", {**config("encoder", top="modes: [eager]\nmetrics: [latency]"), "encoder.py": model()}
    )

    done = project.drperf("run", "--versus", "dtype=float64", "--rounds", "1")

    (change,) = project.results["versus"]
    assert (done.returncode, change["setting"], change["rounds"] >= 3) == (0, "dtype=float64", True)
    assert change["interval"][0] < change["change"] < change["interval"][1]
    sides = next(taken["side_by_side"] for taken in project.results["rounds"] if taken["versus"])
    assert [sample["inputs"] for sample in sides] == ["float32[4, 64]", "float64[4, 64]"]
    assert "encoder eager with dtype=float64: latency" in done.stdout
    assert "changes how no selected case runs" in project.drperf("run", "--versus", "timeout=1m").stderr
