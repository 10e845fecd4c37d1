"""The words that scenarios about workflows are told in."""

import contextlib
import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from drperf.bot.cli import main
from drperf.bot.install.files import WORKFLOWS, workflow
from drperf.perf.git import Git
from drperf.perf.merges import make_merged_trees
from drperf.perf.model.job import Job
from tests.fake_github import find_act
from tests.fake_github.merges import borrowing

SOURCE = "git+https://github.example.com/acme/drperf@v1"
needs_act = pytest.mark.skipif(find_act() is None, reason="act is not installed; .ci/workflows installs it")
TINY = """\
import torch

def model():
    return torch.nn.Linear(4, 4)

def inputs(batch=8):
    return (torch.ones(batch, 4),)
"""
# Real timings decide nothing here: these scenarios are about the way that results travel.
LAX = {"latency": "5000%", "gap": "5000%", "compile_time": "5000%", "memory": "5000%"}
FROM_ARTIFACT = {"strategy": "wheel", "artifact": "wheel", "timeout": "10m"}
BUILD = {f"{WORKFLOWS}/build.yml": "on: {push: {branches: [main]}, pull_request: , workflow_dispatch: }\n"}


def workflows(*names, source=SOURCE, **options):
    return {f"{WORKFLOWS}/{name}": workflow(name, source, (), **options) for name in names}


def drperf(github, *args, folder=".", **env):
    """Runs a command with the stand-in as its only GitHub, and none of this machine's tokens."""
    unset = dict.fromkeys(("GITHUB_TOKEN", "GH_TOKEN", "GITHUB_REPOSITORY", "DRPERF_LAND_TOKEN", "DRPERF_DATABASE_URL"))
    here = {
        "GITHUB_API_URL": github.api_url,
        "DRPERF_API_URL": github.api_url,
        "SSL_CERT_FILE": str(github.certificate),
    }
    with contextlib.chdir(folder):
        return CliRunner().invoke(main, list(map(str, args)), env=unset | here | env, catch_exceptions=False)


def shards_of(run):
    return {name: Job.unpack(packed) for name, packed in json.loads(run.inputs["jobs"]).items()}


def cases_in(run):
    return [sorted(case.name for case in job.comparison.cases) for job in shards_of(run).values()]


def checkout_of(repo):
    """The machines' copy of a repository. It reads GitHub's objects, and what is made in it stays off GitHub."""
    path = repo.github.directory / f"checkout-{repo.id}.git"
    if not path.exists():
        borrowing(path, repo.bare.path)
    return path


def measured(fleet, run, name):
    """The files that a shard would leave, with simulated timings."""
    job, path = shards_of(run)[name], checkout_of(run.repo)
    make_merged_trees(Git(path), job.comparison)
    site = SimpleNamespace(mirror=SimpleNamespace(path=path, fetch_files=lambda trees: None))
    done = fleet(site).execute(SimpleNamespace(job=job))
    files = {f"round-{index:05}.json": taken.model_dump_json() for index, taken in enumerate(done.rounds)}
    return files | {"ending.json": done.ending.model_dump_json()}


def finish_shard(fleet, run, name):
    run.upload(name, measured(fleet, run, name))
    run.add_job(name, "success")


def finish_run(fleet, run):
    for name in shards_of(run):
        finish_shard(fleet, run, name)
    run.finish()


def build(repo, commit, content=b"a wheel", **options):
    """Finishes CI's build of a commit, which `BUILD` started."""
    run = next(run for run in repo.runs if (run.workflow, run.cause.head_sha) == ("build.yml", commit))
    artifact = run.upload("wheel", content, **options)
    run.finish()
    return artifact
