import hashlib
import io
import zipfile

import pytest
from github import GithubException

from tests.bot.demo.fake_github.conftest import happened, send
from tests.fake_github import Refusal
from tests.fake_github.actions.expressions import evaluate

BENCHMARK = """\
name: Benchmark
run-name: Benchmark ${{ inputs.id }}${{ inputs.quick && ' (quick)' || '' }}
on:
  workflow_dispatch:
    inputs:
      id: {required: true}
      quick: {type: boolean, default: false}
permissions: {}
jobs:
  measure: {runs-on: gpu, steps: [run: "true"]}
  report: {runs-on: gpu, permissions: {checks: write}, steps: [run: "true"]}
"""


def workflow(name, trigger):
    jobs = 'jobs: {only: {runs-on: gpu, permissions: write-all, steps: [run: "true"]}}'
    return {f".github/workflows/{name}.yml": f"name: {name}\non: {trigger}\n{jobs}\n"}


@pytest.fixture
def benchmark_file(repo, api):
    repo.push_to_trunk("Add a workflow", {".github/workflows/benchmark.yml": BENCHMARK})
    return api.get_workflow("benchmark.yml")


@pytest.fixture
def run(repo, benchmark_file):
    return repo.dispatch("benchmark.yml", {"id": "a1"})


def test_a_dispatch_is_followed_to_its_end(github, repo, api, benchmark_file, described):
    seen = benchmark_file.create_dispatch("main", {"id": "a1", "quick": True}, throw=True, return_run_details=True)
    (run,) = repo.runs
    assert (seen.id, run.workflow, run.inputs) == (run.id, "benchmark.yml", {"id": "a1", "quick": "true"})
    assert [each.display_title for each in benchmark_file.get_runs(status="queued")] == ["Benchmark a1 (quick)"]

    run.add_job("shard 0", "success")
    run.add_job("shard 1", queued=True)
    jobs = api.get_workflow_run(run.id).jobs()
    assert [(job.name, job.status) for job in jobs] == [("shard 0", "completed"), ("shard 1", "queued")]
    run.finish("failure")

    assert [each.id for each in api.get_workflow_runs(status="failure", created=">=2020-01-01")] == [run.id]
    assert list(api.get_workflow_runs(created="2020-01-01T00:00:00Z..2020-01-02")) == []
    assert [each.path for each in api.get_workflows()] == [".github/workflows/benchmark.yml"]
    assert happened(github, "workflow_run") == ["requested", "in_progress", "completed"]
    assert happened(github, "workflow_job") == ["queued", "in_progress", "completed", "queued", "completed"]


@pytest.mark.parametrize(
    ("ref", "inputs", "message"),
    [
        ("main", {}, "Required input 'id'"),
        ("main", {"id": "a", "other": "b"}, "Unexpected inputs"),
        ("main", {"id": "a", "quick": "perhaps"}, "allowed values"),
        ("main", {"id": "a" * 65535}, "too large"),
        ("main", {f"n{n}": "" for n in range(26)}, "No more than 25"),
        (None, {"id": "a"}, "No ref found"),
    ],
)
def test_a_bad_dispatch_starts_nothing(repo, benchmark_file, ref, inputs, message):
    with pytest.raises(GithubException, match=message):
        benchmark_file.create_dispatch(ref or repo.trunk_sha, inputs, throw=True)
    assert repo.runs == []


def test_a_workflow_must_be_on_the_default_branch(repo):
    repo.push("topic", "Add a workflow", {".github/workflows/benchmark.yml": BENCHMARK})
    with pytest.raises(Refusal, match="404"):
        repo.dispatch("benchmark.yml", {"id": "a"}, ref="topic")


def test_a_dead_runner_yields_only_to_a_forced_cancel(repo, api, token, run, described):
    run.start()
    run.ignores_cancel = True
    assert api.get_workflow_run(run.id).cancel()
    assert run.status == "in_progress"

    url = f"{repo.url}/actions/runs/{run.id}/force-cancel"
    assert [send("POST", url, token).status_code for _ in range(2)] == [202, 409]
    assert run.conclusion == "cancelled"


