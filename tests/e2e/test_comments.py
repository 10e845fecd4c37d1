"""Whole comments as the bot publishes them, compared with the snapshots in comments/.

After a deliberate change of wording, rewrite the snapshots and review their diff:

    make test ARGS="tests/e2e/test_comments.py --update-snapshots"
"""

import re
from pathlib import Path

import pytest

from tests.e2e.simulation import SteadyFleet
from tests.e2e.test_other_jobs import ADD, MUL, OUTAGE, PASS, on_pull, on_trunk, with_ci
from tests.e2e.world import Project, config, edit_docs, effect, slow_down

SNAPSHOTS = Path(__file__).with_name("comments")
HASH = r"\b(?:[0-9a-f]{40}|[0-9a-f]{12}|[0-9a-f]{7})\b"


@pytest.fixture
def fleet():
    return SteadyFleet()


@pytest.fixture
def snapshot(request):
    """Compares a PR's comment with comments/NAME.md."""

    def compare(pull, name):
        path, comment = SNAPSHOTS / f"{name}.md", masked(pull.comment) + "\n"
        if request.config.getoption("--update-snapshots"):
            path.write_text(comment, encoding="utf-8")
        assert comment == path.read_text(encoding="utf-8"), f"If {path.name} should change, use --update-snapshots."

    return compare


def masked(comment):
    """Replaces what differs between runs. Hashes are numbered, so that a snapshot still shows which are equal."""
    numbers = {}
    comment = re.sub(r"https?://(?:127\.0\.0\.1|localhost):\d+", "https://github.test", comment)
    comment = re.sub(r"/(runs|jobs?)/\d+", r"/\1/ID", comment)
    comment = re.sub(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?", "TIME", comment)
    return re.sub(HASH, lambda found: f"HASH{numbers.setdefault(found[0][:7], len(numbers) + 1)}", comment)


def no_change():
    return slow_down("encoder", by=0)


def test_a_pass_with_an_improvement(project, bot, snapshot):
    bot.restart(public_url="https://drperf.test")
    pull = project.open_pull(slow_down("decoder", by=-0.2))
    bot.settle()
    snapshot(pull, "pass")


def test_a_run_that_has_not_started(project, bot, snapshot):
    pull = project.open_pull(no_change())
    bot.run_for(0)
    snapshot(pull, "pending")


def test_a_slowdown_before_and_after_its_waiver(project, bot, snapshot):
    pull = project.open_pull(slow_down("encoder", by=0.25, mode="unbacked"))
    bot.settle()
    snapshot(pull, "slowdown")

    pull.command("@bot waive encoder --reason the price of a correctness fix")
    snapshot(pull, "waived")


def test_a_slowdown_inherited_from_lower_in_the_stack(project, bot, snapshot):
    *_, top = project.submit_stack(no_change(), slow_down("encoder", by=0.25), no_change())
    bot.settle()
    snapshot(top, "inherited")


def test_a_failure_with_its_source_line(project, bot, snapshot):
    line = {"file": "models/encoder.py", "line": 42, "source": "if x.shape[0] > 64:", "expression": "u0 > 64"}
    error = "Could not guard on data-dependent expression u0 > 64"
    pull = project.open_pull(effect("encoder", mode="unbacked", cause="data_dependent", error=error, at=line))
    bot.settle()
    snapshot(pull, "failure")


def test_a_failure_that_trunk_has_too(bot, snapshot):
    project = Project(bot, config() | effect("decoder", error="LoweringException: no lowering for aten.fold"))
    pull = project.open_pull(no_change())
    bot.settle()
    snapshot(pull, "broken_trunk")


def test_a_flaky_case_and_an_unstable_one(bot, fleet, snapshot):
    crashes = effect("decoder", cause="run", error="RuntimeError: the allocator is busy", chance=0.5)
    project = Project(bot, config(modes=["backed"]) | crashes)
    fleet.noise["encoder"] = 0.5
    pull = project.open_pull(no_change())
    bot.settle()
    snapshot(pull, "flaky_and_unstable")


def test_no_result_from_a_runner_that_keeps_dying(project, bot, fleet, snapshot):
    fleet.deaths = 3
    pull = project.open_pull(no_change())
    bot.settle()
    snapshot(pull, "no_result")


def test_a_fork_that_waits_for_approval(project, bot, snapshot):
    pull = project.open_fork(no_change())
    bot.settle()
    snapshot(pull, "held")


def test_a_filtered_pr_on_top_of_a_slowdown(bot, snapshot):
    project = Project(bot, config(["encoder"], {"paths": ["effects/"]}) | no_change())
    lower = project.open_pull(slow_down("encoder", by=0.25))
    docs = project.open_pull(edit_docs(), base=lower.live.head)
    bot.settle()
    snapshot(docs, "filtered")


def test_other_ci_jobs_that_failed(bot, snapshot):
    project = with_ci(bot, retry=False)
    on_trunk(project, old=ADD, new=PASS, fetch=PASS)
    pull = on_pull(project, project.open_pull(no_change()), old=ADD, new=MUL, fetch=OUTAGE)
    snapshot(pull, "other_ci")
