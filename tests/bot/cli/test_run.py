import re
import signal
import subprocess
import sys

import pytest

from tests.bot.cli.project import Project, config, model


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_ctrl_c_keeps_the_gap_that_was_measured(project):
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


def test_help_imports_nothing_heavy():
    script = "import sys, bot.cli; bot.cli.main(['--help'], standalone_mode=False); print(sorted(sys.modules))"

    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert "compare" in out
    assert not re.search(r"'(torch|scipy|sqlalchemy)'", out)
