import json

import numpy as np
import pytest

from drperf.perf.judge.trend import Trend, find_trend


def talos(shared_data, name):
    rows = sorted(json.loads((shared_data / "series" / name).read_text())["test_runs"], key=lambda row: row[2])
    return [row[2] for row in rows], [row[3] for row in rows]


def noisy(levels, seed=0, sd=0.005):
    return list(np.asarray(levels) * np.exp(np.random.default_rng(seed).normal(0, sd, len(levels))))


@pytest.mark.parametrize(
    ("name", "threshold"), [("runs1.json", 0.03), ("runs2.json", 0.03), ("runs3.json", 0.01)]
)  # the second step of runs3 is 1.4%
def test_it_finds_the_large_steps_that_mozilla_marked(shared_data, name, threshold):
    times, values = talos(shared_data, name)
    marks = json.loads((shared_data / "series" / "expected_change_timestamps.json").read_text())[name]
    steps = find_trend(values, threshold).steps
    assert all(any(times[step.before] < mark <= times[step.after] for step in steps) for mark in marks)
    assert len(steps) <= len(marks) + 1 and all(step.after - step.before <= 3 for step in steps)


def test_it_stays_quiet_on_a_series_with_two_levels(shared_data):
    assert find_trend(talos(shared_data, "runs5.json")[1], 0.03) == Trend()


def test_it_finds_tigerbeetles_steps_and_not_its_outlier(shared_data):
    values = json.loads((shared_data / "series" / "tigerbeetle.json").read_text())["series"]
    assert [step.at for step in find_trend(values, 0.05).steps] == [15, 71]


@pytest.mark.parametrize("seed", range(5))
def test_noise_outliers_and_two_levels_are_no_news(seed):
    dice = np.random.default_rng(seed)
    for logs in (dice.normal(0, 0.05, 200), 0.01 * dice.standard_t(3, 200), 0.12 * (dice.random(200) < 0.4)):
        assert find_trend(list(np.exp(logs)), 0.03) == Trend()


@pytest.mark.parametrize(("count", "each"), [(200, 0.0004), (30, 0.01)])
def test_many_small_changes_are_creep_and_no_step(count, each):
    trend = find_trend(noisy((1 + each) ** np.arange(count), sd=0.002), 0.03)
    assert trend.steps == () and trend.creep == pytest.approx((1 + each) ** count - 1, rel=0.2)


def test_a_step_is_divided_out_of_the_creep():
    levels = 1.0005 ** np.arange(200) * np.where(np.arange(200) < 120, 1, 0.8)
    trend = find_trend(noisy(levels), 0.03)
    assert [(step.before, step.after) for step in trend.steps] == [(119, 120)]
    assert trend.creep == pytest.approx(0.09, abs=0.02)


def test_a_change_that_is_soon_reverted_is_two_steps():
    trend = find_trend(noisy([10] * 40 + [12] * 4 + [10] * 40), 0.03)
    assert ([step.at for step in trend.steps], trend.creep) == ([40, 44], None)


def test_a_step_that_took_three_commits_has_them_all_in_its_range():
    (step,) = find_trend(noisy([10] * 30 + [10.4, 10.8] + [11.2] * 30, sd=0.002), 0.03).steps
    assert (step.before, step.after) == (29, 32)


def test_too_few_points_say_nothing():
    assert find_trend([], 0.03) == find_trend([1, 1, 1, 2, 2], 0.03) == Trend()
