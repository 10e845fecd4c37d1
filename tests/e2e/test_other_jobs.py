"""A PR's other CI jobs, as the comment sorts them."""

import re

import pytest

from drperf.bot.demo.fake_github.access import ACTIONS_APP
from drperf.bot.github import ci
from drperf.bot.intake import ci_events
from tests.bot.report.reports import Page
from tests.e2e.world import Project, config, edit_docs, harmless
from tests.fake_github.api import actions

WORKFLOW = """\
name: CI
on: {push: {branches: [main, 'mine/**']}, pull_request: {}}
jobs: {test: {runs-on: ubuntu-latest, steps: [{run: pytest}]}}
"""
EXIT = "##[error]Process completed with exit code 1.\n"
ADD = "FAILED tests/test_math.py::test_add - assert 1 == 2\n" + EXIT
MUL = "FAILED tests/test_math.py::test_mul - TypeError: no\n" + EXIT
OUTAGE = "fatal: unable to access 'https://git.test/x': Could not resolve host: git.test\n" + EXIT
PASS, LOST = "pass", "lost"


def with_ci(bot, auto=(), **triage):
    files = config(["encoder"], auto, triage={"enabled": True, **triage})
    return Project(bot, {**files, ".github/workflows/ci.yml": WORKFLOW})


def run_of(project, commit, event=None):
    return [r for r in project.repo.runs if r.cause.head_sha == commit and event in (None, r.event)][-1]


def play(project, run, **jobs):
    """Ends the run's present attempt. Each job is given as its log, or as PASS or LOST."""
    project.bot.clock.sleep(5)
    for name, log in jobs.items():
        job = next((job for job in run.jobs if job.name == name), None) or run.add_job(name)
        job.log, job.log_lost = log, log == LOST
        job.finish("success" if log == PASS else "failure")
    run.finish("failure" if any(job.conclusion == "failure" for job in run.jobs) else "success")
    return run


def on_trunk(project, message="A change", **jobs):
    commit = project.repo.push_to_trunk(message, harmless())
    play(project, run_of(project, commit), **jobs)
    return commit


def on_pull(project, pull=None, **jobs):
    pull = pull or project.open_pull(harmless())
    play(project, run_of(project, pull.live.head_sha), **jobs)
    project.bot.settle()
    return pull


def verdicts(pull):
    """By job, from the comment."""
    found = {}
    for heading, body in re.findall(
        r"<b>([A-Z ]+)</b>(.*?)</details>", pull.comment.partition("### Other CI")[2], re.S
    ):
        found |= dict.fromkeys(re.findall(r"^- \[CI / (.*?)\]\(", body, re.M), heading.removesuffix("S"))
    return found


def reruns(bot):
    return [request for request in bot.writes if "rerun" in request.path]


def test_each_failure_is_sorted_and_the_check_is_left_alone(bot):
    project = with_ci(bot, ignore=["labels*"])
    on_trunk(project, **{"old (1, 2)": PASS, "old (2, 2)": ADD, "both": ADD, "new": PASS})
    pull = project.open_pull(harmless())
    bot.settle()
    check = pull.checks[-1]
    before = (check.conclusion, check.title, check.summary, check.text)

    jobs = {"old (1, 2)": ADD, "old (2, 2)": PASS, "both": ADD + MUL, "new": ADD, "labels-ok": ADD}
    on_pull(project, pull, **jobs)

    assert verdicts(pull) == {"old (1, 2)": "BROKEN TRUNK", "both": "NEW FAILURE", "new": "NEW FAILURE"}
    assert "**Other CI:** 2 new failures, 1 unrelated failure" in pull.comment
    both = pull.comment.partition("CI / both")[2].partition("CI / new")[0]
    assert "test_mul" in both and "test_add" not in both
    assert pull.checks[-1] is check and (check.conclusion, check.title, check.summary, check.text) == before
    assert bot.gate(pull).may_land


