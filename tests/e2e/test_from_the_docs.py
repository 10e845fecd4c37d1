"""A team follows docs/deployment.md and docs/commands.md, from `drperf init` to commits on trunk."""

import json
import shlex
from pathlib import Path

from drperf.bot.install.files import MANIFEST_PATH
from drperf.bot.runners.kinds import RUNNERS
from drperf.perf.config import CONFIG_PATH
from tests.e2e.deployment import SOURCE, drperf, finish_run, needs_act
from tests.e2e.world import Project, harmless, slow_down

DOCS = Path(__file__).parents[2] / "docs"


def documented(page, start):
    """The first line of that page which starts so."""
    return next(line for line in (DOCS / page).read_text().splitlines() if line.startswith(start))


def arguments(line):
    return shlex.split(line)[1:]


@needs_act
def test_from_init_through_a_blocked_stack_and_a_waiver_to_commits_on_trunk(github, bot, fleet, tmp_path):
    project = Project(bot, {})
    repo, checkout = project.repo, project.repo.clone("maintainer")
    github.uninstall(repo)

    # Steps 2 and 7. The stand-in's App has its name already.
    init = [*arguments(documented("deployment.md", "drperf init --app")), "--app", github.app_slug, "--source", SOURCE]
    assert drperf(github, *init, folder=checkout.path).exit_code == 0
    written = (checkout.path / CONFIG_PATH).read_text().replace("name: example", "name: encoder")
    merge_on = written.replace("merge: {enabled: false, approvals: 1}", documented("deployment.md", "merge:"))
    checkout.commit("Add Dr. Perf", {CONFIG_PATH: merge_on})
    checkout.push("main")
    repo.secrets["DRPERF_LAND_TOKEN"] = github.token_for("maintainer")
    repo.add_runner(["self-hosted", "h100"])

    # Steps 3 and 4: the App gets what the manifest asks for, and nothing else.
    manifest = json.loads((checkout.path / MANIFEST_PATH).read_text())
    github.app.permissions, github.app.events = manifest["default_permissions"], manifest["default_events"]
    bot.restart(runners=RUNNERS)
    github.install(repo)

    def let_the_fleet_work():
        bot.run_for(15)
        while queued := [run for run in repo.runs if run.status == "queued"]:
            for run in queued:
                finish_run(fleet, run)
            bot.run_for(15)

    let_the_fleet_work()

    # Step 5.
    (tmp_path / "app.pem").write_text(github.private_key)
    environment = {
        "DRPERF_APP_ID": str(github.app_id),
        "DRPERF_PRIVATE_KEY": "app.pem",
        "DRPERF_WEBHOOK_SECRET": github.webhook_secret,
        "GITHUB_TOKEN": github.token_for("maintainer"),
    }
    doctor = drperf(github, *arguments(documented("deployment.md", "drperf doctor")), folder=tmp_path, **environment)
    assert (doctor.exit_code, "warning" in doctor.output) == (0, False), doctor.output

    stack = bottom, middle, top = project.submit_stack(
        harmless(), slow_down("encoder", 0.1, mode="unbacked"), harmless()
    )
    let_the_fleet_work()
    assert [pull.check for pull in stack] == ["success", "failure", "failure"]

    def gate():
        line = documented("commands.md", "$ GITHUB_TOKEN=... drperf gate")
        return drperf(github, *line.split()[3:], GITHUB_TOKEN=github.token_for("author"))

    refused = gate()
    assert (refused.exit_code, refused.output.splitlines()[-1]) == (1, documented("commands.md", "#3 may not land"))
    for pull in stack:
        repo.approve(pull.number, "maintainer")
    top.command("@bot merge")
    assert "#2" in top.replies[-1] and "drperf-land.yml" not in [run.workflow for run in repo.runs]

    runs_before = len(repo.runs)
    middle.say("@bot benchmark", user="author")
    let_the_fleet_work()
    assert (len(repo.runs) - runs_before, middle.check) == (1, "failure")

    middle.command(documented("commands.md", "@bot waive encoder"))
    assert "the price of the correctness fix" in middle.comment
    assert ([pull.check for pull in stack], gate().exit_code) == (["success"] * 3, 0)

    top.command("@bot merge")
    assert "Starting merge as part of PR stack under #3" in bottom.replies[-1]
    (landing,) = (run for run in repo.runs if run.workflow == "drperf-land.yml")
    gated_tree = top.tree
    assert landing.execute() == "success", landing.log

    checkout.git("pull", "-q", "origin", "main")
    subjects = checkout.git("log", "-4", "--format=%s").splitlines()
    assert subjects == ["Change 3 (#3)", "Change 2 (#2)", "Change 1 (#1)", "Add Dr. Perf"]
    assert (project.tree("main"), repo.open_pulls) == (gated_tree, [])
