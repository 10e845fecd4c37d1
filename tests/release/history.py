"""A short life of one repository, which leaves rows in every table and every kind of stored JSON."""

import contextlib

from tests.e2e.simulation import FastClock, Fleet
from tests.e2e.test_merging import LAND
from tests.e2e.test_other_jobs import ADD, OUTAGE, PASS, WORKFLOW, on_pull, on_trunk
from tests.e2e.world import Bot, Project, config, edit_docs, effect, harmless, slow_down
from tests.fake_github import FakeGitHub
from tests.release.dump import revision_of, rows_of, schema_of

TOKEN = "a-token-of-this-test"


@contextlib.contextmanager
def serving(folder, clock, **settings):
    """The real server, against a new stand-in."""
    with FakeGitHub(folder / "github", clock=clock.now) as github:
        bot = Bot(github, Fleet(), clock, folder)
        bot.start(dashboard_token=TOKEN, **settings)
        try:
            yield bot
        finally:
            bot.stop()


def play(folder):
    """Gives the rows, and what is expected of them, most of which is read off the PRs."""
    with serving(folder, FastClock()) as bot:
        policy = config(
            ["encoder"],
            {"trunk": True},
            quarantine=[{"case": "encoder", "metric": "memory", "reason": "the allocator", "until": "2999-01-01"}],
            merge={"enabled": True, "approvals": 0},
            triage={"enabled": True},
        )
        project = Project(bot, {**policy, **LAND, ".github/workflows/ci.yml": WORKFLOW})
        start = project.repo.trunk_sha
        project.repo.open_issue("UNSTABLE CI / lint", ["unstable"])
        bot.settle()
        on_trunk(project, "Tidy the tests", test=PASS)
        bot.settle()

        waived, broken = project.submit_stack(
            slow_down("encoder", 0.1, mode="unbacked"), effect("encoder", error="no kernel for 加法", mode="backed")
        )
        on_pull(project, waived, test=PASS)
        on_pull(project, broken, test=ADD, fetch=OUTAGE)
        waived.command('@bot waive encoder --reason "worth it"')

        branch = {"error": "a branch", "cause": "data_dependent", "at": {"file": "net.py", "line": 7}}
        explained = project.open_pull(effect("encoder", **branch))
        explained.command("@bot explain")

        # Trunk's own CI has not ended on this PR's merge base, so its failed job has to wait.
        project.repo.push_to_trunk("Speed the encoder up", slow_down("encoder", -0.1))
        passed = on_pull(project, test=ADD)
        closed = project.open_pull(slow_down("encoder", 0.2))
        bot.settle()
        told = {pull.number: _told(pull) for pull in (waived, broken, explained, passed, closed)}
        project.repo.close(closed.number)
        bot.settle()
        bot.sweep()

        project.repo.push_to_trunk("Slow it down", slow_down("encoder", 0.1))
        bot.settle()

        project.repo.push_to_trunk(
            "Break it", slow_down("encoder", 0.1) | effect("encoder", "b", error="x", cause="load")
        )
        project.repo.push_to_trunk("Mend it", {"effects/b.json": None})
        bot.settle()

        bot.fleet.records = True
        project.repo.push_to_trunk("Speed it up again", slow_down("encoder", -0.1))
        bot.settle()
        project.open_pull(edit_docs())
        bot.settle()

        # The server is stopped in the middle of a merge and of a job.
        waived.say("@bot merge")
        bot.fleet.shows = 0
        project.open_pull(harmless()).say("@bot benchmark --modes unbacked")
        closed.say(f"@bot bisect {start}")
        bot.run_for(60)

        database = bot.server.database
        expected = {
            "revision": revision_of(database),
            "now": bot.clock.now(),
            "repository": project.repo.full_name,
            "config": next(iter(policy.values())),
            "pulls": told,
            "schema": schema_of(database),
        }
        return rows_of(database), expected


def _told(pull):
    return {
        "title": pull.live.title,
        "check": pull.checks[-1].text.splitlines()[-3:],
        "outcome": pull.record.outcome,
        "findings": sorted(pull.findings),
    }