def test_a_job_that_passes_is_no_rerun_of_another_with_its_name(bot):
    project = with_ci(bot)
    pull = project.open_pull(harmless())
    run = run_of(project, pull.live.head_sha)
    run.add_job("test", "failure").log = ADD
    run.add_job("test", "success")
    assert verdicts(on_pull(project, pull)) == {"test (1 of 2)": "NEW FAILURE"}


def test_it_is_off_unless_asked_for(bot):
    project = with_ci(bot, enabled=False)
    pull = on_pull(project, test=OUTAGE)
    bot.sweep()
    assert "Other CI" not in pull.comment
    assert not [request for request in bot.github.requests if "/actions/" in request.path]


def test_branches_unlanded_prs_and_a_reverted_landing_excuse_nothing(bot):
    project = with_ci(bot)
    on_trunk(project, test=PASS)
    play(project, run_of(project, project.repo.push("mine/try", "Try it", harmless())), test=ADD)
    on_pull(project, test=ADD)
    pull = project.open_pull(harmless())
    for _ in range(2):
        landing = on_trunk(project, f"Add faster (#{pull.number})", test=ADD)
        on_trunk(project, test=ADD)
        on_trunk(project, f'Revert "Add faster"\n\nThis reverts commit {landing}.', test=PASS)
    # The last landing is still on trunk when the PR is tested, and is reverted only afterwards.
    landing = on_trunk(project, f"Add faster (#{pull.number})", test=ADD)
    pull.push(harmless())
    on_trunk(project, f'Revert "Add faster"\n\nThis reverts commit {landing}.', test=PASS)

    assert verdicts(on_pull(project, pull, test=ADD)) == {"test": "NEW FAILURE"}


def test_no_log_and_a_bare_exit_code_excuse_nothing(bot):
    project = with_ci(bot, retry=False)
    on_trunk(project, silent=LOST, terse=EXIT)
    pull = on_pull(project, silent=LOST, terse=EXIT)
    assert verdicts(pull) == {"silent": "NO RESULT", "terse": "NEW FAILURE"}
    assert not reruns(bot)


def test_trunk_speaks_through_its_history_and_the_commit_that_was_merged_into(bot):
    project = with_ci(bot)
    for log in (ADD, PASS, ADD, PASS):
        on_trunk(project, moody=log, later=PASS)
    pull = project.open_pull(harmless())
    on_trunk(project, moody=PASS, later=MUL)
    pull.push(harmless())
    assert verdicts(on_pull(project, pull, moody=ADD, later=MUL)) == {"moody": "FLAKY", "later": "BROKEN TRUNK"}


def test_an_infrastructure_failure_is_retried_once_even_if_the_reply_is_lost(bot):
    project = with_ci(bot)
    bot.github.faults.fail("POST", "/rerun")
    pull = on_pull(project, heals=OUTAGE, stays=OUTAGE, test=ADD)
    run = run_of(project, pull.live.head_sha)
    assert verdicts(pull) == {"heals": "PENDING", "stays": "PENDING", "test": "NEW FAILURE"}
    assert [job.name for job in run.jobs if job.status == "queued"] == ["heals"]

    on_pull(project, pull, heals=PASS)
    on_pull(project, pull, stays=OUTAGE)

    assert verdicts(pull) == {"heals": "FLAKY", "stays": "NO RESULT", "test": "NEW FAILURE"}
    assert (run.attempt, run.status, len(reruns(bot))) == (3, "completed", 2)


def test_jobs_are_retried_together_when_only_the_infrastructure_failed_but_not_for_a_fork(bot):
    project = with_ci(bot)
    pull = on_pull(project, one=OUTAGE, two=LOST)
    project.repo.holds_fork_runs = False
    fork = on_pull(project, project.open_fork(harmless()), one=OUTAGE)
    assert [request.path.rpartition("/")[2] for request in reruns(bot)] == ["rerun-failed-jobs"]
    assert (verdicts(pull), verdicts(fork)) == ({"one": "PENDING", "two": "PENDING"}, {"one": "NO RESULT"})


