"""A repository, its collaborators, refs, commits and files."""

import base64
from functools import partial
from urllib.parse import quote

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from bot.demo.fake_github.api import call
from bot.demo.fake_github.errors import CommandFailed, Refusal, not_found
from bot.demo.fake_github.git import NO_COMMIT
from bot.demo.fake_github.payloads import accounts, commits
from bot.demo.fake_github.payloads.accounts import Json
from bot.demo.fake_github.repository import FakeActivity, FakeRepository

routes = Blueprint("code", __name__, url_prefix=call.REPOSITORY)


@routes.get("")
def get_repository() -> Json:
    repo = call.repository()
    upstream = dict.fromkeys(("parent", "source"), accounts.repository(repo.parent)) if repo.parent else {}
    return accounts.repository(repo) | upstream


@routes.get("/collaborators/<login>/permission")
def get_permission(login: str) -> Json:
    repo = call.repository(role="write")
    role = repo.role_of(login)
    return {
        "permission": {"maintain": "write", "triage": "read"}.get(role, role),
        "role_name": role,
        "user": accounts.user(repo.github, login) | {"role_name": role},
    }


@routes.get("/activity")
def list_activity() -> list[Json]:
    repo, ref = call.repository("contents"), request.args.get("ref")
    moves = [move for move in repo.activity if ref in (None, move.ref, move.ref.removeprefix("refs/heads/"))]
    ordered = moves if request.args.get("direction") == "asc" else moves[::-1]
    return call.page(ordered, partial(_activity, repo))


def _activity(repo: FakeRepository, move: FakeActivity) -> Json:
    if NO_COMMIT in (move.before, move.after):
        kind = "branch_creation" if move.before == NO_COMMIT else "branch_deletion"
    else:
        kind = "push" if repo.bare.merge_base(move.before, move.after) == move.before else "force_push"
    return {
        "id": move.id,
        "node_id": f"PSH_{move.id}",
        "before": move.before,
        "after": move.after,
        "ref": move.ref,
        "timestamp": accounts.timestamp(move.at),
        "activity_type": kind,
        "actor": accounts.user(repo.github, move.user),
    }


@routes.get("/branches/<path:branch>")
def get_branch(branch: str) -> Json:
    repo = call.repository("contents")
    sha = repo.branch(branch)
    if sha is None:
        raise Refusal(404, "Branch not found")
    url = f"{repo.url}/branches/{quote(branch)}"
    return {
        "name": branch,
        "commit": commits.commit(repo, repo.bare.commit(sha)),
        "protected": False,
        "protection": {"enabled": False},
        "protection_url": f"{url}/protection",
        "_links": {"self": url, "html": f"{repo.html_url}/tree/{quote(branch)}"},
    }


@routes.get("/branches/<path:branch>/protection")
def get_protection(branch: str) -> Json:
    repo = call.repository("administration")
    raise Refusal(404, "Branch not protected" if repo.branch(branch) else "Branch not found")


@routes.get("/rules/branches/<path:branch>")
def list_rules(branch: str) -> list[Json]:
    """No branch here is protected or has rules."""
    call.repository()
    return []


@routes.get("/git/ref/<path:ref>")
def get_ref(ref: str) -> Json:
    repo, name = call.repository("contents"), f"refs/{ref}"
    sha = repo.resolve(name) if ref.startswith("pull/") else repo.refs.get(name)
    if sha is None:
        raise not_found()
    return commits.ref(repo, name, sha)


@routes.post("/git/refs")
def create_ref() -> ResponseReturnValue:
    repo, name = call.repository("contents", "write"), call.required("ref", str)
    if name in repo.refs:
        raise Refusal(422, "Reference already exists")
    if not name.startswith(("refs/heads/", "refs/tags/")):
        raise Refusal(422, f"{name} is not a valid ref name.")
    sha = call.commit_named(repo, call.required("sha", str), 422)
    try:
        repo.set_ref(name, sha, call.caller().login)
    except CommandFailed as error:
        raise Refusal(422, f"{name} is not a valid ref name.") from error
    return commits.ref(repo, name, sha), 201


