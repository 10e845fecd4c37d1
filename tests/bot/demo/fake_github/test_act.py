import contextlib
import io
import threading
import time
import zipfile

import psutil
import pytest

from tests.bot.demo.fake_github.conftest import happened
from tests.fake_github import CommandFailed, find_act

pytestmark = pytest.mark.skipif(find_act() is None, reason="act is not installed")

SHARDED = """\
name: Sharded
on:
  workflow_dispatch:
    inputs:
      sha: {required: true}
      shards: {required: true}
      labels: {default: '["self-hosted", "h100"]'}
permissions: {}
jobs:
  measure:
    name: shard ${{ matrix.shard }}
    runs-on: ${{ fromJSON(inputs.labels) }}
    permissions: {contents: read}
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(inputs.shards) }}
    steps:
      - uses: actions/checkout@0123456789abcdef0123456789abcdef01234567
        with:
          ref: ${{ inputs.sha }}
          path: code
          fetch-depth: 0
          filter: blob:none
          persist-credentials: false
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - env:
          SHARD: ${{ matrix.shard }}
          GREETING: ${{ vars.GREETING }}
        run: |
          mkdir -p out/deep
          python -c 'import flask'
          cp code/model.py out/deep/
          echo "$GITHUB_RUN_ID $GITHUB_SHA $GREETING $EXTRA $(git -C code rev-list --count HEAD)" > out/facts
          git -C code config --get-regexp extraheader > out/credentials || true
          touch out/.hidden
          test "$SHARD" = 0
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: out/
"""
MEASURE = """\
name: Measure
on: pull_request
permissions: {contents: read, pull-requests: write}
jobs:
  measure:
    runs-on: [self-hosted, gpu]
    steps:
      - uses: actions/checkout@v5
      - env:
          SECRET: ${{ secrets.DEPLOY_KEY }}
        run: echo "PR ${{ github.event.number }}, $(cat model.py trunk.txt | xargs), secret '$SECRET'" > result
      - uses: actions/upload-artifact@v4
        with: {name: result, path: result}
"""
REPORT = """\
name: Report
on:
  workflow_run:
    workflows: [Measure]
    types: [completed]
env:
  GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
  POST: |
    import os, sys, github
    client = github.Github(auth=github.Auth.Token(os.environ["GITHUB_TOKEN"]), base_url=os.environ["GITHUB_API_URL"])
    client.get_repo(os.environ["GITHUB_REPOSITORY"]).get_pull(1).create_issue_comment(sys.argv[1])
jobs:
  report:
    runs-on: ubuntu-latest
    permissions: {actions: read, pull-requests: write}
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: result
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - env:
          SECRET: ${{ secrets.DEPLOY_KEY }}
        run: python -c "$POST" "$(cat result); here $SECRET"
  reader:
    needs: report
    runs-on: ubuntu-latest
    permissions: {pull-requests: read}
    steps:
      - run: python -c "$POST" "Not allowed"
"""


def dispatched(repo, *steps):
    jobs = "jobs:\n  only:\n    runs-on: gpu\n    steps:\n" + "".join(f"      - {step}\n" for step in steps)
    repo.push_to_trunk("Add a workflow", {".github/workflows/one.yml": f"on: workflow_dispatch\n{jobs}"})
    return repo.dispatch("one.yml", {})


def unpacked(artifact):
    with zipfile.ZipFile(io.BytesIO(artifact.archive)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_a_dispatched_matrix_checks_out_a_private_commit_and_uploads_each_shard(github, described):
    repo = github.create_repository("acme/secret", {".github/workflows/sharded.yml": SHARDED}, private=True)
    repo.variables["GREETING"] = "hello"
    sha = repo.push("topic", "Widen", {"model.py": "width = 2\n"})
    run = repo.dispatch("sharded.yml", {"sha": sha, "shards": "[0, 1]"})

    assert run.execute(env={"EXTRA": "extra"}) == "failure"
    assert {job.name: (job.conclusion, job.labels) for job in run.jobs} == {
        "shard 0": ("success", ["self-hosted", "h100"]),
        "shard 1": ("failure", ["self-hosted", "h100"]),
    }, run.log
    files = {"deep/model.py": "width = 2\n", "facts": f"{run.id} {repo.trunk_sha} hello extra 2\n", "credentials": ""}
    assert {artifact.name: unpacked(artifact) for artifact in run.artifacts} == {"shard-0": files, "shard-1": files}
    assert happened(github, "workflow_run") == ["requested", "in_progress", "completed"]


def test_a_forks_result_reaches_a_comment_through_a_second_workflow(repo, described):
    repo.secrets["DEPLOY_KEY"] = "open sesame"
    repo.holds_fork_runs = False
    fork = repo.fork("stranger")
    workflows = {".github/workflows/measure.yml": MEASURE, ".github/workflows/report.yml": REPORT}
    repo.push_to_trunk("Add workflows", {**workflows, "trunk.txt": "merged\n"})
    fork.commit("Widen", {"model.py": "width = 2\n"})
    number = fork.open_pull("topic", "Widen")

    assert repo.runs[0].execute() == "success", repo.runs[0].log
    report = repo.runs[1]
    report.execute()

    assert [(comment.author, comment.body) for comment in repo.pull(number).comments] == [
        ("github-actions[bot]", "PR 1, width = 2 merged, secret ''; here open sesame")
    ], report.log
    assert [(job.name, job.conclusion) for job in report.jobs] == [("report", "success"), ("reader", "failure")]
    assert "Resource not accessible by integration" in report.jobs[1].log


def test_cancelling_a_run_ends_its_processes(repo, tmp_path):
    marker = tmp_path / "pid"
    run = dispatched(repo, f"run: echo $$ > {marker}.new; mv {marker}.new {marker}; exec sleep 600")
    runner = threading.Thread(target=run.execute)
    runner.start()
    while runner.is_alive() and not marker.exists():
        runner.join(0.05)
    step = psutil.Process(int(marker.read_text()))
    run.cancel()
    runner.join()

    assert run.conclusion == "cancelled"
    deadline = time.monotonic() + 60
    with contextlib.suppress(psutil.NoSuchProcess):
        while step.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline, "the step outlived its run"
            time.sleep(0.01)


def test_what_has_no_stand_in_is_refused_and_never_fetched(repo):
    with pytest.raises(CommandFailed, match="no stand-in for actions/cache@v4"):
        dispatched(repo, "uses: actions/cache@v4").execute()

    run = dispatched(repo, "{uses: actions/checkout@v5, with: {submodules: true}}")
    assert run.execute() == "failure"
    assert "submodules" in run.log