def test_an_unstable_issue_covers_a_job_while_it_is_open(bot):
    project = with_ci(bot)
    pull = on_pull(project, **{"test (gpu, 1, 2)": ADD, "test (cpu, 1, 2)": ADD})
    issue = project.repo.open_issue("UNSTABLE CI / test (gpu)", ["unstable"])
    bot.settle()
    assert verdicts(pull) == {"test (gpu, 1, 2)": "UNSTABLE", "test (cpu, 1, 2)": "NEW FAILURE"}
    project.repo.close(issue)
    bot.settle()
    assert set(verdicts(pull).values()) == {"NEW FAILURE"}


def test_a_failure_from_lower_in_the_stack_names_its_pr(bot):
    project = with_ci(bot)
    lower = project.open_pull(harmless())
    upper = on_pull(project, project.open_pull(harmless(), base=lower.live.head), test=ADD)
    on_pull(project, lower, test=ADD)
    assert verdicts(upper) == {"test": "FROM LOWER IN THE STACK"}
    assert f"from #{lower.number}" in upper.comment.partition("### Other CI")[2]


@pytest.mark.parametrize("webhooks", [True, False])
def test_verdicts_follow_the_jobs_and_a_quiet_sweep_asks_nothing_about_a_pr(bot, webhooks):
    project = with_ci(bot)
    base = run_of(project, project.repo.push_to_trunk("A change", harmless()))
    pull = project.open_pull(harmless())
    run = run_of(project, pull.live.head_sha)
    run.add_job("test")
    bot.settle()
    if not webhooks:
        bot.github.faults.drop_webhooks()
    notice = bot.settle if webhooks else bot.sweep
    assert verdicts(pull) == {"test": "PENDING"}

    play(project, run, test=ADD)
    notice()
    assert verdicts(pull) == {"test": "NEW FAILURE"}

    bot.sweep()
    asked = len(bot.github.requests)
    bot.sweep()
    quiet = [request for request in bot.github.requests[asked:] if "/repos/" in request.path]
    assert {request.method for request in quiet} == {"GET"}
    assert not [r for r in quiet if re.search(r"/\d+", r.path.partition("/repos/")[2]) or "head_sha" in r.query]

    play(project, base, test=ADD)
    notice()
    assert verdicts(pull) == {"test": "BROKEN TRUNK"}
    assert len([request for request in bot.github.requests if request.path.endswith("/logs")]) == 2


def test_requests_past_the_budget_wait_and_the_check_does_not(bot):
    project = with_ci(bot, requests_per_hour=60)
    pull = project.open_pull(harmless())
    play(project, run_of(project, pull.live.head_sha), **{f"job-{letter}": OUTAGE + ADD for letter in "abcdef"})
    bot.run_for(200)
    assert pull.check == "success"
    assert len([request for request in bot.github.requests if request.path.endswith("/logs")]) < 6
    assert "PENDING" in verdicts(pull).values() or "out of date" in pull.comment

    bot.server.settle(7200, flush=bot.github.flush)
    assert list(verdicts(pull).values()) == ["NEW FAILURE"] * 6


def test_a_flood_of_news_costs_no_more_than_the_budget_with_all_that_it_wakes(bot):
    project = with_ci(bot, requests_per_hour=120)
    runs = [run_of(project, project.open_pull(harmless()).live.head_sha) for _ in range(4)]
    bot.run_for(120)
    asked = len(bot.github.requests)
    for minute in range(10):
        for run in runs:
            run.add_job(f"job-{minute}", "failure").log = ADD
        bot.run_for(60)
    assert 0 < len(bot.github.requests) - asked <= 2 * 120 / 6


