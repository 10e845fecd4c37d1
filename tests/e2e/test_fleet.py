"""The server with GitHub Actions as its runner."""

import contextlib
import json

import pytest

from drperf.bot.model.config import class_name
from drperf.bot.runners import actions_artifact
from drperf.bot.runners.kinds import RUNNERS
from drperf.bot.store.jobs import Jobs
from drperf.perf.model.evidence import Round
from tests.e2e.deployment import (
    LAX,
    TINY,
    cases_in,
    finish_run,
    finish_shard,
    measured,
    needs_act,
    shards_of,
    workflows,
)
from tests.e2e.world import Project, config, harmless, slow_down

H100 = {"name": "h100", "kind": "actions", "labels": ["self-hosted", "h100"], "shards": 2}


@pytest.fixture
def on_actions(bot):
    bot.restart(runners=RUNNERS)

    def project(files=(), runners=(H100,), **keys):
        return Project(bot, config(runners=list(runners), **keys) | workflows("drperf-benchmark.yml") | dict(files))

    return project


@pytest.fixture
def under_way(on_actions, bot):
    """A harmless PR, and the run that measures it."""
    project = on_actions(budget="1m", timeout="1s")
    pull = project.open_pull(harmless())
    bot.run_for(30)
    (run,) = project.repo.runs
    return pull, run


def test_a_preempted_bisection_keeps_the_rounds_that_its_run_uploads(on_actions, bot, fleet):
    project = on_actions(runners=[H100 | {"shards": 1}], auto={"trunk": True, "quiet_period": 0})
    for files in (None, slow_down("encoder", 0.2) | harmless()):
        commit = files and project.repo.push_to_trunk("Speed up", files)
        bot.run_for(30)
        finish_run(fleet, project.repo.runs[-1])
        bot.run_for(60)
    bisecting = project.repo.runs[-1]
    ((name, job),) = shards_of(bisecting).items()
    taken = {
        file: text
        for file, text in measured(fleet, bisecting, name).items()
        if file < "round-00002" and "round" in file
    }
    bisecting.upload(name, taken)

    project.open_pull(harmless())
    bot.run_for(200)
    finish_run(fleet, project.repo.runs[-1])
    bot.run_for(60)
    (resumed,) = shards_of(project.repo.runs[-1]).values()
    assert (job.bisects, len(resumed.rounds)) == (True, len(job.rounds) + 2)
    assert resumed.budget == job.budget - sum(Round.model_validate_json(text).seconds for text in taken.values())

    finish_run(fleet, project.repo.runs[-1])
    bot.run_for(60)
    assert ["1 of 2 hunks" in each["body"] for each in project.repo.commit_comments[commit]] == [True]


def test_a_finished_shard_shows_while_the_other_still_runs(on_actions, bot, fleet):
    project = on_actions()
    pull = project.open_pull(slow_down("encoder", by=0.5))
    bot.run_for(30)
    (run,) = project.repo.runs
    assert cases_in(run) == [["encoder"], ["decoder"]]
    assert run.inputs["id"] in run.display_title

    finish_shard(fleet, run, "shard-1")
    bot.run_for(40)
    assert "New Failure" in pull.comment and "Pending" in pull.comment

    finish_shard(fleet, run, "shard-2")
    bot.settle()
    assert pull.check == "failure" and "Pending" not in pull.comment
    assert f"/actions/runs/{run.id}" in pull.comment
    assert (project.repo.runs, run.conclusion) == ([run], None)


@pytest.mark.parametrize("took_effect", [True, False])
def test_a_lost_reply_to_a_dispatch_gives_one_run(on_actions, bot, github, fleet, took_effect):
    project = on_actions()
    github.faults.stall_search_index()
    fault = github.faults.fail("POST", "/dispatches", after=took_effect)
    pull = project.open_pull(harmless())
    bot.run_for(200)
    (run,) = project.repo.runs

    finish_run(fleet, run)
    bot.settle()
    assert (fault.struck, pull.check, project.repo.runs) == (1, "success", [run])


def test_the_run_that_a_dispatch_names_is_followed_though_no_list_has_it(on_actions, bot, github, fleet):
    project = on_actions()
    github.faults.list_runs_late(10**6)
    measured_pull = project.open_pull(harmless())
    bot.run_for(30)
    finish_run(fleet, project.repo.runs[0])
    bot.settle()
    closed = project.open_pull(harmless())
    bot.run_for(30)
    project.repo.close(closed.number)
    bot.settle()
    assert (measured_pull.check, [run.conclusion for run in project.repo.runs]) == ("success", ["success", "cancelled"])


def test_an_enterprise_server_names_no_run_and_gets_one_dispatch_however_late_it_is_listed(
    on_actions, bot, github, fleet
):
    github.limits.enterprise_server = True
    project = on_actions(workflows("drperf-benchmark.yml", host="github.example.com"))
    github.faults.list_runs_late(200)
    pull = project.open_pull(harmless())
    bot.run_for(150)
    (run,) = project.repo.runs

    finish_run(fleet, run)
    bot.settle()
    assert (pull.check, project.repo.runs) == ("success", [run])


