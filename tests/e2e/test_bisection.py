"""The bot bisects trunk by itself and on command, and tells the right people once."""

import pytest

from drperf.bot.clock import DAY
from drperf.bot.model.jobs import JobPriority
from tests.e2e.simulation import SteadyFleet
from tests.e2e.world import BOT, Project, config, effect, harmless, slow_down

SLOW = slow_down("encoder", 0.2, name="slow", mode="backed")
MENDED = dict.fromkeys(SLOW)


@pytest.fixture
def fleet():
    return SteadyFleet()


def watched(bot, **auto):
    project = Project(bot, config(auto={"trunk": True, **auto}))
    bot.settle()
    return project


def pad(project, count):
    return [project.repo.push_to_trunk("Something else", effect("decoder", by=0)) for _ in range(count)]


def on_commit(project, commit):
    return [comment["body"] for comment in project.repo.commit_comments[commit]]


def culprits(project):
    return project.bot.desk(project.repo).store.bisections.culprits("local")


def test_the_pr_that_landed_a_slowdown_is_told_once_and_then_of_the_recovery(bot):
    project = watched(bot)
    innocent, guilty = project.open_pull(harmless()), project.open_pull(SLOW | harmless())
    parent = pad(project, 3)[-1]
    commit = project.repo.merge(guilty.number, method="squash")
    project.repo.merge(innocent.number)
    bot.settle()

    (notice,) = guilty.replies
    assert notice.startswith("### ❌ This PR made trunk worse\n\n@author, Dr. Perf bisected 5 commits of trunk")
    assert f"drperf compare {parent[:12]} {commit[:12]} --only encoder --modes backed" in notice
    assert "1 of 2 hunks is enough" in notice
    assert f"/blob/{commit}/effects/slow.json#L1" in notice
    assert not innocent.replies
    (blame,) = culprits(project)
    assert (blame.commit, blame.pull, blame.change) == (commit, guilty.number, pytest.approx(0.2, abs=0.01))
    assert [case.name for case in bot.fleet.bisections[0].job.comparison.cases] == ["encoder"]

    bot.restart()
    project.repo.push_to_trunk("Mend a part of it", slow_down("encoder", 0.1, name="slow", mode="backed"))
    bot.settle()
    assert guilty.replies == [notice]

    mended = project.repo.push_to_trunk("Mend the rest", MENDED)
    bot.settle()
    pad(project, 1)
    bot.settle()
    _, recovery = guilty.replies
    assert recovery.startswith("### ✅ Trunk has recovered")
    assert mended[:12] in recovery
    assert [blame.recovered for blame in culprits(project)] == [mended]
    assert len(bot.fleet.bisections) == 1


def test_a_ghstack_landing_is_traced_to_its_pr(bot):
    project = watched(bot)
    lower, upper = project.submit_stack(effect("decoder", error="no kernel for <b>@all</b>"), harmless())
    project.clone.land(upper.number)
    bot.settle()

    (notice,) = lower.replies
    assert "no kernel" in notice
    assert "<b>@all" not in "".join(notice.split("`")[::2])
    assert not upper.replies
    assert {(blame.pull, blame.metric) for blame in culprits(project)} == {(lower.number, "status")}


def test_a_direct_push_is_told_on_its_commit_whatever_its_message_names(bot):
    project = watched(bot)
    bystander = project.open_pull(harmless(), draft=True)
    message = f"Speed up (#{bystander.number})\n\nPull-Request: https://github.com/other/repo/pull/{bystander.number}"
    commit = project.repo.push_to_trunk(message, SLOW)
    bot.settle()
    jobs = len(bot.fleet.started)
    project.repo.push_to_trunk("Revert it", MENDED)
    bot.settle()

    notice, recovery = on_commit(project, commit)
    assert "This commit made trunk worse" in notice
    assert "Trunk has recovered" in recovery
    assert not bystander.replies
    assert [each.on_trunk for each in bot.fleet.started[jobs:]] == [True]  # an exact revert needs no check


