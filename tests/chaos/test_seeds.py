"""A few seeds. `python -m tests.chaos` plays any number."""

import pytest

from tests.chaos.databases import POSTGRES
from tests.chaos.seed import play


@pytest.mark.skipif(not POSTGRES, reason="no PostgreSQL; run under .ci/postgres")
def test_two_servers_on_one_postgresql_hold_the_invariants():
    result = play(7)
    assert not result.wrong, str(result)


def test_a_seed_holds_the_invariants_and_repeats_itself():
    first, second = play(0), play(0)
    assert not first.wrong, str(first)
    assert (first.lines, first.totals) == (second.lines, second.totals)
