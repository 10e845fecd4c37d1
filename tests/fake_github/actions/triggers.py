"""What starts runs: a dispatch, or a pull_request, push, merge_group or workflow_run event."""

from collections.abc import Iterator, Mapping
from typing import Any

from drperf.bot.demo.fake_github.access import ACTIONS_APP
from drperf.bot.demo.fake_github.errors import Refusal, not_found
from drperf.bot.demo.fake_github.payloads import accounts
from drperf.bot.demo.fake_github.state import FakeRepository
from drperf.bot.demo.fake_github.values import Json
from tests.fake_github.actions import payloads
from tests.fake_github.actions.runs import FakeRunState, RunCause
from tests.fake_github.actions.workflows import WorkflowFile, as_list, passes, workflows_at
from tests.fake_github.limits import Limits

_LONGEST_CHAIN = 3
_Started = Iterator[tuple[WorkflowFile, RunCause]]


def find_workflow(repo: FakeRepository, name: str) -> WorkflowFile:
    """Return the default branch's workflow with this file name or id."""
    for workflow in workflows_at(repo.bare, repo.trunk_sha):
        if name in (workflow.file, str(payloads.workflow_id(repo, workflow))):
            return workflow
    raise not_found()


def by_dispatch(
    repo: FakeRepository, name: str, ref: str, inputs: Mapping[str, Any], user: str, limits: Limits
) -> tuple[WorkflowFile, RunCause]:
    """Validate a dispatch, and return the workflow that it starts."""
    path = find_workflow(repo, name).path
    full_ref = next((full for full in (ref, f"refs/heads/{ref}", f"refs/tags/{ref}") if full in repo.refs), None)
    sha = full_ref and repo.resolve(full_ref)
    if not (full_ref and sha):
        raise Refusal(422, f"No ref found for: {ref}")
    workflow = next((each for each in workflows_at(repo.bare, sha) if each.path == path), WorkflowFile(path, {}))
    payload = {
        "inputs": workflow.accept(inputs, limits),
        "ref": full_ref,
        "workflow": path,
        "repository": accounts.repository(repo),
        "sender": accounts.user(repo.github, user),
    }
    return workflow, _on_ref(repo, "workflow_dispatch", payload, full_ref, sha)


def by_event(repo: FakeRepository, event: str, payload: Json) -> _Started:
    """Yield the workflows that a push, pull request or merge group starts. What GITHUB_TOKEN does starts none."""
    starters = {"merge_group": _by_merge_group, "pull_request": _by_pull_request, "push": _by_push}
    if event in starters and payload["sender"]["login"] != ACTIONS_APP.login:
        yield from starters[event](repo, payload)


def _on_ref(repo: FakeRepository, event: str, payload: Json, ref: str, sha: str, depth: int = 0) -> RunCause:
    return RunCause(event, payload, ref, sha, repo, ref.split("/", 2)[2], sha, depth)


def _by_pull_request(repo: FakeRepository, payload: Json) -> _Started:
    pull = repo.pull(payload["number"])
    base = repo.branch(pull.base) or pull.base_sha

    def responding(sha: str) -> list[WorkflowFile]:
        workflows = workflows_at(repo.bare, sha)
        return [each for each in workflows if each.responds_to("pull_request", payload["action"], pull.base)]

    # The trial merge costs two processes, so it is made only where it may be needed. A conflict starts nothing.
    if (responding(base) or responding(pull.head_sha)) and (
        merge := repo.bare.merge(base, pull.head_sha, f"Merge {pull.head_sha} into {base}")
    ):
        repo.bare.set_pull_ref(pull.number, "merge", merge)
        ref = f"refs/pull/{pull.number}/merge"
        for workflow in responding(merge):
            if passes(workflow.trigger("pull_request") or {}, "paths", [change.path for change in pull.changes]):
                yield workflow, RunCause("pull_request", payload, ref, merge, pull.head_repo, pull.head, pull.head_sha)


def _by_push(repo: FakeRepository, payload: Json) -> _Started:
    ref, sha = payload["ref"], payload["after"]
    if payload["deleted"] or not ref.startswith("refs/heads/"):
        return
    for workflow in workflows_at(repo.bare, sha):
        trigger = workflow.trigger("push") or {}
        only_tags = "tags" in trigger and "branches" not in trigger
        if workflow.responds_to("push", None, ref.removeprefix("refs/heads/")) and not only_tags:
            changes = repo.bare.changes(repo.trunk_sha if payload["created"] else payload["before"], sha)
            if passes(trigger, "paths", [change.path for change in changes]):
                yield workflow, _on_ref(repo, "push", payload, ref, sha)


def _by_merge_group(repo: FakeRepository, payload: Json) -> _Started:
    group = payload["merge_group"]
    for workflow in workflows_at(repo.bare, group["head_sha"]):
        if workflow.responds_to("merge_group", payload["action"], group["base_ref"].removeprefix("refs/heads/")):
            yield workflow, _on_ref(repo, "merge_group", payload, group["head_ref"], group["head_sha"])


def by_workflow_run(earlier: FakeRunState, payload: Json) -> _Started:
    """Yield the workflows that an event of another run starts."""
    repo = earlier.repo
    ref, depth = f"refs/heads/{repo.default_branch}", earlier.cause.depth + 1
    for workflow in workflows_at(repo.bare, repo.trunk_sha):
        follows = earlier.definition.name in as_list((workflow.trigger("workflow_run") or {}).get("workflows"))
        responds = workflow.responds_to("workflow_run", payload["action"], earlier.cause.head_branch)
        if follows and responds and depth <= _LONGEST_CHAIN:
            yield workflow, _on_ref(repo, "workflow_run", payload, ref, repo.trunk_sha, depth)