def test_an_issue_is_opened_where_github_refuses_a_comment_on_the_commit(bot):
    project = watched(bot)
    project.repo.access_to_comment_on_commits = "write"
    commit = project.repo.push_to_trunk("Speed up", SLOW)
    bot.settle()
    project.repo.push_to_trunk("Revert it", MENDED)
    bot.settle()

    (issue,) = project.repo.issues.values()
    assert (issue.author, issue.title) == (BOT, f"Commit {commit[:12]} made trunk worse")
    assert "drperf compare" in issue.body
    assert ["Trunk has recovered" in comment.body for comment in issue.comments] == [True]


@pytest.mark.parametrize(("landed", "is_waived"), [(0.2, True), (0.5, False)])
def test_a_waived_regression_is_recorded_and_tells_nobody_unless_it_grew(bot, landed, is_waived):
    project = watched(bot)
    pull = project.open_pull(SLOW)
    bot.settle()
    pull.command("@bot waive encoder --reason 'worth it'")
    pull.push(slow_down("encoder", landed, name="slow", mode="backed") | harmless())
    project.repo.merge(pull.number)
    bot.settle()

    (blame,) = culprits(project)
    assert (blame.pull, blame.waived, bool(blame.hunks)) == (pull.number, is_waived, not is_waived)
    assert len(pull.replies) == (not is_waived)


def test_nothing_is_bisected_when_trunk_stays_the_same_or_the_case_is_quarantined(bot):
    quarantine = [{"case": "encoder", "reason": "noisy", "until": "2999-01-01"}]
    project = Project(bot, config(auto={"trunk": True}, quarantine=quarantine))
    for files in (effect("decoder", by=0), slow_down("encoder", 0.05), effect("decoder", by=0.005)):
        bot.settle()
        project.repo.push_to_trunk("A change", files)
    bot.settle()

    assert sum(each.on_trunk for each in bot.fleet.started) == 4
    assert not bot.fleet.bisections


def test_a_step_that_one_noisy_run_could_not_show_is_bisected_once_the_trend_does(bot, monkeypatch):
    monkeypatch.setattr("drperf.bot.tasks.advance_job.moves_of", lambda *_: [])
    project = watched(bot)
    commits = []
    for files in (effect("decoder", by=0), SLOW, effect("decoder", by=0), effect("decoder", by=0)):
        commits.append(project.repo.push_to_trunk("A change", files))
        bot.settle()

    assert [blame.commit for blame in culprits(project)] == [commits[1]]
    assert len(bot.fleet.bisections) == 1


def test_a_pr_preempts_a_bisection_which_then_resumes_from_its_rounds(bot):
    project = watched(bot, quiet_period=0)
    pad(project, 6)
    commit = project.repo.push_to_trunk("Speed up", SLOW)
    while not bot.fleet.bisections:
        bot.run_for(1)
    bot.fleet.shows = 3
    bot.run_for(20)
    assert [attempt.priority for attempt in bot.desk(project.repo).store.jobs.open()] == [max(JobPriority)]

    pull = project.open_pull(effect("decoder", by=0))
    bot.run_for(20)
    first = bot.fleet.bisections[0]
    assert first.cancelled
    bot.fleet.shows = None
    bot.settle()

    assert pull.check == "success"
    assert len(bot.fleet.bisections[1].job.rounds) == len(first.job.rounds) + 3
    assert len(on_commit(project, commit)) == 1


def test_the_days_budget_holds_and_the_search_goes_on_the_next_day(bot):
    project = watched(bot, bisect_budget="30s")
    pad(project, 20)
    commit = project.repo.push_to_trunk("Speed up", SLOW)
    pad(project, 11)
    bot.settle()
    (first,) = bot.fleet.bisections
    assert sum(taken.seconds for taken in first.rounds) == 30
    assert not on_commit(project, commit)

    for _ in range(3):
        bot.clock.sleep(DAY)
        bot.settle()
    assert 1 < len(bot.fleet.bisections) <= 4
    assert len(on_commit(project, commit)) == 1


def test_with_bisection_off_a_command_finds_the_latest_regression(bot):
    project = watched(bot, bisect=False)
    pull = project.open_pull(harmless())
    bot.settle()
    pull.command("@bot bisect")
    assert "trunk has no known regression" in pull.replies[-1]
    commit = project.repo.push_to_trunk("Speed up", SLOW)
    pad(project, 2)
    bot.settle()
    assert not bot.fleet.bisections

    pull.command("@bot bisect")
    assert pull.replies[-1].startswith(f"### ❌ 1 culprit: {commit[:7]}\n\n@maintainer, Dr. Perf bisected 3 commits")
    assert len(on_commit(project, commit)) == 1


