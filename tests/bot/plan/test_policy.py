"""Whose config judges a PR, and what a missing or broken one does."""

import pytest

from drperf.perf.config import CONFIG_PATH
from tests.bot.plan.stacks import PR, REAL, Repo, settle
from tests.e2e.world import config, effect, harmless, slow_down

BROKEN = {CONFIG_PATH: "cases: ["}
ABSENT = effect("encoder", "absent", error="no such file", cause="missing")


@pytest.mark.parametrize(
    "edit",
    [config(thresholds={"latency": "50%"}), config(["decoder"]), config(auto={"paths": ["src/"]}), {CONFIG_PATH: None}],
    ids=["a looser threshold", "a dropped case", "a path filter", "no config"],
)
def test_a_pr_that_edits_the_policy_is_judged_by_trunks(edit):
    (pull,) = settle(PR(slow_down("encoder", by=0.10) | edit))
    assert (pull.outcome, pull.findings) == ("blocked", REAL) and "edits the policy" in pull.comment


def test_an_edit_that_decides_no_verdict_is_no_edit_of_the_policy():
    (pull,) = settle(PR(config(auto={"quiet_period": "5m"})))
    assert (pull.outcome, pull.notices) == ("pass", set())


@pytest.mark.parametrize(
    ("trunk", "change", "outcome"),
    [
        pytest.param(config(cases=()), harmless(), "no_result", id="no case"),
        pytest.param(config(cases=()), config(), "pass", id="the first cases"),
        pytest.param(BROKEN, harmless(), "no_result", id="never valid"),
        pytest.param(BROKEN, config(), "pass", id="never valid, and repaired"),
        pytest.param(BROKEN, {CONFIG_PATH: "cases: !!bool x"}, "blocked", id="never valid, and still broken"),
        pytest.param(config(["encoder"]) | ABSENT, dict.fromkeys(ABSENT), "no_result", id="the sides share no case"),
    ],
)
def test_a_trunk_with_nothing_to_measure(trunk, change, outcome):
    assert settle(PR(change), trunk=trunk).outcomes == [outcome]


def test_a_pr_that_breaks_the_config_fails_and_so_does_the_one_on_it():
    lower, upper = settle(PR(config(treshold="3%")), PR(harmless()))

    assert (lower.outcome, upper.outcome) == ("blocked", "blocked")
    assert "treshold" in lower.comment
    assert upper.record.blocking_prs == (1,)


@pytest.mark.parametrize("edit", [{"labels": ["a100"]}, {"device": "cpu"}, {"python": "/opt/nightly/bin/python"}])
def test_a_class_that_moves_to_other_machines_starts_afresh_under_its_name(edit):
    gpu, pr = {"name": "gpu", "kind": "actions", "labels": ["h100"]}, PR(harmless())
    repo = Repo(config(runners=[gpu]))
    (before,) = repo.settle(pr)

    repo.move_trunk(config(runners=[gpu | edit]))
    (pull,) = repo.settle(pr)
    old, new = (started.job for started in repo.started)
    assert new.rounds == () and new.comparison.runner != old.comparison.runner
    assert pull.outcome == "pass" and pull.record.policy != before.record.policy
    assert "`gpu`" in pull.comment and new.comparison.runner not in pull.comment
