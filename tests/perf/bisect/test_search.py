import pytest

from tests.perf.bisect.history import History


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "project")


@pytest.mark.parametrize(
    ("line", "metric"),
    [
        ("slow 0.05", "latency"),
        ("memory 0.3", "memory"),
        ("crash 1", "status"),
        ("crash 0.6", "status"),
        ("broken", "status"),
        ("wrong", "accuracy"),
        ("breaks", "graph_breaks"),
    ],
)
def test_each_kind_of_regression_is_traced_to_its_commit_and_hunk(history, line, metric):
    history.pad(5)
    history.add({2: "harmless", 7: line, 9: "harmless"})
    history.pad(3)

    found = history.bisect()

    assert history.blamed(found) == {(6, metric, 7)}
    assert (found.outcome, found.drifts, found.undecided, found.culprits[0].of_hunks) == ("blocked", (), (), 3)


def test_where_the_ends_do_not_differ_nothing_between_them_is_run(history):
    history.add({1: "slow 0.5"}, {1: ""})
    history.pad(2)

    assert history.bisect().outcome == "pass"
    assert len({tree for taken in history.rounds for tree in taken.trees}) == 2


def test_a_good_commit_that_does_not_run_is_no_pass(history):
    history.add({0: "broken"})
    history.commits.pop(0)
    history.add({0: ""}, {1: "slow 0.5"})

    (left,) = history.bisect().undecided

    assert "the good commit does not run it" in left.reason


def test_a_commit_that_is_far_slower_is_a_culprit_for_its_memory_too(history):
    history.add({0: "a"}, {1: "slow 2", 3: "memory 5"}, {0: "b"})

    found = history.bisect()

    assert (history.blamed(found), found.undecided) == ({(2, "latency", 1), (2, "memory", 3)}, ())


def test_a_search_that_stops_lists_every_regression_of_the_ends(history):
    history.add({1: "slow 2"}, {0: "a"}, {0: "b"}, {0: "c"}, {2: "breaks"}, {0: "d"})

    found = history.bisect(budget=8)

    assert {each.metric for each in (*found.culprits, *found.undecided)} == {"latency", "graph_breaks"}


def test_several_culprits_are_found_each_with_its_own_change(history):
    history.add({0: "a"}, {1: "slow 0.1"}, {0: "b"}, {0: "c"}, {2: "slow 0.2"}, {3: "wrong"}, {0: "d"})

    found = history.bisect()

    assert history.blamed(found) == {(2, "latency", 1), (5, "latency", 2), (6, "accuracy", 3)}
    assert [each.change for each in found.culprits[:2]] == pytest.approx([0.1, 0.2], abs=0.01)


def test_it_steps_round_commits_that_do_not_run(history):
    history.add({0: "a"}, {1: "slow 0.1"}, {0: "broken"}, {2: "b"}, {2: "c"}, {0: ""}, {2: "d"})

    assert history.blamed(history.bisect()) == {(2, "latency", 1)}


def test_a_culprit_among_commits_that_do_not_run_leaves_the_narrowest_range(history):
    history.add({2: "a"}, {0: "broken"}, {1: "slow 0.1"}, {0: ""}, {2: "b"}, {2: "c"})

    found = history.bisect()

    assert (found.outcome, found.culprits, history.ends(found.undecided)) == ("no_result", (), [(1, 4)])


def test_many_small_steps_are_a_drift_and_blame_nobody(history):
    history.add(*({slot: "slow 0.008"} for slot in range(12)))

    found = history.bisect()

    assert (found.outcome, found.culprits, found.undecided, len(found.drifts)) == ("no_result", (), (), 1)
    assert found.drifts[0].commits >= 8


def test_it_recovers_from_a_commit_that_first_reads_as_slow(history):
    history.pad(6)
    history.add({1: "slow 0.1"}, {0: "a"})
    history.misread = lambda text, count: 0.1 * ("version 4" in text and count < 2)

    assert history.blamed(history.bisect()) == {(7, "latency", 1)}


@pytest.mark.parametrize("later", [0.05, 0.1, 0.25])
def test_a_commit_that_git_reverted_is_not_blamed_for_a_later_regression(history, later):
    history.add({0: "a"}, {1: "slow 0.1"}, {0: "b"}, {0: "c"}, {0: "d"})
    history.project.git.run("revert", "--no-edit", "--no-gpg-sign", history.commits[2])
    history.commits.append(history.project.git.run("rev-parse", "HEAD"))
    history.add({1: "", 5: f"slow {later}"})

    found = history.bisect()

    assert (history.blamed(found), found.drifts, found.undecided) == ({(7, "latency", 5)}, (), ())


def test_hunks_that_need_each_other_are_named_together(history):
    history.add({1: "a", 3: "define f", 5: "b", 8: "call f 0.1", 9: "c"})

    assert history.blamed(history.bisect()) == {(1, "latency", 3, 8)}


def test_two_hunks_that_are_each_guilty_are_both_named(history):
    history.add({1: "a", 3: "slow 0.1", 5: "b", 8: "slow 0.2", 9: "c"})

    assert history.blamed(history.bisect()) == {(1, "latency", 3, 8)}


def test_a_search_that_ran_out_of_time_gives_a_range_and_resumes_with_no_round_repeated(tmp_path):
    whole, parts = History(tmp_path / "whole"), History(tmp_path / "parts")
    for history in (whole, parts):
        history.pad(10)
        history.add({1: "slow 0.1", 2: "a"})
        history.pad(5)
    whole.bisect()

    stopped = parts.bisect(budget=8)
    ((good, bad),) = parts.ends(stopped.undecided)
    assert (stopped.is_cut_short, stopped.outcome) == (True, "no_result")
    assert good < 11 <= bad < good + 16

    assert parts.blamed(parts.bisect()) == {(11, "latency", 1)}
    assert len(parts.rounds) == len(whole.rounds)
