"""From a push to a verdict on the PR."""

from datetime import timedelta

import pytest

from drperf.bot.demo.fake_github.access import FakeApp
from drperf.perf.config import CONFIG_PATH
from tests.e2e.world import Project, config, edit_docs, harmless, slow_down

REAL = {("encoder", "latency", "real")}
INHERITED = {("encoder", "latency", "inherited")}


def test_the_check_is_pending_at_once_and_one_comment_follows_the_results(project, bot, fleet):
    fleet.shows = 0
    pull = project.open_pull(slow_down("encoder", by=1.5))
    bot.run_for(0)
    assert (pull.check, fleet.started) == ("pending", [])
    assert "Pending" in pull.comment

    fleet.shows = 3
    bot.run_for(40)
    assert "New Failure" in pull.comment and "Pending" in pull.comment

    fleet.shows = None
    bot.settle()
    assert "Pending" not in pull.comment
    assert [check.conclusion for check in pull.checks] == ["failure"]


def test_a_repository_with_no_config_gets_nothing_until_it_has_one(bot, fleet):
    project = Project(bot, {})
    pull = project.open_pull(harmless())
    pull.command("@bot benchmark")
    assert (bot.writes, fleet.started) == ([], [])

    project.repo.push_to_trunk("Add the config", config())
    bot.settle()
    assert pull.check == "success"


def test_a_quarantine_ends_when_it_expires(bot, clock):
    entry = {"case": "encoder", "reason": "noisy", "until": clock.today() + timedelta(days=1)}
    project = Project(bot, config(quarantine=[entry]))
    pull = project.open_pull(slow_down("encoder", by=0.06))
    bot.settle()
    assert pull.check == "success" and ("encoder", "latency", "unstable") in pull.findings

    clock.sleep(2 * 86400)
    bot.sweep()
    assert (pull.check, pull.findings) == ("failure", REAL)


def test_a_quarantine_ends_when_its_issue_is_closed(project, bot):
    project.repo.open_issue("UNSTABLE decoder")  # with no label, anyone could have opened it
    issue = project.repo.open_issue("UNSTABLE encoder", ["unstable"])
    pull = project.open_pull(slow_down("encoder", by=0.06))
    other = project.open_pull(slow_down("decoder", by=0.06))
    bot.settle()
    assert (pull.check, other.check) == ("success", "failure")

    project.repo.close(issue)
    bot.settle()
    assert (pull.check, pull.findings) == ("failure", REAL)


@pytest.mark.parametrize("direct", [False, True], ids=["classic", "direct"])
def test_a_slowdown_is_blamed_on_the_pr_that_caused_it(project, bot, fleet, direct):
    clean, slow, upper = project.submit_stack(harmless(), slow_down("encoder", by=0.10), harmless(), direct=direct)
    bot.settle()

    assert (clean.findings, slow.findings, upper.findings) == (set(), REAL, INHERITED)
    assert [pull.check for pull in (clean, slow, upper)] == ["success", "failure", "failure"]
    assert f"from #{slow.number}" in upper.comment
    assert [len(started.trees) for started in fleet.started] == [4]
    assert bot.gate(clean).may_land and not bot.gate(slow).may_land
    assert bot.gate(upper).in_the_way.pr == slow.number


def test_the_pinned_trees_are_measured_though_trunk_moves_meanwhile(project, bot, fleet):
    pull, base = project.open_pull(harmless()), project.tree("main")
    bot.run_for(0)
    project.repo.push_to_trunk("Make it faster", slow_down("encoder", by=-0.3))
    bot.settle()

    assert [started.trees for started in fleet.started] == [{base, pull.tree}]
    assert bot.gate(pull).may_land


@pytest.mark.parametrize("rebased", [True, False])
def test_a_landed_prs_findings_leave_the_others_comments(project, bot, fleet, rebased):
    lower, upper = project.submit_stack(slow_down("encoder", by=0.10), harmless())
    bot.settle()
    assert upper.findings == INHERITED
    head = upper.live.head_sha

    project.clone.land(lower.number)
    if rebased:
        project.rebase()
    bot.settle()

    assert (upper.live.head_sha, upper.findings, upper.check) == (head, set(), "success")
    assert f"#{lower.number}" not in upper.comment
    assert upper.record.merge_base_tree == project.tree("main")
    assert len(fleet.started) == 1
    assert bot.gate(upper).may_land


def test_a_lost_runner_is_retried_and_then_is_no_result(project, bot, fleet):
    fleet.deaths = 2
    lucky = project.open_pull(harmless())
    bot.settle()
    assert [check.conclusion for check in lucky.checks] == ["success"]

    fleet.deaths = 3
    pull = project.open_pull(harmless())
    bot.settle()
    assert (pull.check, pull.record.outcome, len(fleet.started)) == ("failure", "no_result", 6)
    assert "the runner died" in pull.comment
    assert bot.gate(pull).exit_status == 3

    project.repo.rerequest(pull.checks[-1].id, "author")
    bot.settle()
    assert pull.check == "success"


