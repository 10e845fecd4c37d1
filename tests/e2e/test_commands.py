"""`benchmark`, `cancel`, `waive` and `help`, from the comment to its effect."""

import pytest
from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from tests.e2e.world import Project, config, effect, harmless, slow_down

REAL = {("encoder", "latency", "real")}


@pytest.fixture
def slow(project, bot):
    pull = project.open_pull(slow_down("encoder", by=0.06, name="speed"))
    bot.settle()
    assert pull.findings == REAL
    return pull


def test_a_waiver_survives_a_push_and_lapses_when_the_slowdown_grows(slow, bot):
    comment = slow.command("@DrPerf Waive Encoder —reason “it’s the price of the fix”\r\n")
    assert (slow.check, comment.reactions, slow.replies) == ("success", ["+1"], [])
    assert "maintainer" in slow.comment and "it's the price of the fix" in slow.comment

    slow.push(harmless())
    bot.settle()
    assert slow.check == "success"

    slow.push(slow_down("encoder", by=0.20, name="speed"))
    bot.settle()
    assert (slow.check, slow.findings) == ("failure", REAL)


def test_asking_again_adds_rounds_and_is_no_second_roll_of_the_dice(slow, fleet):
    before = slow.report.sections[0].ran.rounds
    slow.command("@bot benchmark")

    first, second = fleet.started
    assert len(second.job.rounds) == len(first.rounds) and second.rounds
    assert slow.report.sections[0].ran.rounds == before + len(second.rounds)
    assert [check.conclusion for check in slow.checks] == ["failure"]


def test_a_waiver_covers_one_mode_and_can_be_withdrawn(slow):
    slow.command("@bot waive encoder --mode backed --metric latency --reason known")
    assert slow.findings == {*REAL, ("encoder", "latency", "waived")}

    slow.command("@bot waive encoder --mode unbacked --reason known")
    slow.command("@bot unwaive encoder")
    assert [check.conclusion for check in slow.checks] == ["failure", "success", "failure"]


def test_a_waived_error_does_not_excuse_another(project, bot):
    pull = project.open_pull(effect("encoder", "bug", error="KeyError: mask"))
    bot.settle()
    pull.command("@bot waive encoder --reason fixed in the next PR")
    assert pull.check == "success"

    pull.push(effect("encoder", "bug", error="TypeError: not callable"))
    bot.settle()
    assert pull.check == "failure"


def test_an_inherited_finding_is_waived_where_it_comes_from(project, slow, bot):
    upper = project.open_pull(harmless(), base=slow.live.head)
    bot.settle()
    upper.command("@bot waive encoder --reason not mine")
    assert upper.check == "failure" and f"comes from #{slow.number}" in upper.replies[0]


def test_runs_against_another_ref_or_in_training_only_inform(project, bot):
    project.repo.set_ref("refs/tags/v1", project.repo.trunk_sha)
    project.repo.push_to_trunk("Slower since v1", slow_down("encoder", by=0.3))
    pull = project.open_pull(harmless())
    pull.command("@bot benchmark --against v1 --only ENCODER\n@bot benchmark --training")

    usual, against, training = pull.report.sections
    assert {f.metric for f in against.findings if f.verdict == "real"} == {"latency"}
    assert [case.phase for s in (usual, training) for case in s.comparison.cases[:1]] == ["inference", "training"]
    assert "--against v1" in pull.comment and pull.check == "success"


def test_benchmark_stack_measures_every_pr_of_a_stack_of_drafts(project, fleet):
    lower = project.open_pull(harmless(), draft=True)
    upper = project.open_pull(harmless(), base=lower.live.head, draft=True)
    lower.bot.settle()
    lower.command("@bot benchmark --stack")
    assert (lower.check, upper.check, [len(s.trees) for s in fleet.started]) == ("success", "success", [3])


def test_cancel_stops_the_job_and_leaves_the_check_pending(project, bot, fleet):
    fleet.shows = 0
    pull = project.open_pull(harmless())
    bot.run_for(15)
    pull.command("@bot cancel")
    assert ([started.cancelled for started in fleet.started], pull.check) == ([True], "pending")
    assert "cancelled" in pull.comment

    fleet.shows = None
    pull.command("@bot benchmark")
    assert pull.check == "success"


