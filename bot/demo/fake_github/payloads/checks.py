"""JSON for check runs and their suites."""

from drperf.bot.demo.fake_github.payloads import accounts, conversations
from drperf.bot.demo.fake_github.state import FakeCheck
from drperf.bot.demo.fake_github.values import Json

_WORST_FIRST = ("action_required", "cancelled", "timed_out", "failure", "success", "neutral", "skipped")


def check_run(check: FakeCheck) -> Json:
    repo, suite = check.repo, suite_summary(check)
    url = f"{repo.url}/check-runs/{check.id}"
    return {
        "id": check.id,
        "node_id": f"CR_{check.id}",
        "name": check.name,
        "head_sha": check.head_sha,
        "external_id": check.external_id,
        "url": url,
        "html_url": f"{repo.html_url}/runs/{check.id}",
        "details_url": check.details_url or repo.github.web_url,
        "status": check.status,
        "conclusion": check.conclusion,
        "started_at": check.started_at,
        "completed_at": check.completed_at,
        "output": {
            "title": check.title,
            "summary": check.summary,
            "text": check.text,
            "annotations_count": len(check.annotations),
            "annotations_url": f"{url}/annotations",
        },
        "check_suite": suite,
        "app": suite["app"],
        "pull_requests": suite["pull_requests"],
    }


def latest_in_suite(check: FakeCheck) -> list[FakeCheck]:
    runs = check.repo.checks_on(check.head_sha)
    return list({run.name: run for run in runs if run.suite_id == check.suite_id}.values())


def suite_summary(check: FakeCheck) -> Json:
    repo = check.repo
    conclusions = [run.conclusion for run in latest_in_suite(check)]
    conclusion = None if None in conclusions else next(name for name in _WORST_FIRST if name in conclusions)
    pulls = conversations.pull_references(repo, check.head_sha)
    return {
        "id": check.suite_id,
        "node_id": f"CS_{check.suite_id}",
        "url": f"{repo.url}/check-suites/{check.suite_id}",
        "head_branch": pulls[0]["head"]["ref"] if pulls else None,
        "head_sha": check.head_sha,
        "before": None,
        "after": check.head_sha,
        "status": "completed" if conclusion else "in_progress",
        "conclusion": "neutral" if conclusion == "skipped" else conclusion,
        "pull_requests": pulls,
        "app": accounts.app(repo.github, check.app),
        "created_at": check.started_at,
        "updated_at": check.completed_at or check.started_at,
    }
