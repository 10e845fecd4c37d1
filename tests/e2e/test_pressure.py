"""The bot when GitHub's limits are near."""

import re

import requests

from drperf.bot.clock import DAY
from drperf.bot.github.rate_limiter import HOUR
from drperf.bot.model.jobs import JobPriority
from drperf.bot.model.writes import WritePriority
from drperf.bot.runners.kinds import RUNNERS
from tests.e2e.deployment import finish_run, workflows
from tests.e2e.world import BOT, Project, config, harmless, slow_down

FLEET = [{"name": "gpu", "kind": "actions", "device": "cpu", "jobs": 50}]


def on_actions(bot):
    bot.restart(runners=RUNNERS)
    return Project(bot, config(runners=FLEET) | workflows("drperf-benchmark.yml"))


def use_up_writes(bot, project, count=500):
    """As if they had been made evenly over the last hour."""
    ledger = bot.desk(project.repo).rate_limiter._write_log
    with bot.server.database.transaction():
        for index in range(count):
            ledger.add(bot.clock.now() - HOUR + 600 + index * (HOUR - 600) / count)


def waiting(bot):
    text = requests.get(f"{bot.server.url}/metrics").text
    return {kind: int(n) for kind, n in re.findall(r'drperf_writes_waiting\{kind="(\w+)"} ([1-9]\d*)', text)}


def test_a_backlog_shows_and_drains_in_order(bot, fleet):
    project = on_actions(bot)
    finished = project.open_pull(slow_down("encoder", by=0.10))
    bot.run_for(30)
    use_up_writes(bot, project)
    before = len(bot.writes)

    project.open_pull(harmless())
    finish_run(fleet, project.repo.runs[0])
    finished.say("@bot help")
    bot.run_for(30)
    assert bot.writes[before:] == []
    assert waiting(bot) == {"commands": 2, "checks": 1, "dispatches": 1, "comments": 1, "progress": 2}

    bot.run_for(HOUR)
    assert [
        f"{write.method} {re.sub(r'/[0-9]+$', '', write.path).rpartition('/')[2]}" for write in bot.writes[before:]
    ] == [
        *("POST comments", "POST reactions"),
        "PATCH check-runs",
        "POST dispatches",
        "PATCH comments",
        *("POST check-runs", "POST comments"),
    ]
    assert waiting(bot) == {} and finished.check == "failure"


def test_progress_that_a_verdict_overtakes_is_never_written(project, bot):
    bot.settle()
    use_up_writes(bot, project, 400)
    pull = project.open_pull(harmless())
    bot.run_for(60)

    assert [write.method for write in bot.writes] == ["POST", "POST"]
    assert pull.check == "success" and "No Failures" in pull.comment


def test_a_pass_that_no_longer_holds_is_replaced_as_urgently_as_a_verdict(project, bot, fleet):
    pull = project.open_pull(harmless())
    bot.settle()
    use_up_writes(bot, project, 460)
    fleet.shows = 0
    project.repo.push_to_trunk("Add a case", config(("encoder", "decoder", "vision")))
    bot.run_for(30)
    assert pull.check == "pending"


def test_a_restarted_server_counts_the_writes_of_the_last(project, bot):
    bot.restart(writes_per_hour=10)
    for _ in range(4):
        project.open_pull(harmless())
        bot.run_for(30)
        bot.restart(writes_per_hour=10)
    for _ in range(4):
        project.pull(1).say("@bot help")
    bot.run_for(30)
    assert len(bot.writes) == 9


def test_progress_cannot_use_up_an_hour_in_a_burst(project, bot):
    bot.settle()
    rate_limiter, spent = bot.desk(project.repo).rate_limiter, 0
    for _ in range(120):
        while not rate_limiter.wait(WritePriority.PROGRESS):
            rate_limiter.spend(WritePriority.PROGRESS)
            spent += 1
        bot.clock.sleep(5)
    assert 45 < spent <= 50


def test_prs_that_lay_idle_before_the_app_came_wait_for_those_that_are_pushed(bot, fleet, github):
    github.faults.drop_webhooks()
    project = Project(bot, config())
    idle = [project.open_pull(harmless()) for _ in range(2)]
    bot.clock.sleep(2 * DAY)
    pushed = project.open_pull(harmless())
    bot.sweep()

    assert [started.job.comparison.pairs[0].pr for started in fleet.started] == [pushed.number, 1, 2]
    assert {pull.check for pull in (*idle, pushed)} == {"success"}