def test_jobs_wait_while_the_installation_is_short_of_requests_and_the_verdict_does_not(bot):
    project = with_ci(bot)
    bot.settle()
    bot.github.limits.requests_per_hour = 200
    for _ in range(100):
        bot.github.meter.charge(f"installation {project.repo.installation.id}", write=False)
    pull = project.open_pull(harmless())
    play(project, run_of(project, pull.live.head_sha), test=ADD)
    bot.run_for(200)
    assert pull.check == "success"
    assert not [request for request in bot.github.requests if "head_sha" in request.query]

    bot.server.settle(7200, flush=bot.github.flush)
    assert verdicts(pull) == {"test": "NEW FAILURE"}


def test_runs_past_the_end_of_githubs_list_wake_nobody_until_they_end(bot, monkeypatch):
    for module, name in ((actions, "MOST_FILTERED_RUNS"), (ci, "MAX_LISTED"), (ci_events, "MAX_LISTED")):
        monkeypatch.setattr(module, name, 2)
    project = with_ci(bot)
    pulls = [project.open_pull(harmless()) for _ in range(3)]
    bot.settle()
    bot.sweep()
    asked = len(bot.github.requests)
    bot.sweep()
    assert not [request for request in bot.github.requests[asked:] if "head_sha" in request.query]

    bot.github.faults.drop_webhooks()
    for pull in pulls[:2]:
        play(project, run_of(project, pull.live.head_sha), test=ADD)
    bot.sweep()
    assert verdicts(pulls[0]) == {"test": "NEW FAILURE"}


def test_a_run_that_is_held_back_and_then_dropped_is_noticed_without_webhooks(bot):
    project = with_ci(bot)
    pull = project.open_pull(harmless())
    run = run_of(project, pull.live.head_sha)
    run.status = "pending"
    bot.settle()
    bot.github.faults.drop_webhooks()
    for _ in range(2):
        bot.clock.sleep(1000)
        bot.sweep()
    assert "PENDING" in pull.comment

    run.cancel()
    bot.sweep()
    assert "NO RESULT" in pull.comment and "PENDING" not in pull.comment


def test_a_check_that_a_workflow_posted_is_not_retried_as_a_lost_job(bot):
    project = with_ci(bot)
    pull = project.open_pull(harmless())
    project.repo.add_check(pull.live.head_sha, "Test report", "failure", ACTIONS_APP)
    assert verdicts(on_pull(project, pull, test=ADD)) == {"test": "NEW FAILURE", "Test report": "NO RESULT"}
    assert not reruns(bot)


def test_turning_it_on_asks_nothing_about_an_old_pr_until_its_jobs_move(bot):
    project = with_ci(bot, enabled=False)
    pull = on_pull(project, test=ADD)
    bot.clock.sleep(7 * 24 * 3600)
    project.repo.push_to_trunk("Sort jobs", config(["encoder"], triage={"enabled": True}))
    bot.settle()
    assert not [request for request in bot.github.requests if "head_sha" in request.query]

    run = run_of(project, pull.live.head_sha)
    run.rerun(run.jobs)
    assert verdicts(on_pull(project, pull, test=ADD)) == {"test": "NEW FAILURE"}


def test_a_fault_in_reading_jobs_holds_up_neither_the_check_nor_the_comment(bot):
    project = with_ci(bot)
    bot.github.faults.fail("GET", r"/runs/\d+/jobs", times=None)
    pull = on_pull(project, test=ADD)
    assert pull.check == "success" and "may be out of date" in pull.comment

    bot.github.faults.clear()
    bot.sweep()
    assert verdicts(pull) == {"test": "NEW FAILURE"} and "out of date" not in pull.comment


def test_a_docs_pr_hears_of_a_failed_job_and_its_log_stays_text(bot):
    project = with_ci(bot, {"paths": ["src/"]}, rules=[{"pattern": "^OOPS (.*)"}])
    line = "OOPS `x` | @octocat #1 </details><img src=x> [a](https://evil.test)"
    pull = on_pull(project, project.open_pull(edit_docs()), **{"<b>@all](x) #2": f"{line}\n{EXIT}"})
    page = Page(pull.comment)
    assert line in page.codes
    assert "img" not in page.tags and "@all" not in page.prose and not any("evil" in link for link in page.links)
