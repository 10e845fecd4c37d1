"""JSON for workflows, runs, jobs, artifacts and runners."""

import hashlib

from drperf.bot.demo.fake_github.payloads import accounts, commits, conversations
from drperf.bot.demo.fake_github.state import FakeRepository
from drperf.bot.demo.fake_github.values import Json, stable_id, timestamp
from tests.fake_github.actions.runs import FakeArtifact, FakeJob, FakeRunner, FakeRunState
from tests.fake_github.actions.workflows import WorkflowFile

_RETENTION_SECONDS = 90 * 24 * 3600


def workflow_id(repo: FakeRepository, workflow: WorkflowFile) -> int:
    return stable_id(f"{repo.full_name} {workflow.path}")


def workflow(repo: FakeRepository, workflow: WorkflowFile) -> Json:
    number = workflow_id(repo, workflow)
    return {
        "id": number,
        "node_id": f"W_{number}",
        "name": workflow.name,
        "path": workflow.path,
        "state": "active",
        "url": f"{repo.url}/actions/workflows/{number}",
        "html_url": f"{repo.html_url}/blob/{repo.default_branch}/{workflow.path}",
        "badge_url": f"{repo.html_url}/actions/workflows/{workflow.file}/badge.svg",
        **dict.fromkeys(("created_at", "updated_at"), timestamp(repo.created_at)),
    }


def run_links(run: FakeRunState) -> tuple[str, str]:
    """Return a run's API URL and web URL."""
    return f"{run.repo.url}/actions/runs/{run.id}", f"{run.repo.html_url}/actions/runs/{run.id}"


def run(run: FakeRunState) -> Json:
    repo, cause, (url, html_url) = run.repo, run.cause, run_links(run)
    definition = workflow(repo, run.definition)
    return {
        "id": run.id,
        "node_id": f"WFR_{run.id}",
        "name": run.display_title if "run-name" in run.definition.document else definition["name"],
        "display_title": run.display_title,
        "path": definition["path"],
        "workflow_id": definition["id"],
        "workflow_url": definition["url"],
        "event": run.event,
        "status": run.status,
        "conclusion": run.conclusion,
        "run_number": run.number,
        "run_attempt": run.attempt,
        "previous_attempt_url": f"{url}/attempts/{run.attempt - 1}" if run.attempt > 1 else None,
        "head_branch": cause.head_branch,
        "head_sha": cause.head_sha,
        "head_commit": commits.simple_commit(repo.bare.commit(cause.head_sha)),
        "head_repository": accounts.repository(cause.head_repo),
        "repository": accounts.repository(repo),
        "pull_requests": conversations.pull_references(repo, cause.head_sha),
        "check_suite_id": run.id,
        "check_suite_node_id": f"CS_{run.id}",
        "check_suite_url": f"{repo.url}/check-suites/{run.id}",
        "url": url,
        "html_url": html_url,
        "updated_at": timestamp(run.updated_at),
        **dict.fromkeys(("created_at", "run_started_at"), timestamp(run.created_at)),
        **dict.fromkeys(("actor", "triggering_actor"), accounts.user(repo.github, cause.actor)),
        **{f"{link}_url": f"{url}/{link}" for link in ("jobs", "logs", "cancel", "rerun", "artifacts")},
    }


def job(job: FakeJob) -> Json:
    run, (run_url, html_url) = job.run, run_links(job.run)
    assigned = job.status != "queued" and job.check.run_id is not None
    return {
        "id": job.id,
        "node_id": f"CR_{job.id}",
        "name": job.name,
        "run_id": run.id,
        "run_url": run_url,
        "run_attempt": job.attempt,
        "workflow_name": run.definition.name,
        "head_branch": run.cause.head_branch,
        "head_sha": run.cause.head_sha,
        "url": f"{run.repo.url}/actions/jobs/{job.id}",
        "html_url": f"{html_url}/job/{job.id}",
        "check_run_url": f"{run.repo.url}/check-runs/{job.id}",
        "status": job.status,
        "conclusion": job.conclusion,
        "created_at": job.check.started_at,
        "started_at": job.check.started_at,
        "completed_at": job.check.completed_at,
        "steps": [],
        "labels": list(job.labels),
        **dict.fromkeys(("runner_id", "runner_group_id"), 1 if assigned else None),
        **dict.fromkeys(("runner_name", "runner_group_name"), "fake-runner" if assigned else None),
    }


def artifact(artifact: FakeArtifact) -> Json:
    run = artifact.run
    url = f"{run.repo.url}/actions/artifacts/{artifact.id}"
    return {
        "id": artifact.id,
        "node_id": f"ART_{artifact.id}",
        "name": artifact.name,
        "size_in_bytes": len(artifact.archive),
        "digest": f"sha256:{hashlib.sha256(artifact.archive).hexdigest()}",
        "url": url,
        "archive_download_url": f"{url}/zip",
        "expired": artifact.expired,
        "expires_at": timestamp(artifact.created_at + (0 if artifact.expired else _RETENTION_SECONDS)),
        **dict.fromkeys(("created_at", "updated_at"), timestamp(artifact.created_at)),
        "workflow_run": {
            "id": run.id,
            "repository_id": run.repo.id,
            "head_repository_id": run.cause.head_repo.id,
            "head_branch": run.cause.head_branch,
            "head_sha": run.cause.head_sha,
        },
    }


def runner(runner: FakeRunner) -> Json:
    return {
        "id": runner.id,
        "name": runner.name,
        "os": "linux",
        "status": "online" if runner.online else "offline",
        "busy": runner.busy,
        "labels": [{"id": stable_id(name), "name": name, "type": "custom"} for name in runner.labels],
    }