class Forgetful(RUNNERS["actions"]):
    """The first call that starts a run fails just afterwards, so its handle is never stored."""

    repo = None

    def start(self, ticket, again):
        return self.forget(super().start, ticket, again)

    def poll(self, ticket, handle):
        return self.forget(super().poll, ticket, handle)

    def forget(self, call, *args):
        before = len(self.repo.runs)
        result = call(*args)
        if (before, len(self.repo.runs)) == (0, 1):
            raise OSError("killed")
        return result


@pytest.fixture
def forgetful(on_actions, bot, github, monkeypatch):
    project = on_actions()
    monkeypatch.setattr(Forgetful, "repo", project.repo)
    bot.restart(runners={"actions": Forgetful})
    github.faults.list_runs_late(60)
    return project.open_pull(harmless())


@pytest.mark.parametrize("first_try", [None, 502, 429])
def test_a_server_that_died_just_after_dispatching_adopts_the_run(forgetful, bot, github, fleet, first_try):
    if first_try:
        github.faults.fail("POST", "/dispatches", after=False, status=first_try)
    bot.run_for(240)
    (run,) = forgetful.repo.runs
    finish_run(fleet, run)
    bot.settle()
    assert forgetful.check == "success"


def test_a_start_that_is_repeated_knows_its_run_whatever_rounds_came_in_between(forgetful, bot, clock):
    while not forgetful.repo.runs:
        bot.run_for(1)
    store = bot.desk(forgetful.repo).store
    (attempt,) = store.jobs.open()
    comparison = store.jobs.content(attempt).comparison
    other = [
        Round(id="0", case=case.key, runner=comparison.runner, samples=(), seconds=seconds)
        for case, seconds in zip(comparison.cases, (1, 9), strict=True)
    ]
    store.rounds.add(other, attempt, clock.now())
    bot.run_for(300)
    assert attempt.state == "starting" and len(forgetful.repo.runs) == 1


def test_a_job_that_the_server_cannot_handle_fails_alone(project, bot, monkeypatch):
    broken, sound = project.open_pull(harmless()), project.open_pull(harmless())
    content = Jobs.content

    def unreadable(jobs, attempt):
        if broken.number in attempt.pulls:
            raise ValueError("unreadable")
        return content(jobs, attempt)

    monkeypatch.setattr(Jobs, "content", unreadable)
    for _ in range(30):
        with contextlib.suppress(ValueError):
            bot.settle()
    assert (broken.check, sound.check) == ("failure", "success")
    assert "the server cannot handle the job" in broken.comment


def test_a_run_that_was_never_recorded_is_cancelled_with_its_pr(forgetful, bot):
    bot.run_for(10)
    forgetful.repo.close(forgetful.number)
    bot.settle()
    assert [run.conclusion for run in forgetful.repo.runs] == ["cancelled"]


def spoil(kind, run, files):
    first = next(iter(files))
    content = {
        "no zip": b"PK\x03\x04 and then nothing",
        "oversized": b"0" * (actions_artifact.MAX_PACKED_BYTES + 1),
        "unfinished": {first: files[first]},
    }.get(kind, files)
    if kind not in ("missing", "dead runner"):
        run.upload("shard-2", content, expired=kind == "expired")
    run.add_job("shard-2", "failure" if kind in ("dead runner", "unfinished") else "success")


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("dead runner", "ended with `failure` and left no artifact"),
        ("unfinished", "ended with `failure` before the measuring did"),
        ("missing", "left no artifact"),
        ("expired", "has expired"),
        ("oversized", "is larger than"),
        ("no zip", "not a sound zip"),
    ],
)
def test_only_the_failed_shard_is_retried(under_way, bot, fleet, monkeypatch, caplog, kind, reason):
    monkeypatch.setattr(actions_artifact, "MAX_PACKED_BYTES", 2**16)
    caplog.set_level("INFO", "drperf.bot.tasks.advance_job")
    pull, run = under_way
    finish_shard(fleet, run, "shard-1")
    spoil(kind, run, measured(fleet, run, "shard-2"))
    run.finish()
    bot.run_for(130 if kind == "missing" else 30)

    _, retry = pull.repo.runs
    assert any(reason in getattr(record, "reason", "") for record in caplog.records)
    assert (pull.check, cases_in(retry)) == ("pending", [["decoder"]])
    assert len(shards_of(retry)["shard-1"].rounds) == (kind == "unfinished")
    finish_run(fleet, retry)
    bot.settle()
    assert pull.check == "success"


