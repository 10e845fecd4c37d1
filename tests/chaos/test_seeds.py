"""A few seeds. `python -m tests.chaos` plays any number."""

import pytest

from tests.chaos.databases import POSTGRES
from tests.chaos.seed import play


def assert_struck(result, *kinds):
    assert [kind for kind in kinds if not result.totals[kind]] == [], "Pick a seed in which these happen."


@pytest.mark.skipif(not POSTGRES, reason="no PostgreSQL; run under .ci/postgres")
def test_two_servers_on_one_postgresql_hold_the_invariants():
    result = play(7)
    assert not result.wrong, str(result)
    assert_struck(result, "server killed", "database away", "502 after a write", "webhook dropped", "run measured")


@pytest.mark.skipif(not POSTGRES, reason="no PostgreSQL; run under .ci/postgres")
def test_a_command_whose_pr_lands_while_it_is_considered_is_refused_for_that_reason():
    result = play(115)
    assert not result.wrong, str(result)
    assert_struck(result, "@bot benchmark", "server stalled", "landed by ghstack")


def test_a_seed_holds_the_invariants_and_repeats_itself():
    first, second = play(0), play(0)
    assert not first.wrong, str(first)
    assert_struck(first, "502 after a write", "@bot benchmark obeyed", "PR ends as blocked", "PR ends as pass")
    assert (first.lines, first.totals) == (second.lines, second.totals)
