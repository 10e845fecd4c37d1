"""A few seeds. `python -m tests.chaos` plays any number."""

import pytest

from tests.chaos.databases import POSTGRES
from tests.chaos.seed import play


def assert_struck(result, *kinds):
    assert [kind for kind in kinds if not result.totals[kind]] == [], "Pick a seed in which these happen."


@pytest.mark.skipif(not POSTGRES, reason="no PostgreSQL; run under .ci/postgres")
def test_two_servers_on_one_postgresql_hold_the_invariants():
    result = play(1)
    assert not result.wrong, str(result)
    assert_struck(result, "cherry-pick to trunk", "@bot waive obeyed", "server killed", "502 after a write")


@pytest.mark.parametrize(
    ("number", "kinds"),
    [(2, ("break trunk", "fix trunk", "database away")), (14, ("enqueue",))],
    ids=["trunk is fixed under a slow PR", "slowdowns add up in the queue"],
)
def test_one_server_holds_the_invariants(number, kinds):
    result = play(number)
    assert not result.wrong, str(result)
    assert_struck(result, "possible merge judged", *kinds)


def test_a_waiver_that_comes_before_any_check_excuses_nothing():
    result = play(28)
    assert not result.wrong, str(result)
    assert_struck(result, "@bot waive")


def test_a_seed_holds_the_invariants_and_repeats_itself():
    first, second = play(12), play(12)
    assert not first.wrong, str(first)
    assert_struck(first, "landed by the button (rebase)", "@bot waive obeyed", "PR ends as pass")
    assert (first.lines, first.totals) == (second.lines, second.totals)
