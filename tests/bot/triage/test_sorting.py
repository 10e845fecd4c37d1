import pytest

from drperf.bot.model.ci_jobs import LogFailure, LogSummary
from drperf.bot.triage.landings import Commit, trunk_history
from drperf.bot.triage.names import matches_job, without_shard
from drperf.bot.triage.sorting import CiAttempt, Precedents, TrunkJob, classify_job, deserves_retry

PASSED = CiAttempt("passed", "success")


def failed(*names, **reading):
    failures = tuple(LogFailure(line=name, signature=name, infrastructure=name == "outage") for name in names)
    return CiAttempt("failed", "failure", LogSummary(failures=failures, **reading))


def trunk(*attempts):
    return TrunkJob([attempts])


def history(*attempts):
    return Precedents(history=[trunk(attempt) for attempt in attempts])


A, B = failed("a"), failed("b")
BROKEN = Precedents(merge_base=trunk(A))


@pytest.mark.parametrize(
    ("attempts", "precedents", "verdict"),
    [
        ([A], Precedents(), "real"),
        ([A], BROKEN, "broken_trunk"),
        ([B], BROKEN, "real"),
        ([failed("a", "b")], BROKEN, "real"),
        ([failed("a", complete=False)], BROKEN, "real"),
        ([failed("a", explained=False)], BROKEN, "real"),
        ([A], Precedents(merge_base=trunk(A, PASSED)), "flaky"),
        ([A], history(A, PASSED, A), "flaky"),
        ([A], history(PASSED, A, A, PASSED), "real"),
        ([A], history(A, B, A, PASSED), "real"),
        ([A, PASSED], Precedents(), "flaky"),
        ([PASSED, A], Precedents(), "real"),
        ([A, CiAttempt("", None)], Precedents(), "pending"),
        ([failed("outage")], Precedents(merge_base=trunk(failed("outage"))), "no_result"),
        ([failed("outage", "b")], BROKEN, "real"),
        ([CiAttempt("", "cancelled")], BROKEN, "no_result"),
        ([CiAttempt("", "startup_failure")], BROKEN, "real"),
        ([PASSED], BROKEN, None),
        ([CiAttempt("", "skipped")], BROKEN, None),
    ],
)
def test_verdicts(attempts, precedents, verdict):
    found = classify_job("test", attempts, precedents, None)
    assert (found and found.verdict) == verdict


def test_only_a_first_failure_of_the_infrastructure_alone_is_retried():
    outage = failed("outage")
    cases = ([outage], [CiAttempt("", "failure")], [outage, outage], [failed("outage", "a")], [failed()])
    assert deserves_retry([CiAttempt("", "skipped"), outage])
    assert list(map(deserves_retry, cases)) == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("name", "bare"),
    [
        ("test (default, 2, 5, linux.g5)", "test (default, linux.g5)"),
        ("test (1, 4)", "test"),
        ("e2e 3/8", "e2e"),
        ("unit (shard 2 of 3, cuda)", "unit (cuda)"),
        ("unit-shard-2", "unit"),
        ("test (3.11, 2.13)", "test (3.11, 2.13)"),
        ("node (20)", "node (20)"),
    ],
)
def test_a_name_loses_its_shard_and_nothing_else(name, bare):
    assert without_shard(name) == bare


def test_a_pattern_names_whole_parts_of_a_job():
    job = "test (gpu, 1, 2, linux.g5)"
    naming = ("test", "ci / test (gpu)", "test (gpu, 2, 2, linux.g5)", "CI / *", "*gpu*")
    others = ("tes", "test (cpu)", "test (gp)", "Nightly / test", "test*cpu*", "gpu")
    assert [pattern for pattern in (*naming, *others) if matches_job(pattern, "CI", job)] == list(naming)


@pytest.mark.parametrize(
    ("landing", "revert", "title"),
    [
        ("Fuse (#7)", f"Revert\n\nThis reverts commit {'b' * 40}.", "Anything"),
        ("Fuse\n\nPull-Request: https://github.com/o/r/pull/7", "Back out\n\nReverts o/r#7", "Anything"),
        ("Merge pull request #5 from o/x\n\nFuse", "Merge pull request #6 from o/revert-5-x", "Reland: fuse"),
    ],
)
def test_a_prs_own_landing_taints_trunk_until_its_revert(landing, revert, title):
    commits = [Commit(letter * 40, text) for letter, text in zip("abcd", ("Old", landing, "Next", revert), strict=True)]
    assert trunk_history(commits, {7}, title).own == {"b" * 40, "c" * 40}
    others = trunk_history(commits, {8}, "Unrelated")
    assert (others.own, others.reverted) == (set(), {"b" * 40, "c" * 40})
