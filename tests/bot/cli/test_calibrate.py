import pytest
from click.testing import CliRunner

from drperf.bot.cli import main
from drperf.perf.measure.device import find_device
from tests.bot.cli.project import Project, config, model

WRITES = "open('written-by-the-case', 'w').close()\n"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.slow
def test_the_small_model_and_the_users_uncommitted_case_are_measured_and_the_checkout_stays_as_it_was(project):
    project.commit("Add a config", config("encoder"))
    project.write({"encoder.py": WRITES + model()})
    before = project.files()

    # With this metric alone, no verdict depends on a timing.
    done = project.drperf("calibrate", "--device", "cpu", "--modes", "eager", "-c", "metrics=[memory]")

    assert done.returncode == 0, done.stdout + done.stderr
    graded = [(each["case"], each["plant"]) for each in project.results["answers"] if each["grade"] == "right"]
    assert graded == [("small-model", "nothing"), ("encoder", "nothing")]
    assert project.results["push"]["unchanged_s"] > 0 and "for your 1 case," in done.stdout
    assert project.files() == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--small-only", "--only", "encoder"], "Give one or the other"),
        (["--only", "encoder"], "drperf.yml does not exist"),
        (["--html", "page.html"], "No such option"),
        (["--json", "missing/calibration.json"], "does not exist"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["calibrate", *arguments])

    assert result.exit_code == 2 and said in result.output


@pytest.mark.slow
@pytest.mark.cuda
def test_on_a_gpu_every_part_of_the_path_works_and_the_planted_faults_are_caught(project):
    if find_device(None, None) != "cuda":
        pytest.skip("this machine has no GPU")
    done = project.drperf("calibrate", "--modes", "backed", "-c", "metrics=[memory]")

    assert done.returncode == 0, done.stdout
    assert [check["result"] for check in project.results["gpu"]] == ["works"] * 4
    assert [each["plant"] for each in project.results["answers"] if each["grade"] == "right"] == [
        "nothing",
        "wrong_output",
        "pinned_size",
    ]
