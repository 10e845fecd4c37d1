"""JSON for refs and pushes."""

from urllib.parse import quote

from drperf.bot.demo.fake_github.git import NO_COMMIT, GitCommit, email_of
from drperf.bot.demo.fake_github.state import FakeRepository
from drperf.bot.demo.fake_github.values import Json, timestamp

_COMMITS_PER_PUSH = 2048


def simple_commit(commit: GitCommit) -> Json:
    return {
        "id": commit.sha,
        "tree_id": commit.tree,
        "message": commit.message,
        "timestamp": timestamp(commit.committer.at),
        "author": {"name": commit.author.name, "email": commit.author.email},
        "committer": {"name": commit.committer.name, "email": commit.committer.email},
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
