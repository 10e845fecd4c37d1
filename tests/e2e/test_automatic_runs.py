"""What runs with no command, in which order, and what trunk's runs are good for."""

from tests.e2e.world import Project, config, edit_docs, harmless, slow_down


def test_the_path_filter_passes_without_a_run_or_a_comment_and_says_why(bot, fleet):
    project = Project(bot, config(auto={"paths": ["src/"]}))
    docs = project.open_pull(edit_docs())
    bot.settle()
    assert (docs.check, docs.comments, fleet.started) == ("success", [], [])
    assert "no measured path" in docs.checks[-1].summary + docs.checks[-1].text

    docs.push({"cases.py": "# a case's own file always counts\n"})
    bot.settle()
    assert len(fleet.started) == 1


def test_a_pr_without_the_label_stays_pending_until_it_gets_it(bot, fleet):
    project = Project(bot, config(auto={"labels": ["perf"]}))
    pull = project.open_pull(harmless())
    bot.settle()
    assert (pull.check, pull.comments, fleet.started) == ("pending", [], [])

    project.repo.label(pull.number, "Perf")
    bot.settle()
    assert pull.check == "success"


def test_pushes_within_the_quiet_period_start_one_job(bot, fleet):
    project = Project(bot, config(auto={"quiet_period": "2m"}))
    pull = project.open_pull(harmless())
    bot.run_for(90)
    pull.push(harmless())
    bot.run_for(90)
    assert fleet.started == []

    bot.settle()
    assert [started.trees for started in fleet.started] == [{project.tree("main"), pull.tree}]


def test_a_push_cancels_the_stale_job_and_closing_cancels_the_rest(project, bot, fleet):
    fleet.shows = 0
    pull = project.open_pull(harmless())
    bot.run_for(15)
    old = pull.checks[-1]
    pull.push(harmless())
    bot.run_for(15)
    assert [started.cancelled for started in fleet.started] == [True, False]
    assert (old.conclusion, pull.check) == ("cancelled", "pending")

    project.repo.close(pull.number)
    bot.settle()
    assert (fleet.started[1].cancelled, pull.check) == (True, "cancelled")


def test_a_stale_job_may_be_left_to_finish(bot, fleet):
    fleet.shows = 0
    pull = Project(bot, config(auto={"cancel_stale": False})).open_pull(harmless())
    bot.run_for(15)
    pull.push(harmless())
    bot.run_for(15)
    fleet.shows = None
    bot.settle()
    assert ([started.cancelled for started in fleet.started], pull.check) == ([False, False], "success")


def test_two_prs_with_the_same_trees_share_one_job(project, bot, fleet):
    change = harmless()
    one, other = project.open_pull(change), project.open_pull(change)
    bot.settle()
    assert (one.check, other.check, len(fleet.started)) == ("success", "success", 1)


def test_commands_go_first_then_automatic_runs_then_trunk(bot, fleet):
    project = Project(bot, config(auto={"trunk": True, "quiet_period": 0}))
    fleet.shows = 0
    bot.run_for(0)
    automatic, asked = project.open_pull(harmless()), project.open_pull(harmless())
    asked.say("@bot benchmark")
    bot.run_for(0)
    fleet.shows = None
    bot.settle()

    order = ["trunk" if started.on_trunk else started.job.comparison.pairs[0].pr for started in fleet.started]
    assert order == ["trunk", asked.number, automatic.number, "trunk"]
    assert fleet.started[0].cancelled


def test_runner_classes_are_judged_apart(bot, fleet):
    runners = [{"name": "h100", "kind": "actions"}, {"name": "cpu"}, {"name": "a100", "required": False}]
    pull = Project(bot, config(runners=runners)).open_pull(harmless())
    bot.settle()
    assert [section.ran.runner for section in pull.report.sections] == ["h100", "cpu"]
    assert [started.job.rounds for started in fleet.started] == [(), ()]

    pull.command("@bot benchmark --runner A100")
    assert [(s.ran.runner, bool(s.advisory)) for s in pull.report.sections][2:] == [("a100", True)]


def test_pushes_to_trunk_are_coalesced(bot, fleet):
    project = Project(bot, config(auto={"trunk": True}))
    fleet.shows = 0
    first = project.tree("main")
    for _ in range(3):
        bot.run_for(0)
        project.repo.push_to_trunk("Land", harmless())
    bot.run_for(0)
    fleet.shows = None
    bot.settle()

    assert [started.trees for started in fleet.started] == [{first}, {first, project.tree("main")}]
    assert len(fleet.started[1].rounds) == 2 * 4


