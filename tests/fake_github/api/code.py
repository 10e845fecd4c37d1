"""Routes for branches, commits, comparisons and files, and for changing refs."""

import base64
from functools import partial
from urllib.parse import quote

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import CommandFailed, Refusal, not_found
from drperf.bot.demo.fake_github.payloads import accounts, commits, conversations
from drperf.bot.demo.fake_github.values import Json, timestamp
from tests.fake_github import payloads
from tests.fake_github.instrumented import current_github
from tests.fake_github.repository import current_repository

routes = Blueprint("extra_code", __name__, url_prefix=call.REPOSITORY)


@routes.get("/branches/<path:branch>")
def get_branch(branch: str) -> Json:
    repo = current_repository("contents")
    sha = repo.branch(branch)
    if sha is None:
        raise Refusal(404, "Branch not found")
    url = f"{repo.url}/branches/{quote(branch)}"
    return {
        "name": branch,
        "commit": payloads.commit(repo, repo.bare.commit(sha)),
        "protected": branch in repo.protected_branches,
        "protection": {"enabled": False},
        "protection_url": f"{url}/protection",
        "_links": {"self": url, "html": f"{repo.html_url}/tree/{quote(branch)}"},
    }


@routes.get("/branches/<path:branch>/protection")
def get_protection(branch: str) -> Json:
    repo = current_repository("administration")
    raise Refusal(404, "Branch not protected" if repo.branch(branch) else "Branch not found")


@routes.get("/rules/branches/<path:branch>")
def list_rules(branch: str) -> list[Json]:
    """Return no rules: no branch here is protected."""
    current_repository()
    return []


@routes.post("/git/refs")
def create_ref() -> ResponseReturnValue:
    repo, name = current_repository("contents", "write"), call.required("ref", str)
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
    repo, name = current_repository("contents", "write"), f"refs/{ref}"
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
    repo = current_repository("contents")
    return payloads.git_commit(repo, repo.bare.commit(call.commit_named(repo, sha)))


@routes.get("/commits")
def list_commits() -> list[Json]:
    repo = current_repository("contents")
    tip = call.commit_named(repo, request.args.get("sha", repo.default_branch))
    history = repo.bare.log(tip, "--", *request.args.getlist("path"))
    recent = [commit for commit in history if call.changed_since(commit.committer.at)]
    return call.page(recent, partial(payloads.commit, repo))


@routes.get("/commits/<sha>/pulls")
def list_pulls_of_commit(sha: str) -> list[Json]:
    repo = current_repository("pull_requests")
    return call.page([pull for pull in repo.pulls if pull.merge_sha == sha], conversations.pull_summary)


@routes.get("/commits/<sha>/comments")
def list_commit_comments(sha: str) -> list[Json]:
    return call.page(current_repository().commit_comments[sha], dict)


@routes.post("/commits/<sha>/comments")
def create_commit_comment(sha: str) -> ResponseReturnValue:
    repo = current_repository("contents", current_repository().access_to_comment_on_commits)
    commit, number, now = call.commit_named(repo, sha, 422), repo.github.next_id(), timestamp(repo.github.clock())
    comment = {
        "id": number,
        "node_id": f"CC_{number}",
        "url": f"{repo.url}/comments/{number}",
        "html_url": f"{repo.html_url}/commit/{commit}#commitcomment-{number}",
        "user": accounts.user(repo.github, call.caller().login),
        "body": call.required("body", str),
        "commit_id": commit,
        "author_association": "NONE",
        **dict.fromkeys(("position", "line", "path")),
        **dict.fromkeys(("created_at", "updated_at"), now),
    }
    repo.commit_comments[commit].append(comment)
    return comment, 201


@routes.get("/commits/<path:ref>")
def get_commit(ref: str) -> Json:
    repo = current_repository("contents")
    commit = repo.bare.commit(call.commit_named(repo, ref, 422))
    changes = repo.bare.changes(next(iter(commit.parents), None), commit.sha)[: current_github().limits.compare_files]
    return payloads.commit(repo, commit) | {"files": [payloads.change(repo, commit.sha, each) for each in changes]}


@routes.get("/compare/<path:basehead>")
def compare(basehead: str) -> Json:
    repo = current_repository("contents")
    limits, ends = current_github().limits, []
    for end in basehead.partition("...")[::2]:
        owner, _, revision = end.rpartition(":")
        ends.append(call.commit_named(repo.github.repository(f"{owner or repo.owner}/{repo.name}"), revision))
    base, head = ends
    merge_base = repo.bare.merge_base(base, head)
    if merge_base is None:
        raise Refusal(404, f"No common ancestor between {base} and {head}.")
    ahead, behind = repo.bare.between(base, head), repo.bare.between(head, base)
    render, html_url = partial(payloads.commit, repo), f"{repo.html_url}/compare/{quote(basehead)}"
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
        "files": [payloads.change(repo, head, change) for change in changes[: limits.compare_files]],
    }


@routes.get("/contents/")
@routes.get("/contents/<path:path>")
def get_contents(path: str = "") -> ResponseReturnValue:
    repo, path = current_repository("contents"), path.strip("/")
    sha = call.commit_named(repo, request.args.get("ref", repo.default_branch))
    found = repo.bare.entries(sha, path)
    if not path:
        return [payloads.entry(repo, sha, entry) for entry in found]
    if not found:
        raise not_found()
    if found[0].kind == "dir":
        return [payloads.entry(repo, sha, entry) for entry in repo.bare.entries(sha, f"{path}/")]
    if ".raw" in request.headers.get("Accept", ""):
        return Response(repo.bare.read(found[0]), mimetype="application/vnd.github.raw")
    if found[0].size > current_github().limits.inline_file_bytes:
        return payloads.entry(repo, sha, found[0]) | {"encoding": "none", "content": ""}
    content = base64.encodebytes(repo.bare.read(found[0])).decode()
    return payloads.entry(repo, sha, found[0]) | {"encoding": "base64", "content": content}