def test_results_about_anything_but_the_job_are_no_result(project, bot, fleet):
    def tamper(taken):
        samples = tuple(sample.model_copy(update={"tree": "0" * 40}) for sample in taken.samples)
        return taken.model_copy(update={"samples": samples})

    fleet.tamper = tamper
    pull = project.open_pull(harmless())
    bot.settle()

    assert (pull.check, pull.record.outcome) == ("failure", "no_result")
    assert not pull.report.sections[0].ran


def test_no_merge_base_is_no_result_and_can_be_waived(project, bot, fleet):
    (pull,) = project.submit_stack(harmless())
    project.clone.git("checkout", "-q", "--orphan", "anew", "origin/main")
    project.clone.commit("Start anew", {})
    project.clone.push("main")
    bot.settle()
    assert (pull.check, pull.record.outcome, fleet.started) == ("failure", "no_result", [])
    assert "no merge base" in pull.comment

    pull.command("@bot waive --all --reason history was rewritten")
    assert pull.check == "success"


def test_a_pr_that_deletes_the_config_is_judged_by_trunks(project, bot):
    pull = project.open_pull(slow_down("encoder", by=0.10) | {CONFIG_PATH: None})
    bot.settle()

    assert (pull.check, pull.findings) == ("failure", REAL)
    assert "edits the policy" in pull.comment


def test_a_pr_may_add_a_case(project, bot):
    pull = project.open_pull(config(["encoder", "decoder", "extra"]))
    bot.settle()
    assert (pull.check, pull.findings) == ("success", {("extra", "status", "new")})


def test_a_case_that_trunk_has_dropped_is_listed_as_removed(bot, project):
    pull = project.open_pull(harmless())
    project.repo.push_to_trunk("Drop the decoder", config(["encoder"]))
    bot.settle()

    assert pull.findings == {("decoder", "status", "removed")}
    assert "REMOVED COVERAGE" in pull.comment
    assert pull.check == "success"


def test_a_broken_config_on_trunk_falls_back_and_can_be_repaired(project, bot):
    project.repo.push_to_trunk("Break the config", {CONFIG_PATH: "cases: ["})
    slow, repair = project.open_pull(slow_down("encoder", by=0.10)), project.open_pull(config())
    bot.settle()

    assert (slow.findings, repair.check) == (REAL, "success")
    assert "last valid version" in slow.checks[-1].summary + slow.checks[-1].text
    assert bot.gate(repair).may_land


def test_a_new_threshold_on_trunk_judges_the_stored_rounds_again(project, bot, fleet):
    pull = project.open_pull(slow_down("encoder", by=0.06))
    bot.settle()
    project.repo.push_to_trunk("Allow more", config(thresholds={"latency": "20%"}))
    assert bot.gate(pull).in_the_way.state == "stale"

    bot.settle()
    assert [check.conclusion for check in pull.checks] == ["failure", "success"]
    assert len(fleet.started) == 1


def test_a_draft_stays_pending_and_so_does_a_docs_only_pr_on_it(bot, fleet):
    project = Project(bot, config(auto={"paths": ["src/"]}))
    draft = project.open_pull(harmless(), draft=True)
    docs = project.open_pull(edit_docs(), base=draft.live.head)
    bot.settle()
    assert (draft.check, docs.check, fleet.started) == ("pending", "pending", [])
    assert (bot.gate(draft).exit_status, bot.gate(docs).in_the_way.pr) == (3, draft.number)

    project.repo.set_draft(draft.number, False)
    bot.settle()
    assert (draft.check, docs.check, docs.comments) == ("success", "success", [])


def test_another_apps_check_of_the_same_name_opens_no_gate(project, bot):
    pull = project.open_pull(slow_down("encoder", by=0.10))
    bot.settle()
    text = pull.checks[-1].text.replace('"blocked"', '"pass"')
    fields = {"name": "Dr. Perf", "conclusion": "success", "output": {"title": "", "summary": "", "text": text}}
    project.repo.create_check(FakeApp(7, "lookalike", {}, []), pull.live.head_sha, fields)

    assert bot.gate(pull).exit_status == 1


def test_a_cell_that_is_wild_on_both_sides_passes_as_unstable_on_the_evidence_of_a_twin(bot, fleet):
    project = Project(bot, config(("encoder",), modes=["backed"]))
    fleet.noise["encoder"] = 0.5
    pull = project.open_pull(harmless())
    bot.settle()

    assert (pull.check, pull.findings) == ("success", {("encoder", "latency", "unstable")})
    assert len(fleet.for_pulls[0].rounds[-1].samples) == 3
