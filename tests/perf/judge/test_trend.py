import json

import numpy as np
import pytest

from drperf.perf.judge.estimate import estimate
from drperf.perf.judge.paired_series import PairedSeries
from drperf.perf.judge.trend import Trend, find_trend
from drperf.perf.model.comparison import Noise


def talos(shared_data, name):
    rows = sorted(json.loads((shared_data / "series" / name).read_text())["test_runs"], key=lambda row: row[2])
    return [row[2] for row in rows], [row[3] for row in rows]


def noisy(levels, seed=0, sd=0.005):
    return list(np.asarray(levels) * np.exp(np.random.default_rng(seed).normal(0, sd, len(levels))))


def measured(code, machine=1, seed=0, sd=0.002):
    """The values and the paired changes of commits that cost `code`, each run for four rounds beside the one before."""
    base, tip = np.random.default_rng(seed).normal(0, sd, (2, len(code), 4))
    rounds = np.diff(np.log(code))[:, None] + (tip - base)[1:]
    found = [estimate(list(changes), Noise(sd=0.015, df=2)) for changes in rounds]
    changes, errors = (np.array([np.nan, *(getattr(each, name) for each in found)]) for name in ("mean", "wary_se"))
    return list(np.asarray(code) * machine * np.exp(np.median(tip, axis=1))), 0.03, PairedSeries(changes, errors)


def ranges(trend):
    return [(step.before, step.after, round(step.change, 2)) for step in trend.steps]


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


@pytest.mark.parametrize("before", [1, 2, 4, 30])
@pytest.mark.parametrize("after", [1, 2, 3])
def test_paired_runs_show_a_step_at_once_and_it_is_never_creep(before, after):
    trend = find_trend(*measured([10] * before + [15] * after))
    assert (ranges(trend), trend.creep) == ([(before - 1, before, 0.5)], None)


def test_without_pairs_two_points_at_either_end_are_a_step_and_one_is_an_outlier():
    assert ranges(last := find_trend(noisy([10] * 8 + [15] * 2, sd=0.001), 0.03)) == [(7, 8, 0.5)]
    assert ranges(first := find_trend(noisy([10] * 2 + [15] * 8, sd=0.001), 0.03)) == [(1, 2, 0.5)]
    assert first.creep is last.creep is None
    assert find_trend(noisy([10] * 9 + [15]), 0.03) == Trend()


def test_a_slow_machine_in_the_last_runs_is_no_news_and_later_a_step_that_pairs_deny():
    assert find_trend(*measured([10] * 12, machine=[1] * 10 + [1.5] * 2)) == Trend()
    (step,) = find_trend(*measured([10] * 13, machine=[1] * 10 + [1.5] * 3)).steps
    assert step.paired.backs(step.change) is False


def test_pairs_find_a_step_that_the_machine_hides_and_one_that_lasts_a_single_run():
    machine = np.exp(np.random.default_rng(1).normal(0, 0.1, 30))
    assert ranges(find_trend(*measured([10] * 20 + [10.8] * 10, machine))) == [(19, 20, 0.08)]
    assert ranges(find_trend(*measured([10] * 9 + [12.5] + [10] * 9))) == [(8, 9, 0.25), (9, 10, -0.2)]


@pytest.mark.parametrize("sd", [0.002, 0.02, 0.08])
def test_paired_noise_is_no_news_however_short_the_series(sd):
    assert all(find_trend(*measured([10] * count, seed=count, sd=sd)) == Trend() for count in range(2, 60, 3))


@pytest.mark.parametrize("before", [4, 12, 100])
@pytest.mark.parametrize("after", [0, 1, 3, 6, 12, 60])
def test_seven_small_steps_stay_creep_however_many_runs_follow(before, after):
    values, threshold, pairs = measured([1] * before + [1.008**count for count in range(1, 8)] + [1.008**7] * after)
    for trend in (find_trend(values, threshold, pairs), find_trend(values, threshold)):
        assert trend.steps == () and trend.creep == pytest.approx(0.057, abs=0.011)


def test_a_step_just_past_the_threshold_is_still_a_step_beside_small_ones():
    trend = find_trend(*measured([1] * 12 + [1.008, 1.016] + [1.016 * 1.04] * 12))
    (step,) = trend.steps
    assert step.before < 14 <= step.after and trend.creep is None


def test_pairs_deny_the_creep_of_a_machine_that_ages():
    trend = find_trend(*measured([10] * 30, machine=1.01 ** np.arange(30)))
    assert trend.steps == () and trend.creep_paired.backs(trend.creep) is False