def test_an_artifact_comes_from_a_short_lived_url_that_takes_no_token(api, token, run, clock, described):
    run.upload("old", b"not a zip", expired=True)
    run.upload("result", {"result.json": b"{}"})
    result, old = api.get_workflow_run(run.id).get_artifacts()

    location = send("GET", result.archive_download_url, token, allow_redirects=False).headers["Location"]
    content = send("GET", location).content
    assert zipfile.ZipFile(io.BytesIO(content)).read("result.json") == b"{}"
    assert result.digest == f"sha256:{hashlib.sha256(content).hexdigest()}"
    assert send("GET", result.archive_download_url, token).content == content
    assert send("GET", location, token).status_code == 400
    assert send("GET", old.archive_download_url, token).status_code == 410
    clock.skipped = 61
    assert send("GET", location).status_code == 403


def test_a_jobs_token_has_that_jobs_permissions_until_the_run_ends(repo, run, described):
    def create_check(token):
        return send("POST", f"{repo.url}/check-runs", token, json={"name": "perf", "head_sha": repo.trunk_sha})

    reporter = run.token("report")
    assert create_check(run.token("measure")).status_code == 403
    assert create_check(reporter).json()["app"]["slug"] == "github-actions"
    run.finish("success")
    assert create_check(reporter).status_code == 401


def test_listing_runners_needs_the_administration_permission(repo, app, api, described):
    repo.add_runner(["self-hosted", "h100"])
    with pytest.raises(GithubException, match="403"):
        list(api.get_self_hosted_runners())

    repo.installation.permissions["administration"] = "read"
    token = app.get_access_token(repo.installation.id).token
    (runner,) = send("GET", f"{repo.url}/actions/runners", token).json()["runners"]
    assert (runner["status"], [label["name"] for label in runner["labels"]]) == ("online", ["self-hosted", "h100"])


def test_events_start_the_workflows_whose_filters_they_pass(repo, described):
    repo.push_to_trunk(
        "Add workflows",
        workflow("code", "{pull_request: {paths: ['**/*.py', '!docs/**']}}")
        | workflow("labels", "{pull_request: {types: [labeled], branches: [main]}}")
        | workflow("after", "{workflow_run: {workflows: [code], types: [completed]}}")
        | workflow("trunk", "{push: {branches: [main]}}")
        | workflow("queue", "merge_group"),
    )
    repo.push("topic", "Configure the docs", {"docs/conf.py": ""})
    number = repo.open_pull("topic", "Configure the docs")
    head = repo.push("topic", "Widen", {"model.py": "width = 2\n"})
    repo.label(number, "perf")
    code = repo.runs[1]
    send("POST", f"{repo.url}/issues/{number}/labels", code.token("only"), json={"labels": ["by a workflow"]})
    code.finish("success")
    repo.enqueue([number])

    assert repo.pull(number).labels == ["perf", "by a workflow"]
    assert [run.definition.name for run in repo.runs] == ["trunk", "code", "labels", "after", "queue"]
    assert repo.runs[3].cause.payload["workflow_run"]["head_sha"] == head


def test_a_forks_run_cannot_write(repo):
    repo.push_to_trunk("Add a workflow", workflow("code", "pull_request"))
    fork = repo.fork("stranger")
    fork.commit("Widen", {"model.py": "width = 2\n"})
    url = f"{repo.url}/issues/{fork.open_pull('topic', 'Widen')}/comments"
    repo.runs[0].approve()
    token = repo.runs[0].token("only")

    assert [send("GET", url, token).status_code, send("POST", url, token, json={"body": "Hi"}).status_code] == [
        200,
        403,
    ]


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("${{ inputs.a-b }} and ${{ inputs.absent.deeper }}.", "x and ."),
        ("${{ fromJSON(inputs.plan).shards[1] }}", 2),
        ("${{ format('{0}''s {{{1}}}', inputs['a-b'], true) }}", "x's {true}"),
        ("${{ !(inputs.a-b == 'X') || '3' > 2 && 'yes' }}", "yes"),
        ("${{ join(fromJSON(inputs.plan).shards, '+') }}", "1+2"),
    ],
)
def test_expressions(template, value):
    assert evaluate(template, {"inputs": {"a-b": "x", "plan": '{"shards": [1, 2]}'}}) == value


@pytest.mark.parametrize("source", ["secrets.KEY", "inputs.", "(1", "1 2", "fromJSON('{')"])
def test_a_broken_expression_is_refused(source):
    with pytest.raises(Refusal, match="Cannot evaluate"):
        evaluate(f"${{{{ {source} }}}}", {"inputs": {}})
