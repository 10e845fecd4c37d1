"""Both baselines, through all that an author can do to a stack."""

import pytest

from tests.e2e.world import Project, config, edit_docs, harmless, slow_down

REAL = {("encoder", "latency", "real")}
both_modes = pytest.mark.parametrize("direct", [False, True], ids=["classic", "direct"])


def baselines(*pulls):
    return [(pull.record.base_tree, pull.record.merge_base_tree) for pull in pulls]


def test_rewording_measures_nothing_and_editing_the_top_measures_three_trees(project, bot, fleet):
    bottom, middle, top = project.submit_stack(harmless(), harmless(), harmless())
    bot.settle()

    message = project.clone.git("log", "-1", "--format=%B")
    project.clone.git("commit", "-q", "--amend", "-m", message.replace("Change 3", "Better words"))
    project.clone.submit()
    writes = len(bot.writes)
    bot.settle()
    assert (len(fleet.started), len(bot.writes)) == (1, writes)

    project.clone.amend(slow_down("encoder", by=0.10))
    project.clone.submit()
    bot.settle()
    assert fleet.started[1].trees == {project.tree("main"), middle.tree, top.tree}
    assert (top.findings, len(bottom.checks), len(middle.checks)) == (REAL, 1, 1)


@both_modes
def test_the_blame_follows_a_reorder(project, bot, direct):
    slow, clean = project.submit_stack(slow_down("encoder", by=0.10), harmless(), direct=direct)
    bot.settle()
    assert clean.check == "failure"

    first, second = project.clone.git("rev-list", "--reverse", "origin/main..HEAD").split()
    project.clone.git("reset", "-q", "--hard", "origin/main")
    project.clone.git("cherry-pick", second, first)
    assert project.clone.submit(direct=direct) == [clean.number, slow.number]
    bot.settle()

    trunk = project.tree("main")
    assert baselines(clean, slow) == [(trunk, trunk), (clean.tree, trunk)]
    assert (clean.check, slow.findings) == ("success", REAL)
    assert bot.gate(clean).may_land


@both_modes
def test_trunks_own_changes_are_never_blamed_whichever_way_the_stack_is_rebased(project, bot, direct):
    old = project.repo.trunk_sha
    lower, upper = project.submit_stack(harmless(), harmless(), direct=direct)
    new = project.repo.push_to_trunk("Make it faster", slow_down("encoder", by=-0.3))

    for onto, how in ((new, [new]), (old, ["--onto", old, new])):
        project.rebase(*how)
        bot.settle()
        trunk = project.tree(onto)
        assert baselines(lower, upper) == [(trunk, trunk), (lower.tree, trunk)]
        assert bot.gate(upper).may_land


def test_after_a_partial_submit_the_upper_pr_is_out_of_sync_and_cannot_land(project, bot):
    lower, upper = project.submit_stack(slow_down("encoder", by=0.10, name="speed"), harmless())
    old_tree = lower.tree
    project.clone.amend(slow_down("encoder", by=0, name="speed"), below=1)
    project.clone.ghstack("submit", "--no-stack", "HEAD~1")
    bot.settle()

    assert (lower.check, upper.record.base_tree, upper.findings) == ("success", old_tree, set())
    assert "is not the head of the PR under it" in upper.comment
    assert (bot.gate(upper).in_the_way.pr, bot.gate(upper).exit_status) == (upper.number, 3)


@pytest.mark.parametrize("under", [0, 1], ids=["bottom", "middle"])
def test_a_direct_pr_answers_for_a_closed_one_whose_commit_it_still_holds(bot, under):
    project = Project(bot, config(auto={"paths": ["src/", "effects/"]}))
    changes = [*[harmless()] * under, slow_down("encoder", by=0.10), edit_docs()]
    *kept, abandoned, upper = project.submit_stack(*changes, direct=True)
    bot.settle()

    project.repo.close(abandoned.number)
    project.repo.retarget(upper.number, kept[0].live.head if kept else "main")
    bot.settle()
    trunk = project.tree("main")
    assert baselines(upper) == [(kept[0].tree if kept else trunk, trunk)]
    assert (upper.check, upper.findings, bot.gate(upper).exit_status) == ("failure", REAL, 1)


@pytest.mark.parametrize("how", ["cherry-pick", "merge button"])
def test_a_direct_pr_does_not_answer_for_one_that_landed(project, bot, how):
    slow = slow_down("encoder", by=0.10)
    lower, upper = project.submit_stack(slow, harmless(), direct=True)
    if how == "merge button":
        project.repo.merge(lower.number)
    else:
        project.repo.push_to_trunk(project.clone.git("log", "-1", "--format=%B", "HEAD~1"), slow)
        project.repo.close(lower.number)
    bot.settle()
    assert (baselines(upper), upper.check) == ([(lower.tree, lower.tree)], "success")


def test_a_missing_orig_gives_an_approximate_merge_base_and_the_sweep_notices_its_return(project, bot, github):
    lower, upper = project.submit_stack(slow_down("decoder", by=0.10), harmless())
    ref = "refs/heads/" + upper.live.head.replace("/head", "/orig")
    orig = project.repo.refs[ref]
    project.repo.set_ref(ref, None)
    bot.settle()
    assert "approximate" in upper.comment and f"from #{lower.number}" in upper.comment
    assert bot.gate(upper).pulls[-1].state == "stale"

    github.faults.drop_webhooks()
    project.repo.set_ref(ref, orig)
    bot.sweep()
    assert "approximate" not in upper.comment


def test_a_pr_on_a_release_branch_is_not_blamed_for_that_branch(project, bot):
    project.repo.push("release", "An old, slow release", slow_down("encoder", by=0.3))
    pull = project.open_pull(harmless(), base="release")
    bot.settle()
    assert pull.check == "success"


def test_a_pr_is_judged_again_when_trunk_takes_in_its_first_commit(project, bot):
    first = project.open_pull(slow_down("encoder", by=0.10))
    project.repo.push("more", "Build on it", harmless(), start=first.live.head)
    both = project.pull(project.repo.open_pull("more", "Both changes"))
    bot.settle()
    assert both.check == "failure"

    project.repo.merge(first.number)
    bot.settle()
    assert bot.gate(both).may_land


def test_the_config_can_name_another_trunk(bot):
    project = Project(bot, config(trunk="develop"))
    project.repo.push("develop", "Allow more", config(trunk="develop", thresholds={"latency": "20%"}))
    pull = project.open_pull(slow_down("encoder", by=0.10), base="develop")
    bot.settle()
    assert bot.gate(pull).may_land


def test_a_deleted_branchs_name_can_be_used_as_a_folder(project, bot):
    for branch in ("fix", "fix/crash"):
        project.repo.push(branch, "Fix", harmless())
        pull = project.pull(project.repo.open_pull(branch, "Fix", draft=True))
        bot.settle()
        assert pull.check == "pending"
        project.repo.set_ref(f"refs/heads/{branch}", None)
