"""A small, seeded version of the simulation. Its limits leave room for samples this small."""

import numpy as np
import pytest

from benchmarks.error_rates.noise import FAMILIES, recorded
from benchmarks.error_rates.peers import PEERS
from benchmarks.error_rates.pulls import crash_trial, trial


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_stays_quiet_and_catches_five_percent(family):
    rng = np.random.default_rng(0)
    unchanged = [trial(FAMILIES[family], 0, rng) for _ in range(15)]
    slowed = [trial(FAMILIES[family], 0.05, rng) for _ in range(15)]

    assert not any(pull.blocked for pull in unchanged)
    assert np.mean([pull.rounds_per_unchanged_case for pull in unchanged]) <= 3
    assert sum(pull.covering for pull in unchanged) >= 0.93 * sum(pull.intervals for pull in unchanged)
    assert sum(pull.caught for pull in slowed) >= 13


def test_recorded_noise_blocks_nothing(shared_data):
    rng = np.random.default_rng(0)

    blocked = {
        kind: any(trial(noise, 0, rng).blocked for _ in range(8)) for kind, noise in recorded(shared_data).items()
    }

    assert blocked == {"bert-2-layers": False, "minilm-6-layers": False, "pyperf": False}


def test_crashes_are_blamed_only_where_the_base_has_none():
    rng = np.random.default_rng(0)

    assert sum(crash_trial(0, 0.5, rng)[0] for _ in range(40)) >= 38
    assert sum(crash_trial(0.5, 0.5, rng)[1] for _ in range(40)) == 0


def test_asv_can_fire_where_a_process_has_only_three_values():
    timings = np.random.default_rng(0).normal(0, 0.003, (2, 20, 4, 3, 1))
    timings[0, :, 2] += 0.2

    assert PEERS["asv"].flags(timings).tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize("name", PEERS)
def test_every_peer_flags_a_large_slowdown_in_the_right_cell(name):
    pull = trial(FAMILIES["quiet"], 0.3, np.random.default_rng(0))

    flags = PEERS[name].flags(pull.timings)

    assert flags[0, pull.mode]
    assert flags.sum() < flags.size / 2
