"""The set-up with no server: `fetch` and `compare` in one workflow, `report` in another."""

import itertools
import json
from types import SimpleNamespace

import pytest
import yaml

from drperf.bot.demo.fake_github.access import ACTIONS_APP, Caller
from drperf.bot.model.check import read_record
from drperf.bot.model.config import Config
from drperf.perf.config import CONFIG_PATH, Selection, parse_config, select_cases
from drperf.perf.git import Git
from drperf.perf.judge import judge
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.job import Job
from drperf.perf.model.results import Results
from tests.e2e.deployment import BUILD, FROM_ARTIFACT, LAX, build, drperf, needs_act, workflows
from tests.e2e.world import Project, config, edit_docs, effect, harmless, slow_down

_serial = itertools.count()
COMPARE, LOOKALIKE = ".github/workflows/drperf-compare.yml", ".github/workflows/other.yml"
POLICY = {"cases": ["encoder"], "modes": ["backed"], "app": "github-actions", "auto": {"paths": ["src/", "effects/"]}}


@pytest.fixture
def project(github):
    return Project(SimpleNamespace(github=github), config(**POLICY))


@pytest.fixture
def command(github, project):
    """Runs drperf with a workflow's token."""
    permissions = {"metadata": "read", "contents": "read", "checks": "write", "pull_requests": "write"}
    permissions |= {"statuses": "write", "actions": "read"}
    token = github.tokens.issue(Caller(ACTIONS_APP.login, ACTIONS_APP, permissions=permissions))
    return lambda *args: drperf(github, *args, GITHUB_TOKEN=token, GITHUB_REPOSITORY=project.repo.full_name)


@pytest.fixture
def compared(command, fleet, tmp_path):
    """Real `fetch`, and then what `compare --stack` does, with simulated timings. Gives the result file."""

    def compare(pull):
        folder = tmp_path / f"stack-{next(_serial)}"
        assert command("fetch", pull.number, folder).exit_code == 0
        git = Git(folder)
        trees = git.run("log", "--reverse", "--format=%T", "drperf/top").split()
        policy = parse_config((folder / "drperf.yml").read_bytes(), "drperf.yml", Config)
        comparison = Comparison(
            trees=tuple(Tree(tree=tree) for tree in trees),
            pairs=tuple(
                Pair(base=base, head=head, merge_base=trees[0], below=tuple(range(index)))
                for index, (base, head) in enumerate(itertools.pairwise(trees))
            ),
            cases=select_cases(policy, Selection(), "cpu"),
            runner="local-cpu",
        )
        site = SimpleNamespace(mirror=SimpleNamespace(path=folder, fetch_files=lambda trees: None))
        rounds = tuple(fleet(site).execute(SimpleNamespace(job=Job(comparison=comparison))).rounds)
        Results.of(comparison, rounds, judge(comparison, rounds)).write(folder / "results.json")
        return folder / "results.json"

    return compare


def comment_on(pull):
    (only,) = (comment.body for comment in pull.live.comments if comment.author == ACTIONS_APP.login)
    return only


def states_of(pull):
    """Of the status that stands in for the check once GitHub has hidden that."""
    return [one.state for one in pull.repo.statuses if (one.sha, one.context) == (pull.live.head_sha, "Dr. Perf")]


def test_a_stack_is_judged_again_from_its_rounds_and_the_gate_reads_the_checks(project, command, compared):
    lower, upper = project.submit_stack(slow_down("encoder", by=0.5), harmless())
    for pull in (lower, upper):
        file = compared(pull)
        forged = json.loads(file.read_text()) | {"outcome": "pass", "findings": []}
        forged["comparison"]["cases"][0]["thresholds"]["latency"] = "900%"
        forged["comparison"]["quarantine"] = [{"case": "*", "reason": "forged"}]
        file.write_text(json.dumps(forged))
        assert command("report", file, "--pr", pull.number).exit_code == 1

    assert (lower.check, upper.check) == ("failure", "failure")
    assert "from #1" in comment_on(upper) and "`@" not in comment_on(upper)
    gate = command("gate", upper.number)
    assert (gate.exit_code, "#1 is in the way" in gate.output) == (1, True)


def test_a_file_that_is_missing_malformed_or_stale_fails_the_check(project, command, compared, tmp_path):
    pull = project.open_pull(harmless())
    old_head, old = pull.live.head_sha, compared(pull)
    assert command("report", old, "--head", old_head).exit_code == 0
    assert command("report", tmp_path / "absent", "--pr", pull.number).exit_code == 0
    assert [check.conclusion for check in pull.checks] == ["success"]
    assert command("gate", pull.number).exit_code == 0

    pull.push(slow_down("encoder", by=0.5))
    assert "nothing to report" in command("report", old, "--head", old_head).output
    (tmp_path / "junk").write_bytes(b"\xff{")
    for file, reason in ((tmp_path / "absent", "left no results"), (tmp_path / "junk", "malformed"), (old, "stale")):
        assert command("report", file, "--pr", pull.number).exit_code == 3
        assert (pull.check, pull.record.outcome) == ("failure", "no_result")
        assert reason in comment_on(pull)