def test_trunks_noise_excuses_no_slowdown_that_rounds_can_confirm_and_moves_no_earlier_verdict(bot, fleet):
    project = Project(bot, config(auto={"trunk": True}))
    early = project.open_pull(slow_down("encoder", by=0.06))
    bot.settle()
    assert early.check == "failure"

    fleet.noise["encoder"] = 0.10
    for _ in range(3):
        project.repo.push_to_trunk("Land", harmless())
        bot.settle()
    fleet.noise.clear()
    late = project.open_pull(slow_down("encoder", by=0.06))
    bot.settle()
    early.reconcile()

    assert early.findings == late.findings == {("encoder", "latency", "real")}
    assert len(fleet.for_pulls[-1].rounds) > len(fleet.for_pulls[0].rounds)
    history = fleet.for_pulls[-1].job.comparison.history
    assert any("latency" in cell.unstable for cell in history.values())
    on_trunk = [taken for started in fleet.started if started.on_trunk for taken in started.rounds]
    assert sum(cell.runs for cell in history.values()) == sum(len(taken.samples) for taken in on_trunk)


def test_a_class_that_moves_to_other_machines_starts_afresh_under_its_name(bot, fleet):
    gpu = {"name": "gpu", "kind": "actions", "labels": ["h100"]}
    project = Project(bot, config(auto={"trunk": True}, runners=[gpu]))
    bot.settle()
    pull = project.open_pull(harmless())
    bot.settle()
    policy = pull.record.policy

    project.repo.push_to_trunk("Move", config(auto={"trunk": False}, runners=[gpu | {"labels": ["a100"]}]))
    bot.settle()
    old, new = (started.job for started in fleet.for_pulls)
    assert old.comparison.history and (new.rounds, new.comparison.history) == ((), {})
    assert pull.check == "success" and pull.record.policy != policy
    assert "`gpu`" in pull.comment and new.comparison.runner not in pull.comment


def test_a_gpu_class_asks_for_cuda_and_refuses_rounds_from_a_cpu(bot, fleet):
    project = Project(bot, config(auto={"trunk": True}, runners=[{"name": "gpu", "kind": "actions"}]))
    fleet.tamper = lambda taken: taken.model_copy(update={"environment": {"device": "cpu"}})
    bot.settle()
    pull = project.open_pull(harmless())
    bot.settle()

    assert {started.job.device for started in fleet.started} == {"cuda"}
    assert fleet.for_pulls[-1].job.comparison.history == {}
    assert pull.check == "failure" and "measured on cpu, and its class is cuda" in pull.comment


def test_a_local_class_that_gains_a_gpu_reuses_nothing_from_its_cpu(bot, fleet, monkeypatch):
    def measure_on(device):
        monkeypatch.setattr("drperf.bot.tasks.queue_job.default_device", lambda: device)
        fleet.tamper = lambda taken: taken.model_copy(update={"environment": {"device": device}})

    measure_on("cpu")
    pull = Project(bot, config()).open_pull(harmless())
    bot.settle()
    measure_on("cuda")
    pull.say("@drperf benchmark")
    bot.settle()

    assert [(started.job.device, started.job.rounds) for started in fleet.for_pulls] == [("cpu", ()), ("cuda", ())]
    assert pull.check == "success"


def test_the_comment_names_changed_pins_and_submodules(bot):
    project = Project(bot, config(environment={"pins": ["pins.txt"]}) | {"pins.txt": "triton==3.1.0\n"})
    clone = project.repo.clone("author")
    clone.commit("Bump", {"pins.txt": "triton==3.2.0\n"})
    clone.git("update-index", "--add", "--cacheinfo", f"160000,{'a' * 40},kernels")
    clone.git("commit", "-qm", "Add a submodule")
    lower = project.pull(clone.open_pull("bump", "Bump"))
    upper = project.open_pull(harmless(), base=lower.live.head)
    bot.settle()

    assert "The pin of triton in pins.txt changes from 3.1.0 to 3.2.0." in lower.comment
    assert "The submodule kernels is added at " in lower.comment
    assert "environment" not in upper.comment