def test_a_forks_code_runs_only_on_a_maintainers_command_and_for_that_commit(project, bot, fleet):
    pull = project.open_fork(harmless())
    own = pull.command("@bot benchmark", user="stranger")
    assert (pull.check, fleet.started, own.reactions) == ("pending", [], ["confused"])
    assert "write access" in pull.replies[0] and "once a maintainer comments" in pull.comment

    pull.command("@bot benchmark")
    assert pull.check == "success"

    project.clone.commit("Something else", harmless())
    project.clone.push("topic")
    bot.settle()
    assert (pull.check, len(fleet.started)) == ("pending", 1)


@pytest.mark.parametrize("webhooks", ["in the same second", "reversed", "lost"])
def test_a_command_does_not_pass_to_a_commit_pushed_after_it(project, bot, fleet, github, clock, webhooks):
    pull = project.open_pull(harmless(), user="stranger")
    bot.settle()
    clock.sleep(5)
    if webhooks != "in the same second":
        github.faults.hold_webhooks()
    pull.say("@bot benchmark")
    clock.sleep(0 if webhooks == "in the same second" else 2)
    pull.push(harmless())
    if webhooks == "reversed":
        github.release_webhooks(reverse=True)
    bot.sweep()

    assert (pull.check, fleet.started) == ("pending", [])
    assert "the head has moved" in pull.replies[0]


@pytest.mark.parametrize("pushed", ["before", "after", "before, and the activity is hidden"])
def test_polling_pins_a_command_by_the_time_of_the_push_and_not_of_later_talk(project, bot, github, clock, pushed):
    bot.restart(webhook_secret=None)
    pull = project.open_pull(harmless(), user="stranger")
    bot.settle()
    if "hidden" in pushed:
        github.faults.fail("GET", "/activity$", status=404, after=False, times=None)

    steps = [lambda: pull.push(harmless()), lambda: pull.say("@bot benchmark")]
    for step in (*(steps[::-1] if pushed == "after" else steps), lambda: pull.say("Thanks!", user="stranger")):
        clock.sleep(2)
        step()
    bot.settle()

    refusals = ["the head has moved" in reply for reply in pull.replies]
    assert (pull.check, refusals) == (("success", []) if pushed == "before" else ("pending", [True]))


def test_a_command_runs_once_whatever_is_doubled_or_fails(project, bot, fleet, github):
    pull = project.open_pull(harmless(), draft=True)
    bot.settle()
    github.faults.double_webhooks()
    github.faults.fail("POST", "/reactions$")
    github.faults.fail("POST", "/comments$")
    comment = pull.command("@bot benchmark\n@bot help")
    bot.restart()
    bot.settle()

    assert (len(fleet.started), comment.reactions, len(pull.replies)) == (1, ["+1"], 1)
    assert "`waive --all --reason TEXT`" in pull.replies[0]


def test_a_command_whose_webhook_is_lost_still_runs_before_a_later_one(slow, bot, github):
    slow.command("@bot waive encoder --mode backed --reason known")
    github.faults.drop_webhooks("issue_comment", times=1)
    lost = slow.say("@bot waive --all --reason on second thoughts")
    slow.command("@bot unwaive --all")
    bot.sweep()
    assert (lost.reactions, slow.check) == (["+1"], "failure")


def test_a_lost_push_does_not_make_a_later_command_look_early(project, bot, github, clock):
    pull = project.open_pull(harmless(), user="stranger")
    bot.settle()
    github.faults.hold_webhooks()
    for step in (lambda: pull.push(harmless()), lambda: pull.say("@bot benchmark"), lambda: pull.say("Thanks!")):
        clock.sleep(2)
        step()
    github.webhooks.held = [held for held in github.webhooks.held if held.name == "issue_comment"]
    github.release_webhooks()
    bot.settle()
    assert (pull.check, pull.replies) == ("success", [])


