"""The path filter saves runs. It never hides what a run has found. Its rules are tested in tests/bot/plan."""

import pytest

from tests.e2e.world import Project, config, edit_docs, slow_down

REAL = ("encoder", "latency", "real")


@pytest.fixture
def project(bot):
    """The simulated effects lie outside the filter."""
    return Project(bot, config(auto={"paths": ["src/"]}))


@pytest.fixture
def unnoticed(project, bot):
    pull = project.open_pull(slow_down("encoder", by=0.10, name="speed"))
    bot.settle()
    assert pull.check == "success"
    return pull


def test_a_commanded_runs_finding_blocks_and_outlasts_a_cancel_and_a_new_pr(project, unnoticed, bot):
    unnoticed.command("@bot benchmark --only encoder")
    assert unnoticed.check == "failure" and REAL in unnoticed.findings
    assert "auto.paths" in unnoticed.comment

    unnoticed.command("@bot cancel")
    assert unnoticed.check == "failure" and REAL in unnoticed.findings
    assert not bot.gate(unnoticed).may_land

    same_trees = project.open_pull(slow_down("encoder", by=0.10, name="speed"))
    bot.settle()
    assert same_trees.check == "failure"


def test_after_a_finding_each_push_is_measured(unnoticed, bot):
    unnoticed.command("@bot benchmark")
    unnoticed.push(edit_docs())
    bot.settle()
    assert (unnoticed.check, unnoticed.findings) == ("failure", {REAL})

    unnoticed.push(slow_down("encoder", by=0, name="speed"))
    bot.settle()
    assert unnoticed.check == "success" and unnoticed.report.sections[0].ran
