"""A small, seeded version of the simulation. Its limits leave room for samples this small."""

import numpy as np
import pytest

from benchmarks.error_rates.failures import chance_of_blame
from benchmarks.error_rates.noise import FAMILIES, recorded
from benchmarks.error_rates.peers import PEERS, timings_for_peers
from benchmarks.error_rates.pulls import CaseTimings, failure_trial, slowed_trial, unchanged_trial
from benchmarks.error_rates.tally import Sizes, tallies_of


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_blocks_nothing_and_stops_five_percent(family):
    unchanged, small, large = tallies_of(None, Sizes(unchanged=2, slowed=10, peers=0), 0, family).values()

    assert (unchanged.pulls, small.pulls, large.pulls) == (2, 10, 2)
    assert unchanged.stopped == 0
    assert unchanged.covering >= 0.9 * unchanged.intervals
    assert small.stopped >= (6 if family == "unequal-worst" else 8)
    assert "unstable" not in small.verdicts


@pytest.mark.parametrize(("family", "most"), [("quiet", 2.1), ("bimodal", 2.5), ("spiky", 2.8)])
def test_an_unchanged_case_takes_few_rounds_on_quiet_noise(family, most):
    rng = np.random.default_rng(0)

    assert np.mean([unchanged_trial(FAMILIES[family], rng).rounds_per_case for _ in range(8)]) <= most


def test_recorded_noise_blocks_nothing(shared_data):
    rng = np.random.default_rng(0)

    blocked = {
        name: any(unchanged_trial(kind, rng).blocked for _ in range(4)) for name, kind in recorded(shared_data).items()
    }

    assert blocked == {"bert-2-layers": False, "minilm-6-layers": False, "pyperf": False}


def test_no_round_is_drawn_twice_and_none_is_redrawn():
    timings = CaseTimings(FAMILIES["quiet"].noise(np.random.default_rng(0)))

    early, every = timings.first(2), timings.first(120)

    assert len({each.tobytes() for each in every}) == 120
    assert np.array_equal(early, every[:2])


@pytest.mark.parametrize("status", ["error", "crash"])
def test_failures_are_blamed_only_where_the_base_has_none(status):
    rng = np.random.default_rng(0)

    assert sum(failure_trial(status, 0, 0.5, rng)[0] for _ in range(20)) >= 19
    assert sum(failure_trial(status, 0.5, 0.5, rng)[1] for _ in range(20)) == 0


def test_an_error_in_half_of_trunks_runs_blames_under_one_innocent_pr_in_a_thousand():
    assert 1 / 4096 < chance_of_blame("error", 0.5, 0.5) < 0.001
    assert chance_of_blame("error", 0, 1) == 1


def test_asv_can_fire_where_a_process_has_only_three_values():
    timings = np.random.default_rng(0).normal(0, 0.003, (2, 20, 4, 3, 1))
    timings[0, :, 2] += 0.2

    assert PEERS["asv"].flags(timings).tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize("name", PEERS)
def test_every_peer_flags_a_large_slowdown_in_the_right_cell(name):
    kind, rng = FAMILIES["quiet"], np.random.default_rng(0)
    pull = slowed_trial(kind, 0.3, unchanged_trial(kind, rng), rng)

    flags = PEERS[name].flags(timings_for_peers(pull.timings))

    assert flags[0, pull.mode]
    assert flags.sum() < flags.size / 2