def test_a_commands_retry_repeats_only_the_failed_shard_too(under_way, bot, fleet):
    pull, run = under_way
    finish_run(fleet, run)
    bot.settle()
    pull.say("@bot benchmark")
    bot.run_for(10)
    asked = pull.repo.runs[-1]
    finish_shard(fleet, asked, "shard-1")
    asked.finish("failure")
    bot.run_for(30)

    assert len(cases_in(asked)) == 2
    assert cases_in(pull.repo.runs[2]) == cases_in(asked)[1:]


def test_a_download_that_fails_once_costs_no_retry(under_way, bot, github, fleet):
    pull, run = under_way
    fault = github.faults.fail("GET", r"/artifacts/\d+/zip")
    finish_run(fleet, run)
    bot.settle()
    assert (fault.struck, pull.check, pull.repo.runs) == (1, "success", [run])


def test_a_runner_that_hangs_is_cancelled_by_force(under_way, bot, fleet, clock):
    pull, run = under_way
    finish_shard(fleet, run, "shard-1")
    run.add_job("shard-2")
    run.ignores_cancel = True
    bot.run_for(20)
    clock.sleep(600)
    bot.run_for(0)
    assert run.conclusion is None

    clock.sleep(int(run.inputs["minutes"]) * 60)
    bot.run_for(30)
    assert (run.conclusion, cases_in(pull.repo.runs[1])) == ("cancelled", [["decoder"]])


def test_runs_that_stay_queued_end_in_no_result(on_actions, bot):
    pull = on_actions(runners=[H100 | {"queue_timeout": "1m"}]).open_pull(harmless())
    bot.settle()
    assert [run.conclusion for run in pull.repo.runs] == ["cancelled"] * 3
    assert (pull.check, pull.record.outcome) == ("failure", "no_result")
    assert "no runner with the labels self-hosted, h100" in pull.comment


def test_a_push_cancels_the_run_that_it_made_stale(under_way, bot):
    pull, _ = under_way
    pull.push(harmless())
    bot.run_for(30)
    assert [run.conclusion for run in pull.repo.runs] == ["cancelled", None]


def test_a_stale_run_is_cancelled_even_if_github_lists_it_late(on_actions, bot, github):
    project = on_actions()
    github.faults.list_runs_late(100)
    github.faults.fail("POST", "/dispatches")
    pull = project.open_pull(harmless())
    bot.run_for(10)
    project.repo.close(pull.number)
    bot.settle()
    assert [run.conclusion for run in project.repo.runs] == ["cancelled"]


def test_a_dispatch_that_was_put_off_is_not_sent_for_a_closed_pr(on_actions, bot, github):
    project = on_actions()
    fault = github.faults.fail("POST", "/dispatches", after=False, status=429)
    pull = project.open_pull(harmless())
    bot.run_for(10)
    project.repo.close(pull.number)
    bot.settle()
    assert (fault.struck, project.repo.runs) == (1, [])


def test_a_missing_workflow_is_named_on_the_pr(on_actions, bot):
    pull = on_actions(runners=[H100 | {"workflow": "absent.yml"}]).open_pull(harmless())
    bot.settle()
    assert pull.record.outcome == "no_result"
    assert "absent.yml" in pull.comment and "drperf doctor" in pull.comment


def test_each_class_has_its_own_run_and_its_own_verdict(on_actions, bot, fleet):
    project = on_actions(runners=[H100, {"name": "cpu", "kind": "actions", "labels": ["cpu"], "device": "cpu"}])
    pull = project.open_pull(harmless())
    bot.run_for(30)
    runs = {json.loads(run.inputs["labels"])[-1]: run for run in project.repo.runs}
    assert runs.keys() == {"h100", "cpu"}
    for name, run in runs.items():
        assert {class_name(job.comparison.runner) for job in shards_of(run).values()} == {name}

    finish_run(fleet, runs["h100"])
    bot.run_for(30)
    assert pull.check == "pending"
    finish_run(fleet, runs["cpu"])
    bot.settle()
    assert pull.check == "success"


@needs_act
def test_the_shipped_workflow_measures_two_shards_with_real_torch(on_actions, bot):
    entries = [{"name": n, "model": f"{n}.py:model", "inputs": f"{n}.py:inputs", "sizes": {"batch": 8}} for n in "ab"]
    policy = {"cases": entries, "auto": {"trunk": False}, "backend": "eager", "modes": ["backed"], "thresholds": LAX}
    policy["runners"] = [H100 | {"device": "cpu"}]
    project = on_actions({"a.py": TINY, "b.py": TINY, ".github/drperf.yml": json.dumps(policy)})
    pull = project.open_pull({"b.py": TINY.replace("Linear(4, 4)", "Linear(5, 4)")})
    bot.run_for(30)
    (run,) = project.repo.runs

    assert run.execute() == "success", run.log
    bot.settle()
    assert {job.name: job.labels for job in run.jobs} == dict.fromkeys(("shard-1", "shard-2"), H100["labels"])
    assert (pull.check, pull.findings, project.repo.runs) == ("failure", {("b", "status", "real")}, [run])
    assert "New Failure" in pull.comment and "shapes cannot be multiplied" in pull.comment