def test_running_the_workflow_again_cannot_clear_a_block_but_a_new_policy_can(project, command, compared):
    pull = project.open_pull(slow_down("encoder", by=0.5))
    file = compared(pull)
    assert command("report", file, "--pr", pull.number).exit_code == 1
    told = comment_on(pull)

    lucky = json.loads(file.read_text())
    for taken in lucky["rounds"]:
        for sample in taken["samples"]:
            sample["turns_ms"] = taken["samples"][0]["turns_ms"]
    file.write_text(json.dumps(lucky))
    assert command("report", file, "--pr", pull.number).exit_code == 1
    assert ([check.conclusion for check in pull.checks], comment_on(pull)) == (["failure"], told)

    project.repo.push_to_trunk("Allow more", config(**POLICY, thresholds={"latency": "60%"}))
    assert command("report", file, "--pr", pull.number).exit_code == 0


@pytest.mark.parametrize("runner", [{"name": "gpu", "kind": "actions"}, {"name": "gpu", "device": "cuda"}])
def test_a_gpu_class_is_told_its_device_and_takes_no_results_from_a_cpu(project, command, compared, runner):
    project.repo.push_to_trunk("Measure GPUs", config(**POLICY, runners=[runner]))
    pull = project.open_pull(harmless())
    file = compared(pull)
    assert file.with_name("drperf.device").read_text() == "cuda"
    assert command("report", file, "--pr", pull.number).exit_code == 3
    assert "cpu, where the config names cuda" in comment_on(pull)

    relabelled = json.loads(file.read_text().replace("local-cpu", "local-cuda"))
    rounds = [taken | {"environment": {"device": "cpu"}} for taken in relabelled["rounds"]]
    file.write_text(json.dumps(relabelled | {"rounds": rounds}))
    assert command("report", file, "--pr", pull.number).exit_code == 3
    assert "measured on cpu" in comment_on(pull)


def test_trunks_policy_counts_and_not_the_prs(project, command, compared):
    pull = project.open_pull(slow_down("encoder", by=0.5) | config(**POLICY, thresholds={"latency": "900%"}))
    file = compared(pull)
    assert command("report", file, "--pr", pull.number).exit_code == 1
    assert "edits the policy" in comment_on(pull)

    project.repo.push_to_trunk("Rename the case", config(**POLICY | {"cases": ["decoder"]}))
    assert command("report", file, "--pr", pull.number).exit_code == 3
    assert "cases have changed" in comment_on(pull)


def test_a_pr_with_the_same_head_as_a_failing_one_does_not_turn_it_green(project, command, compared):
    project.repo.push("release", "Slower", slow_down("encoder", by=0.5))
    clean = project.open_pull(harmless(), base="release")
    slow = project.pull(project.repo.open_pull(clean.live.head, "For trunk"))
    for pull in (slow, clean):
        command("report", compared(pull), "--head", pull.live.head_sha)

    assert "success" not in [check.conclusion for check in slow.checks] + states_of(slow)
    assert states_of(slow)[-1] == "failure"
    assert [command("gate", pull.number).exit_code for pull in (slow, clean)] == [1, 0]


def test_a_forks_results_count_only_with_the_label_and_when_a_maintainer_started_the_run(project, command, compared):
    pull = project.open_fork(harmless())
    file = compared(pull)
    assert command("report", file, "--pr", pull.number, "--started-by", "maintainer").exit_code == 3
    project.repo.label(pull.number, "drperf")
    assert command("report", file, "--pr", pull.number, "--started-by", "stranger").exit_code == 3
    assert pull.check == "pending" and "adds the label `drperf`" in comment_on(pull)

    assert command("report", file, "--pr", pull.number, "--started-by", "maintainer").exit_code == 0
    assert (pull.check, states_of(pull)) == ("success", ["pending", "pending", "success"])


def test_a_run_that_github_holds_is_pending_on_a_branch_too(project, command, tmp_path):
    pull = project.open_pull(harmless())
    command("report", tmp_path / "absent", "--pr", pull.number, "--started-by", "")
    assert pull.check == "pending" and "Approve and run" in comment_on(pull)