def test_a_named_range_is_answered_on_a_closed_pr_and_tells_nobody_else(bot, project):
    pull, good = project.open_pull(harmless(), draft=True), project.repo.trunk_sha
    project.repo.close(pull.number)
    first = project.repo.push_to_trunk("Speed up", SLOW)
    between = pad(project, 2)[-1]
    second = project.repo.push_to_trunk("Break it", effect("decoder", error="no kernel"))
    pad(project, 1)

    pull.command(f"@bot bisect {good[:8]}..{second}")
    assert pull.replies[-1].startswith(f"### ❌ 2 culprits: {first[:7]}, {second[:7]}")
    assert not on_commit(project, first) + on_commit(project, second)
    pull.command(f"@bot bisect {first} {between} --only encoder")
    assert pull.replies[-1].startswith("### ✅ No regression")

    jobs = len(bot.fleet.started)
    for command, user, answer in [
        (f"bisect {second} {good}", "maintainer", "is not an earlier commit"),
        ("bisect nowhere", "maintainer", "no branch, tag or commit `nowhere`"),
        (f"bisect {good} --only decodr", "maintainer", "decoder"),
        (f"bisect {good}", "stranger", "needs write access"),
    ]:
        project.repo.set_permission("stranger", "read")
        pull.command(f"@bot {command}", user)
        assert answer in pull.replies[-1]
    assert len(bot.fleet.started) == jobs


def test_on_a_blocked_pr_it_finds_the_hunks_and_changes_no_verdict(bot, project):
    others = {name: text for _ in range(5) for name, text in effect("encoder", by=0).items()}
    lower, upper = project.submit_stack(SLOW | others, harmless())
    bot.settle()
    comment = lower.comment

    upper.command("@bot bisect")
    assert f"comes from #{lower.number}" in upper.replies[-1]
    lower.command("@bot bisect")

    (answer,) = lower.replies
    assert "1 of 6 hunks is enough" in answer
    assert "`effects/slow.json:1`" in answer
    assert (lower.check, lower.comment, culprits(project)) == ("failure", comment, [])


@pytest.mark.parametrize("how", ["cancel", "push", "death"])
def test_a_bisection_that_was_asked_for_ends(bot, project, how):
    pull = project.open_pull(SLOW | harmless())
    bot.settle()
    bot.fleet.shows, bot.fleet.deaths = 0, 3 * (how == "death")
    pull.say("@bot bisect")
    bot.run_for(30)
    if how == "cancel":
        pull.say("@bot cancel")
    elif how == "push":
        pull.push(MENDED)
    bot.run_for(120)

    assert not bot.desk(project.repo).store.bisections.open()
    assert bot.fleet.bisections[-1].cancelled == (how != "death")
    assert ["could not be run on `local`: " in reply for reply in pull.replies] == [True] * (how == "death")


def test_a_cherry_pick_is_told_on_the_pr_that_merged_it_and_not_on_its_trailers(bot):
    project = watched(bot)
    original = project.open_pull(harmless(), draft=True)
    project.repo.close(original.number)
    trailer = f"Pull-Request: https://github.com/acme/models/pull/{original.number}"
    project.repo.push("reland", f"Reland\n\n{trailer}", SLOW, start="main")
    reland = project.pull(project.repo.open_pull("reland", "Reland", "main", user="author"))
    project.repo.merge(reland.number, method="rebase")
    bot.settle()

    assert (len(reland.replies), original.replies) == (1, [])


