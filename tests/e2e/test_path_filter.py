"""The path filter saves runs. It never hides what a run has found."""

import pytest
import yaml

from drperf.perf.config import CONFIG_PATH
from tests.e2e.world import Project, config, edit_docs, harmless, slow_down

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


@pytest.mark.parametrize("options", ["", "--only encoder", "--modes unbacked", "--runner local"])
def test_a_commanded_runs_finding_blocks_and_outlasts_a_cancel(unnoticed, bot, options):
    unnoticed.command(f"@bot benchmark {options}")
    assert unnoticed.check == "failure" and REAL in unnoticed.findings
    assert "auto.paths" in unnoticed.comment

    unnoticed.command("@bot cancel")
    assert unnoticed.check == "failure" and REAL in unnoticed.findings
    assert not bot.gate(unnoticed).may_land


def test_after_a_finding_each_push_is_measured(unnoticed, bot):
    unnoticed.command("@bot benchmark")
    unnoticed.push(edit_docs())
    bot.settle()
    assert (unnoticed.check, unnoticed.findings) == ("failure", {REAL})

    unnoticed.push(slow_down("encoder", by=0, name="speed"))
    bot.settle()
    assert unnoticed.check == "success" and unnoticed.report.sections[0].ran


def test_a_strangers_push_after_a_finding_waits_for_approval(project, bot, fleet):
    pull = project.open_pull(slow_down("encoder", by=0.10), user="stranger")
    pull.command("@bot benchmark --only encoder")
    assert pull.check == "failure"

    pull.push(edit_docs())
    bot.settle()
    assert (pull.check, len(fleet.started)) == ("pending", 1)


def test_another_pr_with_the_same_trees_is_blocked_too(project, unnoticed, bot):
    unnoticed.command("@bot benchmark --only encoder")
    again = project.open_pull(slow_down("encoder", by=0.10, name="speed"))
    bot.settle()
    assert again.check == "failure"


def test_a_cancel_does_not_turn_a_missing_result_into_a_pass(unnoticed, fleet):
    fleet.deaths = 100
    unnoticed.command("@bot benchmark")
    assert unnoticed.record.outcome == "no_result"

    unnoticed.command("@bot cancel")
    assert unnoticed.check == "pending"


def test_a_narrow_run_that_finds_nothing_is_shown_and_starts_no_other(unnoticed, bot, fleet):
    unnoticed.command("@bot benchmark --only decoder")
    assert unnoticed.check == "success" and "--only decoder" in unnoticed.comment

    unnoticed.push(edit_docs())
    bot.settle()
    assert (unnoticed.check, len(fleet.started)) == ("success", 1)


@pytest.mark.parametrize("paths", [["!docs/"], ["./src/"]])
def test_negations_alone_and_a_leading_dot_mean_what_they_say(bot, fleet, paths):
    project = Project(bot, config(auto={"paths": paths}))
    project.open_pull(edit_docs())
    code = project.open_pull(harmless())
    bot.settle()
    assert [started.trees for started in fleet.started] == [{project.tree("main"), code.tree}]


@pytest.mark.parametrize("on_the_entry", [False, True])
@pytest.mark.parametrize(
    "keys", [{"reset": "own.py:reset"}, {"accuracy": {"reference": "own.py:exact"}}, {"backend": "./own.py:build"}]
)
def test_every_file_that_a_case_names_counts(bot, fleet, keys, on_the_entry):
    entry = {"name": "encoder", "model": "cases.py:model", "inputs": "cases.py:inputs", "sizes": {"batch": 8}}
    policy = {"cases": [entry | keys]} if on_the_entry else {"cases": [entry], **keys}
    files = {CONFIG_PATH: yaml.safe_dump({**policy, "auto": {"paths": ["src/"], "trunk": False}})}
    Project(bot, files).open_pull({"own.py": "# changed\n"})
    bot.settle()
    assert len(fleet.started) == 1