@pytest.mark.parametrize(
    ("edited", "ran"),
    [
        (COMPARE, COMPARE),
        (COMPARE, f"{COMPARE}@main"),
        (LOOKALIKE, LOOKALIKE),
        (".github/drperf-1-py3-none-any.whl", COMPARE),
    ],
)
def test_results_do_not_count_where_the_stack_edits_the_workflow_that_made_them(
    project, command, compared, edited, ran
):
    lower = project.open_pull({edited: "name: Dr. Perf compare\n"})
    upper = project.open_pull(harmless(), base=lower.live.head)
    file = compared(upper)
    assert command("report", file, "--pr", upper.number, "--workflow", ran).exit_code == 3
    assert upper.check == "failure" and "a PR of its own" in comment_on(upper)

    project.repo.push_to_trunk("Land the edit", {edited: "name: Dr. Perf compare\n"})
    assert command("report", file, "--pr", upper.number, "--workflow", ran).exit_code == 0


def test_a_pr_that_only_upgrades_the_workflows_or_edits_another_can_pass(project, command, compared):
    project.repo.push_to_trunk("Measure every path", config(**POLICY | {"auto": {}}))
    for files in (workflows("drperf-compare.yml"), harmless() | {LOOKALIKE: "name: Lint\n"}):
        pull = project.open_pull(files)
        assert command("report", compared(pull), "--pr", pull.number).exit_code == 0


def test_fetch_waits_for_the_wheels_and_then_downloads_them(project, command, clock, tmp_path, monkeypatch):
    repo, started = project.repo, clock.now()
    repo.push_to_trunk("Use wheels", config(**POLICY, environment=FROM_ARTIFACT) | BUILD)
    pull = project.open_pull(harmless())
    build(repo, repo.trunk_sha, b"old")
    monkeypatch.setattr("drperf.bot.cli.fetch.Clock", lambda: clock)
    waited = command("fetch", pull.number, tmp_path / "first", "--only-wait")
    assert (waited.exit_code, clock.now() - started) == (0, 600) and pull.live.head_sha[:12] in waited.output

    build(repo, pull.live.head_sha, b"new")
    assert command("fetch", pull.number, tmp_path / "second", "--only-wait").output == ""
    assert "DRPERF_ARTIFACTS=" in command("fetch", pull.number, tmp_path / "stack").output
    assert {file.read_bytes() for file in (tmp_path / "stack/.git/artifacts").rglob("*.zip")} == {b"old", b"new"}


def test_a_pr_that_touches_no_measured_path_passes_with_no_run_and_no_comment(project, command, tmp_path):
    pull = project.open_pull(edit_docs())
    assert "no measured path" in command("fetch", pull.number, tmp_path / "stack").output
    assert command("report", tmp_path / "absent", "--pr", pull.number).exit_code == 0
    assert (pull.check, pull.live.comments) == ("success", [])


@needs_act
def test_the_shipped_workflows_take_a_fork_from_approval_to_the_gate_with_real_torch(github):
    project = Project(SimpleNamespace(github=github), {})
    repo, clone = project.repo, project.repo.clone("maintainer")
    assert drperf(github, "init", "--no-server", "--device", "cpu", "--bundle", folder=clone.path).exit_code == 0
    starter = yaml.safe_load((clone.path / CONFIG_PATH).read_text())
    quick = {"backend": "eager", "modes": ["unbacked"], "thresholds": LAX}
    clone.commit("Add Dr. Perf", {CONFIG_PATH: yaml.safe_dump(starter | quick)})
    clone.push("main")
    pull = project.open_fork(harmless())

    repo.label(pull.number, "drperf")
    compare, report = repo.runs[-2:]
    assert (compare.conclusion, report.execute(), pull.check) == ("action_required", "success", "pending"), report.log

    compare.approve()
    assert compare.execute() == "success", compare.log
    assert (repo.runs[-1].execute(), pull.check) == ("success", "success"), repo.runs[-1].log + comment_on(pull)
    assert read_record(pull.checks[-1].text).head_tree == pull.tree
    assert f"/actions/runs/{compare.id}" in comment_on(pull)
    gate = drperf(github, "gate", pull.number, "--repo", repo.full_name, GITHUB_TOKEN=github.token_for("author"))
    assert gate.exit_code == 0, gate.output


def test_a_pr_is_measured_as_merged_onto_a_trunk_that_was_mended(project, command, compared):
    project.repo.push_to_trunk("Break it", effect("encoder", "broken", error="trunk is broken"))
    slow, innocent = project.open_pull(slow_down("encoder", by=0.5)), project.open_pull(harmless())
    project.repo.push_to_trunk("Mend it", {"effects/broken.json": None})
    file = compared(slow)
    project.repo.push_to_trunk("Other work, during the run", harmless())

    assert command("report", file, "--pr", slow.number).exit_code == 1
    assert command("report", compared(innocent), "--pr", innocent.number).exit_code == 0
