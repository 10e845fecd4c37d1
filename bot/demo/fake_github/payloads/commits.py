"""Commits, changed files, contents and pushes."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote

from bot.demo.fake_github.git import NO_COMMIT, GitChange, GitCommit, GitEntry, GitSignature, email_of
from bot.demo.fake_github.payloads.accounts import Json, timestamp

if TYPE_CHECKING:
    from bot.demo.fake_github.repository import FakeRepository

_COMMITS_PER_PUSH = 2048


def git_commit(repo: FakeRepository, commit: GitCommit) -> Json:
    return {
        **_link(repo, commit.sha, "git/commits"),
        "node_id": f"C_{commit.sha}",
        "author": _signature(commit.author),
        "committer": _signature(commit.committer),
        "message": commit.message,
        "tree": {"sha": commit.tree, "url": f"{repo.url}/git/trees/{commit.tree}"},
        "parents": [_link(repo, parent, "git/commits") for parent in commit.parents],
        "verification": {"verified": False, "reason": "unsigned"}
        | dict.fromkeys(("signature", "payload", "verified_at")),
    }


def commit(repo: FakeRepository, commit: GitCommit) -> Json:
    inner = git_commit(repo, commit)
    return {
        **_link(repo, commit.sha, "commits"),
        "node_id": inner["node_id"],
        "comments_url": f"{repo.url}/commits/{commit.sha}/comments",
        "commit": {name: inner[name] for name in ("url", "author", "committer", "message", "tree", "verification")}
        | {"comment_count": 0},
        "author": None,
        "committer": None,
        "parents": [_link(repo, parent, "commits") for parent in commit.parents],
    }


def simple_commit(commit: GitCommit) -> Json:
    return {
        "id": commit.sha,
        "tree_id": commit.tree,
        "message": commit.message,
        "timestamp": timestamp(commit.committer.at),
        "author": {"name": commit.author.name, "email": commit.author.email},
        "committer": {"name": commit.committer.name, "email": commit.committer.email},
    }


def change(repo: FakeRepository, sha: str, change: GitChange) -> Json:
    path = quote(change.path)
    return {
        "sha": change.blob,
        "filename": change.path,
        "status": change.status,
        "additions": change.additions,
        "deletions": change.deletions,
        "changes": change.additions + change.deletions,
        "blob_url": f"{repo.html_url}/blob/{sha}/{path}",
        "raw_url": f"{repo.html_url}/raw/{sha}/{path}",
        "contents_url": f"{repo.url}/contents/{path}?ref={sha}",
        **({"previous_filename": change.previous_path} if change.previous_path else {}),
    }


def entry(repo: FakeRepository, sha: str, entry: GitEntry) -> Json:
    url = f"{repo.url}/contents/{quote(entry.path)}?ref={sha}"
    html_url = f"{repo.html_url}/blob/{sha}/{quote(entry.path)}"
    return {
        "type": entry.kind,
        "name": entry.path.rpartition("/")[2],
        "path": entry.path,
        "sha": entry.sha,
        "size": entry.size,
        "url": url,
        "html_url": html_url,
        "git_url": None,
        "download_url": None,
        "_links": {"self": url, "html": html_url, "git": None},
    }


def ref(repo: FakeRepository, name: str, sha: str) -> Json:
    return {
        "ref": name,
        "node_id": f"REF_{name}",
        "url": f"{repo.url}/git/{quote(name)}",
        "object": {"type": "commit", "sha": sha, "url": f"{repo.url}/git/commits/{sha}"},
    }


def push(repo: FakeRepository, ref: str, before: str, after: str, pusher: str) -> Json:
    def pushed(commit: GitCommit) -> Json:
        return simple_commit(commit) | {"distinct": True, "url": f"{repo.html_url}/commit/{commit.sha}"}

    created, deleted = before == NO_COMMIT, after == NO_COMMIT
    added = [] if deleted else repo.bare.between(repo.trunk_sha if created else before, after)
    fast_forward = any(before in commit.parents for commit in added)
    return {
        "ref": ref,
        "before": before,
        "after": after,
        "created": created,
        "deleted": deleted,
        "forced": not (created or deleted or fast_forward),
        "base_ref": None,
        "compare": f"{repo.html_url}/compare/{before[:12]}...{after[:12]}",
        "commits": [pushed(commit) for commit in added[-_COMMITS_PER_PUSH:]],
        "head_commit": None if deleted else pushed(added[-1] if added else repo.bare.commit(after)),
        "pusher": {"name": pusher, "email": email_of(pusher)},
    }


def _link(repo: FakeRepository, sha: str, route: str) -> Json:
    return {"sha": sha, "url": f"{repo.url}/{route}/{sha}", "html_url": f"{repo.html_url}/commit/{sha}"}


def _signature(signature: GitSignature) -> Json:
    return {"name": signature.name, "email": signature.email, "date": timestamp(signature.at)}
