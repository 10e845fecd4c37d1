import re

import pytest
from click.testing import CliRunner

from drperf.bot.cli import main
from tests.bot.cli.project import Project, config, model

pytestmark = pytest.mark.slow

SLOW = "x = x + (x[:, None, :, None] * torch.ones(32, 1, 64)).cos().mean((1, 3)) * 0"
SINGLES = """
import torch
def single(x): return x.sin()
def model(): return lambda x: single(x) if len(x) == 1 else x.cos()
def inputs(batch): return (torch.ones(batch),)
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.commit("Add a model", {**config("encoder"), "encoder.py": model()})
    return project


def real(project):
    return {(f["case"], f["metric"]) for f in project.results["findings"] if f["verdict"] == "real"}


def test_an_uncommitted_comment_is_timed_only_on_request_and_the_checkout_stays_as_it_was(project):
    project.write({"encoder.py": model("# a comment"), "untracked.txt": "notes"})
    before = project.files()

    done = project.drperf("compare")

    assert done.returncode == 0, done.stdout
    assert project.files() == before
    results = project.results
    assert (results["format"], results["outcome"], results["trees"][1]["commit"]) == (1, "pass", None)
    assert {finding["evidence"] for finding in results["findings"]} == {"same_program"}
    assert "recording, 1 worker" in done.stderr and "encoder unbacked: UNCHANGED, the same program" in done.stderr

    saved = str(project.path.parent / "results.json")
    for command in (["diff", saved, saved], ["export", saved, "--csv", f"{saved}.csv"]):
        refused = CliRunner().invoke(main, command)
        assert refused.exit_code == 2 and "Nothing was timed" in refused.output

    project.write({"README.md": "Words"})
    again = project.drperf("compare")
    assert (again.returncode, "worker" in again.stderr) == (0, False)
    assert "1 the same program, 0 timed" in again.stdout

    timed = project.drperf("compare", "--always-time")
    assert [(cell["status"], cell["shapes"]) for cell in project.results["cells"]] == [("ok", "verified")] * 2
    assert "round 2" in timed.stderr and {finding["evidence"] for finding in project.results["findings"]} == {"timed"}

    project.write({"encoder.py": model("x = x * 2")})
    dry = project.drperf("compare", "--dry-run")
    assert (dry.returncode, dry.stderr) == (0, "")
    assert re.search(r"encoder unbacked: .* after a change to encoder.py; about \d+ s", " ".join(dry.stdout.split()))


def test_a_new_torch_that_nothing_installs_has_no_result(project):
    project.commit("Pin torch", {"requirements.txt": "torch==2.12.0"})
    project.write({"requirements.txt": "torch==2.13.0"})

    done = project.drperf("compare")

    assert done.returncode == 3 and "it pins torch 2.13.0 in requirements.txt" in " ".join(done.stdout.split())


def test_the_budget_ends_a_round_that_would_never_end(project):
    project.write({"encoder.py": model() + "import time; time.sleep(3600)"})

    done = project.drperf("compare", "--budget", "3s", "--always-time")

    assert done.returncode == 3 and "the budget ended" in done.stdout


def test_each_kind_of_fault_exits_1_and_names_its_cause(project):
    faults = {
        "slow": [SLOW],
        "wrong": ["x = x + 1 if torch.compiler.is_compiling() else x"],
        "pinned": ["x = x + torch.zeros(4, 64)"],
        "branching": ["if x.shape[0] > 1000:", "    x = x * 2"],
    }
    project.commit("Add cases", {**config(*faults), **{f"{name}.py": model() for name in faults}})
    project.git("switch", "--quiet", "--create", "topic")
    project.commit("Break them", {f"{name}.py": model(*body) for name, body in faults.items()})

    done = project.drperf("compare", "main", "topic", "--no-explain")

    assert done.returncode == 1 and not project.results["diagnoses"]
    assert real(project) >= {("slow", "latency"), ("wrong", "accuracy"), ("pinned", "shapes"), ("branching", "shapes")}
    said = " ".join(done.stdout.split())
    for cause in ("slower in", "wrong outputs", "pinned to a constant", "batch > 1000", "branching.py:5"):
        assert cause in said


def test_a_fault_while_choosing_what_to_diagnose_keeps_the_verdict(project, monkeypatch):
    project.write({"encoder.py": model("# a comment")})
    monkeypatch.setattr("drperf.perf.diagnose.job._of_findings", lambda *_: 1 / 0)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(project.path)

    done = CliRunner().invoke(main, ["compare"], catch_exceptions=False)

    assert done.exit_code == 0, done.output
    assert "The cause could not be looked for: ZeroDivisionError" in done.output and "No Failures" in done.output


def test_a_stack_blames_the_commit_that_brought_the_fault(project):
    project.git("switch", "--quiet", "--create", "topic")
    project.commit("Break it", {"encoder.py": model("raise RuntimeError('no kernel')")})
    project.commit("Write notes", {"notes.txt": "harmless"})

    done = project.drperf("compare", "--stack")

    assert done.returncode == 1
    assert [(f["pair"], f["verdict"]) for f in project.results["findings"] if f["blocks"]] == [
        (0, "real"),
        (1, "inherited"),
    ]
    assert "Break it" in done.stdout


def test_a_stack_past_the_limit_is_refused_before_anything_runs(project):
    project.git("switch", "--quiet", "--create", "topic")
    for _ in range(101):
        project.git("commit", "--quiet", "--allow-empty", "--message", "Nothing")
    done = project.drperf("compare", "--stack")
    assert done.returncode == 2 and "101 commits are over the limit of 100" in done.stderr


def test_a_change_that_deletes_its_case_is_judged_by_the_merge_bases_policy(project):
    (project.path / "encoder.py").unlink()
    project.write({".github/drperf.yml": "cases: []\n"})

    done = project.drperf("compare")

    assert (done.returncode, real(project)) == (1, {("encoder", "status")})
    assert "judged by the merge base's" in done.stderr


def test_cases_that_trunk_lacks_are_no_result_with_the_way_out(tmp_path):
    project = Project(tmp_path)
    project.commit("Start", {})
    project.write({**config("encoder"), "encoder.py": model()})

    done = project.drperf("compare")

    assert done.returncode == 3
    assert "The merge base has none of these cases" in done.stderr


@pytest.mark.parametrize("args", [["-k", "nothing"], ["--budget", "0s"]])
def test_nothing_measured_is_exit_3(project, args):
    project.write({"encoder.py": model("# a comment")})

    done = project.drperf("compare", *args)

    assert done.returncode == 3 and "none of these cases" not in done.stderr
    assert project.results["outcome"] == "no_result"


@pytest.mark.parametrize(
    ("args", "files", "message"),
    [
        (["mian"], {}, "`mian` is not a commit"),
        ([], {".github/drperf.yml": "casses: []"}, ".github/drperf.yml:1: casses: unknown key. Did you mean `cases`?"),
        (["--only", "encodr"], {}, "Did you mean `encoder`?"),
        (["--config", "nowhere.yml"], {}, "nowhere.yml: cannot be read"),
    ],
)
def test_bad_input_is_exit_2_with_the_fix(project, args, files, message):
    project.write(files)

    done = project.drperf("compare", *args)

    assert done.returncode == 2
    assert message in done.stderr


def test_a_change_that_breaks_only_a_size_in_check_is_blocked(project):
    settings = "{name: e, model: encoder.py:model, inputs: encoder.py:inputs, sizes: {batch: 4}, backend: eager"
    project.commit(
        "Serve single requests apart",
        {
            ".github/drperf.yml": f"modes: [backed]\ncases: [{settings}, dynamic: {{batch: {{check: [1]}}}}}}]",
            "encoder.py": SINGLES,
        },
    )
    project.write({"encoder.py": SINGLES.replace("x.sin()", "x.sine()")})

    done = project.drperf("compare", "--no-explain")

    assert (done.returncode, real(project)) == (1, {("e", "status")})
    assert "fails at batch=1, which its `check` lists" in " ".join(done.stdout.split())
