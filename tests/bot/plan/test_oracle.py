"""A few of the planner's random histories. `python -m tests.bot.plan.oracle` plays any number."""

from collections import Counter

from drperf.bot.plan import automatic
from drperf.bot.plan.baselines import Baselines
from tests.bot.plan.oracle import play


def test_no_verdict_contradicts_the_trees_true_speeds():
    results = [play(seed) for seed in range(20)]
    totals = sum((counts for _, counts in results), Counter())

    assert [wrong for wrong, _ in results if wrong] == []
    assert all(totals[kind] for kind in ("pass", "blocked", "no_result", "measured as merged"))


def test_the_oracle_catches_a_planner_that_knows_only_the_merge_base(monkeypatch):
    monkeypatch.setattr(automatic, "baselines_of", lambda *_: Baselines())

    assert any("passes, and takes" in wrong for seed in range(50) for wrong in play(seed)[0])