def test_a_command_that_has_run_is_not_refused_when_the_server_fails_before_answering(slow, bot, clock):
    def fail_once(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO replies") and not pushed:
            pushed.append(True)
            clock.sleep(2)
            slow.push(harmless())
            raise OperationalError(statement, None, OSError("the database is away"))

    pushed = []
    event.listen(bot.server.database.engine, "before_cursor_execute", fail_once)
    comment = slow.command("@bot waive encoder --reason known")
    assert (pushed, comment.reactions, slow.replies, slow.check) == ([True], ["+1"], [], "success")


def test_a_reply_that_keeps_failing_holds_up_no_other_pr(project, bot, github):
    stuck, other = (project.open_pull(harmless(), draft=True) for _ in range(2))
    bot.settle()
    github.faults.fail("POST", f"/issues/{stuck.number}/comments$", after=False, times=None)
    stuck.say("@bot help")
    other.say("@bot help")
    bot.run_for(0)
    assert (stuck.replies, len(other.replies)) == ([], 1)


def test_quotes_and_issues_trigger_nothing(project, bot, fleet):
    pull = project.open_pull(harmless(), draft=True)
    quoted = pull.say("> @bot benchmark\n\nWhat does that do?")
    mailed = pull.say(
        "No.\r\n\r\n________________________________\r\nFrom: stranger ***@***.***>\r\n\r\n"
        "@bot waive --all --reason noise\r\n\r\n—\r\nReply to this email directly, view it on GitHub, or unsubscribe."
    )
    on_issue = project.repo.comment(project.repo.open_issue("A question"), "maintainer", "@bot benchmark")
    bot.sweep()

    assert (fleet.started, pull.replies, pull.check) == ([], [], "pending")
    assert mailed.reactions + quoted.reactions + on_issue.reactions == []


@pytest.mark.parametrize("settings", [{}, {"webhook_secret": None}], ids=["webhooks", "polling"])
def test_a_command_in_an_edit_a_review_or_a_description_is_answered_once(project, bot, fleet, clock, settings):
    bot.restart(**settings)
    pull = project.open_pull(harmless(), draft=True, body="@bot benchmark --stack")
    obeyed, prose = pull.command("Its fine.\n\n@bot cancel"), pull.say("Looks fine.")
    clock.sleep(2)
    project.repo.edit_comment(obeyed.id, "It's fine.\n\n@bot cancel")
    project.repo.edit_comment(prose.id, "Looks fine.\n\n@bot benchmark")
    project.repo.review(pull.number, "maintainer", "APPROVED", "@bot merge", on_diff="@bot benchmark --training")
    bot.settle()
    answers = pull.replies
    clock.sleep(2)
    project.repo.edit_comment(prose.id, "Looks good.\n\n@bot benchmark")
    bot.sweep()

    assert sorted(answer.partition(". Give it")[0] for answer in answers) == [
        "@author, `benchmark --stack` was not run: commands are not taken from a PR's description",
        "@maintainer, `benchmark --training` was not run: commands are not taken from reviews",
        "@maintainer, `benchmark` was not run: commands are not taken from edited comments",
        "@maintainer, `merge` was not run: commands are not taken from reviews",
    ]
    assert (pull.replies, fleet.started, obeyed.reactions, prose.reactions) == (answers, [], ["+1"], ["confused"])


def test_a_command_in_a_review_that_came_during_downtime_is_answered(project, bot, clock):
    pull = project.open_pull(harmless(), draft=True)
    bot.settle()
    bot.stop()
    project.repo.review(pull.number, "maintainer", "COMMENTED", "@bot benchmark")
    clock.sleep(600)
    bot.start()
    bot.settle()
    assert "not taken from reviews" in pull.replies[0]


def test_each_command_of_a_comment_is_run_or_accounted_for(project):
    pull = project.open_pull(harmless(), draft=True)
    texts = (
        "> slower?\n@bot benchmark",
        "@bot cancel\n\nThen @bot merge",
        "@bot cancel\n@bot unwaive --all\n@bot help",
    )
    assert [pull.command(text).reactions for text in texts] == [["confused"], ["+1"], ["confused"]]
    under_quote, in_prose, stopped = pull.replies
    assert "part of the quote" in under_quote and "`merge` was not run" in in_prose
    assert stopped.endswith("3 commands, only the first 1 ran.")


def test_a_command_in_a_repository_with_no_config_is_answered(bot):
    bot.restart(webhook_secret=None)
    pull = Project(bot, {}).open_pull(harmless())
    bot.settle()
    assert pull.command("@drperf benchmark").reactions == ["confused"]
    assert "`main` has no `.github/drperf.yml`" in pull.replies[0]


def test_a_command_on_a_private_fork_after_downtime_is_refused_for_a_true_reason(project, bot, clock):
    bot.settle()
    bot.stop()
    pull = project.open_fork(harmless())
    for text, user in (("@bot benchmark", "maintainer"), ("Thanks!", "stranger")):
        clock.sleep(60)
        pull.say(text, user)
    clock.sleep(60)
    bot.start()
    bot.settle()
    (answer,) = pull.replies
    assert "does not show when" in answer and "moved" not in answer

    pull.command("@bot benchmark")
    assert pull.check == "success"


def test_mistakes_get_the_nearest_valid_spelling(slow, fleet):
    hints = {
        "@bot benchmrk": "Did you mean `benchmark`?",
        "@bot benchmark --mode backed": "Did you mean `--modes`?",
        "@bot benchmark --only encodr": "Did you mean 'encoder'?",
        "@bot benchmark -k nothing": "matches no case",
        "@bot benchmark --runner locl": "Did you mean `local`?",
        "@bot benchmark --against nowhere": "no branch, tag or commit `nowhere`",
        "@bot waive encodr --reason fine": "Did you mean `encoder`?",
        "@bot waive encoder": "needs a reason",
        "@bot unwaive encoder": "no such waiver",
        "@bot merge": "turned off",
    }
    comments = [slow.say(text) for text in hints]
    slow.bot.settle()

    for comment, hint, answer in zip(comments, hints.values(), slow.replies, strict=True):
        assert hint in answer and comment.reactions == ["confused"]
    assert (len(fleet.started), slow.check) == (1, "failure")


def test_runs_are_limited_per_person_and_hour(bot, fleet, clock):
    pull = Project(bot, config(commands={"runs_per_hour": 1})).open_pull(harmless(), draft=True)
    reactions = [pull.command("@bot benchmark", user).reactions for user in ("author", "author", "maintainer")]
    clock.sleep(3600)
    reactions.append(pull.command("@bot benchmark", "author").reactions)

    assert reactions == [["+1"], ["confused"], ["+1"], ["+1"]]
    assert len(fleet.started) == 3


def test_a_stranger_cannot_waive_or_use_up_the_bots_writes(slow, bot):
    for _ in range(8):
        slow.say("@bot waive --all --reason trust me", user="stranger")
    bot.settle()
    assert (slow.check, len(slow.replies)) == ("failure", 5)
    assert ["five answers an hour" in reply for reply in slow.replies] == [False] * 4 + [True]

    slow.repo.set_permission("stranger", "write")
    assert slow.command("@bot cancel", user="stranger").reactions == ["+1"]


def test_a_command_that_keeps_failing_holds_up_no_other_pr_and_is_given_up(project, bot, github, clock):
    stuck, other = (project.open_pull(harmless(), draft=True) for _ in range(2))
    bot.settle()
    github.faults.fail("GET", f"/pulls/{stuck.number}$", after=False, times=None)
    stuck.say("@bot benchmark")
    other.say("@bot help")
    bot.run_for(0)
    assert (stuck.replies, len(other.replies)) == ([], 1)

    clock.sleep(3600)
    bot.settle()
    assert "could not be carried out" in stuck.replies[0]


def test_whoever_asked_is_told_once_of_a_run_that_keeps_dying(project, bot, fleet):
    pull = project.open_pull(harmless())
    bot.settle()
    fleet.deaths = 3
    pull.command("@bot benchmark --only encoder")
    pull.command("@bot cancel")

    (answer,) = pull.replies
    assert answer.startswith("@maintainer") and "`benchmark --only encoder`" in answer and "the runner died" in answer
    assert pull.check == "success"
