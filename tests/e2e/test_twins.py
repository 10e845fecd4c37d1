"""Two PRs with one head commit, and so with one required check between them."""

import pytest

from tests.e2e.world import harmless, slow_down


def open_twins(project, bot, **options):
    """The first brings a slowdown to trunk. The second is for a branch that has it already."""
    project.repo.push("release", "Slower", slow_down("encoder", by=0.10))
    project.repo.push("topic", "Harmless", harmless(), start="release")
    slow = project.pull(project.repo.open_pull("topic", "For trunk", **options))
    bot.settle()
    clean = project.pull(project.repo.open_pull("topic", "For the release", "release"))
    bot.settle()
    return slow, clean


@pytest.mark.parametrize(("draft", "shown"), [(False, "failure"), (True, "pending")])
def test_a_twin_that_passes_never_turns_the_commit_green(project, bot, draft, shown):
    slow, clean = open_twins(project, bot, draft=draft)

    assert slow.check == shown and "success" not in [check.conclusion for check in slow.checks]
    assert f"#{slow.number}" in clean.checks[-1].title
    assert (bot.gate(slow).may_land, bot.gate(clean).may_land) == (False, True)


@pytest.mark.parametrize("how", ["waived", "closed", "moved"])
def test_the_check_passes_once_the_other_pr_is_out_of_the_way(project, bot, how):
    project.repo.push("release", "Slower", slow_down("encoder", by=0.10))
    clean = project.open_pull(harmless(), base="release")
    bot.settle()
    project.repo.set_ref("refs/heads/copy", clean.live.head_sha)
    slow = project.pull(project.repo.open_pull("copy", "For trunk"))
    bot.settle()
    assert clean.check == "failure"

    if how == "waived":
        slow.say("@bot waive encoder --reason accepted")
    elif how == "closed":
        project.repo.close(slow.number)
    else:
        slow.push(harmless())
    bot.settle()
    assert clean.check == "success"


def test_reopening_the_failing_twin_fails_the_commit_again(project, bot):
    slow, clean = open_twins(project, bot)
    project.repo.close(slow.number)
    bot.settle()
    assert clean.check == "success"

    project.repo.reopen(slow.number)
    bot.settle()
    assert slow.check == "failure"