def test_each_runner_classes_culprit_joins_the_one_comment_and_recovery_waits_for_all(bot):
    runners = [{"name": name, "device": device} for name, device in (("a", "cpu"), ("b", "cuda"))]
    skip = [{"case": c, "device": d, "reason": "no"} for c, d in (("decoder", "cpu"), ("encoder", "cuda"))]
    project = Project(bot, config(auto={"trunk": True}, runners=runners, skip=skip))
    bot.settle()
    crash = effect("decoder", error="no kernel")
    pull = project.open_pull(SLOW | crash)
    project.repo.merge(pull.number)
    bot.settle()
    (notice,) = pull.replies
    assert all(words in notice for words in ("on `a`", "on `b`", "slower", "no kernel", "Found since"))

    for files, count in ((MENDED, 1), (dict.fromkeys(crash), 2)):
        project.repo.push_to_trunk("Mend one", files | harmless())
        bot.settle()
        assert len(pull.replies) == count


def test_a_slowdown_that_lands_while_the_case_is_broken_is_shown_as_a_range(bot):
    project = watched(bot)
    broken = effect("encoder", error="invalid syntax", cause="load")
    for files in (broken, SLOW, dict.fromkeys(broken)):
        project.repo.push_to_trunk("A change", files)
        bot.settle()

    (left,) = bot.desk(project.repo).store.bisections.undecided("local")
    assert (left.range.commits, left.range.metric, left.range.bad) == (3, "latency", project.repo.trunk_sha)
    assert [blame.metric for blame in culprits(project)] == ["status"] * 2


def test_a_bisection_outlasts_an_outage_of_the_runner(bot):
    project = watched(bot)
    commit = project.repo.push_to_trunk("Speed up", SLOW)
    while not bot.fleet.bisections:
        bot.run_for(1)
    bot.fleet.deaths = 3
    bot.settle()
    assert not on_commit(project, commit)

    bot.clock.sleep(3600)
    bot.settle()
    assert len(on_commit(project, commit)) == 1


def test_a_waiver_of_all_that_a_push_ended_silences_nothing(bot):
    project = watched(bot)
    pull = project.open_pull(SLOW)
    bot.settle()
    pull.command("@bot waive --all --reason 'in a hurry'")
    pull.push(harmless())
    bot.settle()
    project.repo.merge(pull.number)
    bot.settle()

    assert len(pull.replies) == 1


@pytest.mark.parametrize(("mended", "recovered"), [("older", []), ("newer", ["newer"])])
def test_with_two_culprits_only_the_one_that_was_mended_recovers(bot, mended, recovered):
    project, commits = watched(bot), {}
    for name in ("older", "newer"):
        commits[name] = project.repo.push_to_trunk(name, slow_down("encoder", 0.2, name=name, mode="backed"))
        bot.settle()
    message = f"Revert\n\nThis reverts commit {commits[mended]}."
    project.repo.push_to_trunk(message, {f"effects/{mended}.json": None} | harmless())
    bot.settle()

    assert [name for name, commit in commits.items() if len(on_commit(project, commit)) == 2] == recovered


def test_a_failure_that_comes_and_goes_is_bisected_once(bot):
    project = watched(bot)
    commit = project.repo.push_to_trunk("A race", effect("encoder", error="a race", chance=0.5, mode="backed"))
    for _ in range(5):
        bot.settle()
        pad(project, 1)
    bot.settle()

    assert [(blame.commit, blame.recovered) for blame in culprits(project)] == [(commit, None)]
    assert len(bot.fleet.bisections) == 1


def test_hunks_that_the_budget_left_for_the_next_day_join_the_comment(bot):
    project = watched(bot, bisect_budget="30s")
    pull = project.open_pull(SLOW | {name: text for _ in range(8) for name, text in effect("decoder", by=0).items()})
    project.repo.merge(pull.number, method="squash")
    bot.settle()
    assert "No hunk is named" in pull.replies[0]

    for _ in range(3):
        bot.clock.sleep(DAY)
        bot.settle()
    (notice,) = pull.replies
    assert "1 of 9 hunks is enough" in notice


def test_a_team_can_have_a_comment_only_where_there_is_a_finding(bot):
    project = Project(bot, config(auto={"comment": "findings"}))
    quiet, slow = project.open_pull(effect("encoder", by=0)), project.open_pull(SLOW)
    bot.settle()
    assert (quiet.check, quiet.comments) == ("success", [])
    assert (slow.check, "encoder" in slow.comment) == ("failure", True)

    slow.push(MENDED | harmless())
    bot.settle()
    assert "Nothing blocks" in slow.comment
