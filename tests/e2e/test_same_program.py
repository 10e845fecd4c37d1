import pytest

from drperf.bot.runners.interface import RunnerError
from drperf.bot.runners.results import check_round
from drperf.perf.model.sameness import Dependencies
from tests.e2e.world import Project, config, edit_docs, harmless, slow_down


@pytest.fixture
def project(bot):
    """Trunk has been measured once, so its records are known."""
    bot.fleet.records = True
    project = Project(bot, config(auto={"trunk": True}))
    bot.settle()
    return project


def evidence(pull):
    return {(f.case, f.evidence) for f in pull.report.findings if f.metric == "latency"}


def test_a_pr_that_touches_nothing_used_takes_no_runner_until_benchmark_asks(bot, project):
    pull = project.open_pull({**edit_docs(), "src/model.py": "# another comment\n"})
    bot.settle()

    assert (pull.check, bot.fleet.for_pulls, bot.gate(pull).may_land) == ("success", [], True)
    assert "4 the same program, 0 timed · no device time spent, about 2 min saved" in pull.comment

    project.repo.push_to_trunk("Edit the model", {"src/model.py": "WIDTH = 2\n", **slow_down("decoder", -0.1)})
    pull.reconcile()
    assert (pull.check, bot.fleet.for_pulls) == ("success", [])

    pull.command("@bot benchmark")
    assert (pull.check, evidence(pull)) == ("success", {("encoder", "timed"), ("decoder", "timed")})


def test_only_the_case_whose_program_differs_is_timed_and_the_comment_says_why(bot, project):
    pull = project.open_pull(slow_down("encoder", 0.1))
    bot.settle()

    assert pull.findings == {("encoder", "latency", "real")}
    assert evidence(pull) == {("encoder", "timed"), ("decoder", "same_program")}
    assert "2 the same program, 2 timed" in pull.comment
    assert "encoder backed, encoder unbacked: timed, as its graph differs, after a change to effects" in pull.comment


def test_a_record_from_a_prs_run_excuses_no_other_pr(bot):
    bot.fleet.records = True
    project = Project(bot, config())
    trunk = project.tree("main")

    def claim_that_trunk_uses_nothing(taken):
        record = bot.fleet.record(taken.case, trunk, "backed", []).model_copy(update={"dependencies": Dependencies()})
        return taken.model_copy(update={"records": (record, record.model_copy(update={"mode": "unbacked"}))})

    bot.fleet.tamper = claim_that_trunk_uses_nothing
    project.open_pull(harmless())
    bot.settle()
    slow = project.open_pull(slow_down("encoder", 0.1))
    bot.settle()

    assert slow.check == "failure"
    first = bot.fleet.for_pulls[0]
    forged = first.rounds[0].proofs[0].model_copy(update={"head": slow.tree})
    with pytest.raises(RunnerError, match="a proof about a change that the job does not have"):
        check_round(first.rounds[0].model_copy(update={"proofs": (forged,)}), first.job)


def test_trunk_times_a_sample_and_keeps_the_others_readings(bot, project):
    project.repo.push_to_trunk("Write docs", edit_docs())
    bot.settle()

    started, store = bot.fleet.started[-1], bot.desk(project.repo).store
    assert {taken.case for taken in started.rounds if taken.samples} == set(started.job.audited)
    assert len(started.job.audited) == 1
    assert len(store.points.get("local", "latency", [2])[0].readings()) == 4


def test_a_miss_on_trunk_is_told_and_turns_the_proof_off(bot, caplog):
    bot.fleet.records = True
    project = Project(bot, config(["encoder"], {"trunk": True}))
    bot.settle()
    pull = project.open_pull(slow_down("encoder", 0.2, unseen=True))
    bot.settle()
    assert pull.check == "success"

    project.repo.push_to_trunk("Slow it unseen", slow_down("encoder", 0.1, unseen=True))
    bot.settle()

    assert pull.check == "failure" and "same-program proof was wrong on trunk" in pull.comment
    assert any("proof was wrong" in record.message for record in caplog.records if record.levelname == "ERROR")
    caplog.clear()


def test_a_pr_that_edits_a_setting_gets_both_side_by_side(bot, project):
    pull = project.open_pull(config(auto={"trunk": True}, dtype="bfloat16"))
    bot.settle()

    assert pull.check == "success"
    assert "encoder backed with dtype=bfloat16: latency" in pull.comment


@pytest.mark.parametrize("packages", ["", "upgraded"])
def test_a_record_lapses_when_trunk_shows_other_packages(bot, project, monkeypatch, packages):
    pull = project.open_pull(edit_docs())
    bot.settle()
    project.repo.push_to_trunk("Edit the model", {"src/model.py": "WIDTH = 2\n"})
    bot.settle()
    record = bot.fleet.record
    monkeypatch.setattr(bot.fleet, "record", lambda *of: record(*of).model_copy(update={"packages": packages}))
    project.repo.push_to_trunk("Edit it again", {"src/model.py": "WIDTH = 3\n"})
    bot.settle()

    pull.push(edit_docs())
    bot.settle()

    assert (pull.check, bool(bot.fleet.for_pulls)) == ("success", bool(packages))
