"""A small, seeded version of the simulation of bisections."""

import numpy as np
import pytest

from benchmarks.bisect.simulated import History
from benchmarks.error_rates.noise import FAMILIES


@pytest.mark.parametrize("family", ["quiet", "spiky", "drift", "two-level"])
def test_a_step_of_five_percent_is_found_and_nobody_is_blamed_without_one(family):
    kind, rng = FAMILIES[family], np.random.default_rng(0)

    for commit in (1, 37, 64):
        search = History(kind, {commit: 0.05}, rng).bisect()
        assert search.blamed == {commit}
    assert not History(kind, {}, rng).bisect().blamed
