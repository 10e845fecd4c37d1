"""A runner fetches only the commits that it measures, and the overlay needs more."""

import os
import subprocess

import pytest
import yaml

from drperf.bot.install.files import workflow
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.git import Git
from drperf.perf.model.case import Case
from drperf.perf.model.environment import Environment
from drperf.perf.model.job import Job
from tests.perf.environments.project import ask


@pytest.fixture
def aside(project, installed):
    """A commit that is on no branch, and differs from trunk only in Python."""
    project.git.run("config", "uploadpack.allowFilter", "true")
    project.git.run("config", "uploadpack.allowAnySHA1InWant", "true")
    project.git.run("checkout", "--quiet", "--detach")
    commit = project.commit({"torch/aside.py": ""})
    project.git.run("checkout", "--quiet", "main")
    return commit


@pytest.mark.parametrize(("stated", "distance"), [(False, "3 commits ahead."), (True, "3 commits ahead and 1 behind.")])
def test_the_workflow_fetches_the_history_that_an_overlay_needs(project, aside, tmp_path, stated, distance):
    _, base, head = (project.commit({"torch/_inductor/lowering.py": f"SPEED = {speed}"}) for speed in (2, 3, 4))
    settings = {"strategy": "overlay", "commit": aside if stated else None}
    case = Case(name="case", environment=Environment(**settings))
    job = Job(comparison=project.stack([base, head]).model_copy(update={"cases": (case,)}))
    steps = yaml.safe_load(workflow("drperf-benchmark.yml", "source", ()))["jobs"]["measure"]["steps"]
    script = next(step["run"] for step in steps if step["name"] == "Fetch the trees")
    given = {"COMMITS": f"{base} {head}", "JOB": job.pack(), "TOKEN": "none", "RUNNER_TEMP": str(tmp_path)}
    given |= {"GITHUB_SERVER_URL": f"file://{tmp_path}", "GITHUB_REPOSITORY": project.folder.name}

    subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=os.environ | given, cwd=tmp_path, check=True)

    runner = Git(tmp_path / "trees.git")
    runner.run("config", "remote.origin.url", str(tmp_path / "out of reach"))
    with project.sites(base, head, git=runner, **settings) as site:
        assert ask(site(head), "from torch._inductor.lowering import SPEED; print(SPEED)") == "4"
        assert site(head).notes[0].endswith(distance)


def test_the_mirror_fetches_a_commit_that_is_on_no_branch(project, aside, tmp_path):
    class Anonymous:
        def token(self):
            return ""

    mirror = Mirror(tmp_path / "mirror", f"file://{project.folder}", Anonymous())
    mirror.fetch(["refs/heads/main"])
    without_token = Git(mirror.path)
    assert without_token.commit(aside) is None

    mirror.fetch_commit("0" * 39 + "1")
    mirror.fetch_commit(aside)
    assert [change.path for change in without_token.changes("main", aside)] == ["torch/aside.py"]