def test_work_in_bulk_leaves_half_of_the_hours_requests(project, bot, github):
    pull = project.open_pull(harmless())
    bot.settle()
    github.limits.requests_per_hour = 40
    github.meter.reset()
    desk = bot.desk(project.repo)
    before = len(github.requests)
    github.faults.drop_webhooks()
    for _ in range(30):
        project.repo.edit(pull.number, "author", body=str(bot.clock.now()))
        desk.store.tasks.add("pull", bot.clock.now(), pull.number, bulk=True)
        bot.run_for(1)
    assert 20 <= sum(request.status == 200 for request in github.requests[before:]) <= 22


def test_a_large_fleet_is_polled_seldom_and_a_webhook_brings_one_job_forward(bot, fleet, github):
    project = on_actions(bot)
    pulls = [project.open_pull(harmless()) for _ in range(8)]
    bot.run_for(60)
    before = len(github.requests)
    bot.run_for(640)
    assert sum(request.path.endswith("/jobs") for request in github.requests[before:]) == 640 / 8

    before = len(github.requests)
    finish_run(fleet, project.repo.runs[0])
    bot.run_for(0)
    assert pulls[0].check == "success"
    assert sum(request.path.endswith("/jobs") for request in github.requests[before:]) == 1


def test_a_write_that_github_keeps_refusing_holds_up_no_other(project, bot, github):
    bot.settle()
    github.faults.fail("POST", "/issues/1/comments", after=False, times=None, status=422, actor=BOT)
    first, second = (project.open_pull(harmless()) for _ in range(2))
    bot.run_for(600)
    assert (first.check, second.check, len(first.comments), len(second.comments)) == ("success", "success", 0, 1)
    assert sum(request.status == 422 for request in github.requests) < 15


def test_one_push_takes_the_place_of_one_job_that_catches_up(bot, github):
    bot.restart(runners=RUNNERS)
    github.faults.drop_webhooks()
    project = Project(bot, config(runners=[FLEET[0] | {"jobs": 3}]) | workflows("drperf-benchmark.yml"))
    for _ in range(3):
        project.open_pull(harmless())
    bot.clock.sleep(2 * DAY)
    bot.server.sweep()
    bot.run_for(60)
    github.faults.clear()
    project.open_pull(harmless())
    bot.run_for(120)
    assert [run.conclusion for run in project.repo.runs] == [None, None, "cancelled", None]


def test_a_push_that_is_found_while_catching_up_is_urgent_all_the_same(project, bot, github):
    pull = project.open_pull(harmless())
    bot.settle()
    github.faults.drop_webhooks()
    pull.push(harmless())
    store = bot.desk(project.repo).store
    store.tasks.add("pull", 0, pull.number, bulk=True)
    bot.run_for(0)
    assert [job.priority for job in store.jobs.open()] == [JobPriority.AUTOMATIC]


def test_a_run_that_cannot_be_cancelled_is_tried_a_few_times_and_left(bot, github):
    project = on_actions(bot)
    pull = project.open_pull(harmless())
    bot.run_for(30)
    fault = github.faults.fail("POST", "cancel", after=False, times=None, status=500)
    project.repo.close(pull.number)
    store = bot.desk(project.repo).store
    for _ in range(10):
        store.tasks.add("jobs", 0)
        bot.run_for(1)
    assert fault.struck == 1
    bot.settle()
    assert (fault.struck, store.jobs.open()) == (5, [])


def test_a_run_that_no_runner_took_is_cancelled_before_its_retry_whatever_github_answers(bot, github):
    bot.restart(runners=RUNNERS)
    project = Project(bot, config(runners=[FLEET[0] | {"queue_timeout": "1m"}]) | workflows("drperf-benchmark.yml"))
    github.faults.fail("POST", "cancel", after=False)
    project.open_pull(harmless())
    bot.run_for(160)
    assert [run.conclusion for run in project.repo.runs] == ["cancelled", None]
