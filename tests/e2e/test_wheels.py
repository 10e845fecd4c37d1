"""The server, where each tree is measured on a wheel that CI builds."""

import pytest

from drperf.bot.runners.kinds import RUNNERS
from tests.e2e.deployment import BUILD, FROM_ARTIFACT, build, drperf, finish_run, shards_of, workflows
from tests.e2e.world import Project, config, harmless


def project_with(bot, environment, files=(), **keys):
    project = Project(bot, {})
    project.repo.push_to_trunk("Use wheels", config(environment=environment, **keys) | BUILD | dict(files))
    return project


def attempts(bot, project):
    store = bot.desk(project.repo).store
    return [attempt.state for work in store.jobs.needed() for attempt in store.jobs.attempts(work)]


def test_a_pr_is_pending_with_no_runner_held_until_its_wheel_is_built(bot, fleet):
    project = project_with(bot, FROM_ARTIFACT)
    build(project.repo, project.repo.trunk_sha)
    slow, quick = project.open_pull(harmless()), project.open_pull(harmless())
    build(project.repo, quick.live.head_sha)
    bot.run_for(300)
    assert (slow.check, quick.check, len(fleet.started), attempts(bot, project)) == (
        "pending",
        "success",
        1,
        ["queued"],
    )
    assert f"the artifact wheel of commit {slow.live.head_sha[:12]}" in slow.checks[-1].summary

    bot.github.faults.stall_search_index()
    build(project.repo, slow.live.head_sha)
    bot.run_for(150)
    assert slow.check == "success" and "as soon as" not in slow.comment


def test_the_wait_ends_at_its_limit_and_a_command_starts_another(bot, fleet):
    project = project_with(bot, FROM_ARTIFACT)
    artifact = build(project.repo, project.repo.trunk_sha, expired=True)
    pull = project.open_pull(harmless())
    build(project.repo, pull.live.head_sha)
    bot.run_for(750)
    assert (pull.record.outcome, fleet.started) == ("no_result", [])
    assert project.repo.trunk_sha[:12] in pull.comment and "Run that build again" in pull.comment

    pull.say("@bot benchmark")
    bot.run_for(60)
    assert pull.check == "pending"
    artifact.expired = False
    bot.run_for(200)
    assert pull.check == "success"


def test_a_dispatched_run_cannot_supply_trunks_wheel(bot, fleet):
    project = project_with(bot, FROM_ARTIFACT)
    project.repo.dispatch("build.yml", {}).upload("wheel", b"of some other commit")
    pull = project.open_pull(harmless())
    build(project.repo, pull.live.head_sha)
    bot.run_for(30)
    assert fleet.started == [] and f"commit {project.repo.trunk_sha[:12]}" in pull.comment


def test_a_stack_waits_for_a_wheel_at_a_path(bot, fleet, tmp_path):
    project = project_with(bot, {"strategy": "wheel", "wheel": f"{tmp_path}/{{commit}}*.whl"})
    lower, upper = project.submit_stack(harmless(), harmless())
    for commit in (project.repo.trunk_sha, lower.live.head_sha):
        (tmp_path / f"{commit}.whl").touch()
    bot.run_for(60)
    assert (upper.check, fleet.started) == ("pending", [])

    (tmp_path / f"{upper.live.head_sha}.whl").touch()
    bot.run_for(150)
    assert (lower.check, upper.check) == ("success", "success")


@pytest.fixture
def on_actions(bot):
    bot.restart(runners=RUNNERS)
    runners = [{"name": "h100", "kind": "actions"}]
    return lambda environment: project_with(bot, environment, workflows("drperf-benchmark.yml"), runners=runners)


def benchmark_runs(project):
    return [run for run in project.repo.runs if run.workflow == "drperf-benchmark.yml"]


def test_a_runner_that_alone_sees_the_wheels_gives_the_job_back(on_actions, bot, fleet, github, tmp_path):
    project = on_actions({"strategy": "wheel", "wheel": f"{tmp_path}/{{commit}}.whl"})
    pull = project.open_pull(harmless())
    bot.run_for(30)
    (run,) = benchmark_runs(project)
    (tmp_path / "job").write_text(shards_of(run)["shard-1"].pack())
    drperf(github, "measure", "job", "--repository", project.repo.bare.path, "--out", "out", folder=tmp_path)
    run.upload("shard-1", {file.name: file.read_text() for file in (tmp_path / "out").iterdir()})
    run.add_job("shard-1", "success")
    run.finish()
    bot.run_for(300)
    assert (pull.check, attempts(bot, project), benchmark_runs(project)) == ("pending", ["queued"], [run])
    assert "as soon as CI has built the wheel at" in pull.comment

    bot.run_for(330)
    finish_run(fleet, benchmark_runs(project)[1])
    bot.settle()
    assert pull.check == "success"


def test_the_workflows_token_downloads_the_wheels_even_of_an_old_commit(on_actions, bot, github, tmp_path):
    project = on_actions(FROM_ARTIFACT)
    build(project.repo, project.repo.trunk_sha, b"old")
    busy = project.repo.dispatch("build.yml", {})
    busy.artifacts += [busy.upload("wheel", b"newer")] * 100
    pull = project.open_pull(harmless())
    build(project.repo, pull.live.head_sha, b"new")
    bot.run_for(30)
    (run,) = benchmark_runs(project)

    (tmp_path / "job").write_text(shards_of(run)["shard-1"].pack())
    options = ("--repository", project.repo.bare.path, "--out", "out", "--repo", project.repo.full_name)
    assert (
        drperf(github, "artifacts", "job", *options, folder=tmp_path, GITHUB_TOKEN=run.token("measure")).exit_code == 0
    )
    found = {file.parent.name: file.read_bytes() for file in (tmp_path / "out").rglob("*.zip")}
    assert found == {project.tree("main"): b"old", pull.tree: b"new"}