@routes.route("/git/refs/<path:ref>", methods=["PATCH", "DELETE"])
def change_ref(ref: str) -> ResponseReturnValue:
    repo, name = call.repository("contents", "write"), f"refs/{ref}"
    if name not in repo.refs:
        raise Refusal(422, "Reference does not exist")
    if request.method == "DELETE":
        if ref == f"heads/{repo.default_branch}":
            raise Refusal(422, "Cannot delete the default branch")
        repo.set_ref(name, None, call.caller().login)
        return "", 204
    sha = call.commit_named(repo, call.required("sha", str), 422)
    if repo.bare.between(sha, repo.refs[name]) and not call.optional("force", bool):
        raise Refusal(422, "Update is not a fast forward")
    repo.set_ref(name, sha, call.caller().login)
    return commits.ref(repo, name, sha)


@routes.get("/git/commits/<sha>")
def get_git_commit(sha: str) -> Json:
    repo = call.repository("contents")
    return commits.git_commit(repo, repo.bare.commit(call.commit_named(repo, sha)))


@routes.get("/commits")
def list_commits() -> list[Json]:
    repo = call.repository("contents")
    tip = call.commit_named(repo, request.args.get("sha", repo.default_branch))
    history = repo.bare.log(tip, "--", *request.args.getlist("path"))
    recent = [commit for commit in history if call.changed_since(commit.committer.at)]
    return call.page(recent, partial(commits.commit, repo))


@routes.get("/commits/<path:ref>")
def get_commit(ref: str) -> Json:
    repo = call.repository("contents")
    commit = repo.bare.commit(call.commit_named(repo, ref, 422))
    changes = repo.bare.changes(next(iter(commit.parents), None), commit.sha)[: repo.github.limits.compare_files]
    return commits.commit(repo, commit) | {"files": [commits.change(repo, commit.sha, each) for each in changes]}


@routes.get("/compare/<path:basehead>")
def compare(basehead: str) -> Json:
    repo = call.repository("contents")
    limits, ends = repo.github.limits, []
    for end in basehead.partition("...")[::2]:
        owner, _, revision = end.rpartition(":")
        ends.append(call.commit_named(repo.github.repository(f"{owner or repo.owner}/{repo.name}"), revision))
    base, head = ends
    merge_base = repo.bare.merge_base(base, head)
    if merge_base is None:
        raise Refusal(404, f"No common ancestor between {base} and {head}.")
    ahead, behind = repo.bare.between(base, head), repo.bare.between(head, base)
    render, html_url = partial(commits.commit, repo), f"{repo.html_url}/compare/{quote(basehead)}"
    paged = "page" in request.args or "per_page" in request.args
    changes = repo.bare.changes(base, head) if request.args.get("page", 1, type=int) == 1 else []
    return {
        "url": f"{repo.url}/compare/{quote(basehead)}",
        "html_url": html_url,
        "permalink_url": html_url,
        "diff_url": f"{html_url}.diff",
        "patch_url": f"{html_url}.patch",
        "base_commit": render(repo.bare.commit(base)),
        "merge_base_commit": render(repo.bare.commit(merge_base)),
        "status": ("diverged" if behind else "ahead") if ahead else ("behind" if behind else "identical"),
        "ahead_by": len(ahead),
        "behind_by": len(behind),
        "total_commits": len(ahead),
        "commits": call.page(ahead, render) if paged else [render(each) for each in ahead[-limits.compare_commits :]],
        "files": [commits.change(repo, head, change) for change in changes[: limits.compare_files]],
    }


@routes.get("/contents/")
@routes.get("/contents/<path:path>")
def get_contents(path: str = "") -> ResponseReturnValue:
    repo, path = call.repository("contents"), path.strip("/")
    sha = call.commit_named(repo, request.args.get("ref", repo.default_branch))
    found = repo.bare.entries(sha, path)
    if not path:
        return [commits.entry(repo, sha, entry) for entry in found]
    if not found:
        raise not_found()
    if found[0].kind == "dir":
        return [commits.entry(repo, sha, entry) for entry in repo.bare.entries(sha, f"{path}/")]
    if ".raw" in request.headers.get("Accept", ""):
        return Response(repo.bare.read(found[0]), mimetype="application/vnd.github.raw")
    if found[0].size > repo.github.limits.inline_file_bytes:
        return commits.entry(repo, sha, found[0]) | {"encoding": "none", "content": ""}
    content = base64.encodebytes(repo.bare.read(found[0])).decode()
    return commits.entry(repo, sha, found[0]) | {"encoding": "base64", "content": content}
