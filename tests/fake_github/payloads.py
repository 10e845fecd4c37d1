"""GitHub's JSON for what the demo does not need: commits, files, statuses, reactions and reviews."""

from dataclasses import dataclass
from urllib.parse import quote

from drperf.bot.demo.fake_github.git import GitChange, GitCommit, GitEntry, GitSignature
from drperf.bot.demo.fake_github.payloads import commits
from drperf.bot.demo.fake_github.payloads.accounts import association, user
from drperf.bot.demo.fake_github.payloads.checks import latest_in_suite, suite_summary
from drperf.bot.demo.fake_github.payloads.conversations import REACTIONS, pull_links, web_url
from drperf.bot.demo.fake_github.state import FakeCheck, FakePull, FakeRepository
from drperf.bot.demo.fake_github.values import FakeReaction, FakeReview, Json, timestamp


@dataclass(frozen=True)
class FakeStatus:
    id: int
    sha: str
    context: str
    state: str
    created_at: float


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


def check_suite(check: FakeCheck) -> Json:
    """Render the suite that a check run belongs to."""
    suite = suite_summary(check)
    # Here GitHub's description admits only an older list of event names, and does not require the list.
    del suite["app"]["events"]
    return suite | {
        "latest_check_runs_count": len(latest_in_suite(check)),
        "check_runs_url": f"{suite['url']}/check-runs",
        "head_commit": commits.simple_commit(check.repo.bare.commit(check.head_sha)),
    }


def annotation(check: FakeCheck, annotation: Json) -> Json:
    blob = f"{check.repo.html_url}/blob/{check.head_sha}/{annotation['path']}"
    return dict.fromkeys(("start_column", "end_column", "title", "raw_details")) | annotation | {"blob_href": blob}


def status(repo: FakeRepository, status: FakeStatus) -> Json:
    return {
        "id": status.id,
        "node_id": f"SC_{status.id}",
        "url": f"{repo.url}/statuses/{status.sha}",
        "context": status.context,
        "state": status.state,
        "created_at": timestamp(status.created_at),
        "updated_at": timestamp(status.created_at),
        **dict.fromkeys(("description", "target_url", "avatar_url", "creator")),
    }


def reaction(repo: FakeRepository, reaction: FakeReaction) -> Json:
    return {
        "id": reaction.id,
        "node_id": f"REA_{reaction.id}",
        "user": user(repo.github, reaction.user),
        "content": reaction.content,
        "created_at": timestamp(reaction.created_at),
    }


def review_comment(pull: FakePull, review: FakeReview) -> Json:
    url, pull_url = f"{pull.repo.url}/pulls/comments/{review.id}", pull_links(pull)["url"]
    html_url = f"{web_url(pull)}#discussion_r{review.id}"
    return {
        "id": review.id,
        "node_id": f"PRRC_{review.id}",
        "pull_request_review_id": review.id,
        "user": user(pull.repo.github, review.user),
        "author_association": association(pull.repo, review.user),
        "body": review.on_diff,
        "path": pull.changes[0].path,
        "diff_hunk": "@@ -0,0 +1 @@",
        "side": "RIGHT",
        **dict.fromkeys(("position", "original_position", "line", "original_line"), 1),
        **dict.fromkeys(("start_line", "original_start_line", "start_side")),
        **dict.fromkeys(("commit_id", "original_commit_id"), review.sha),
        **dict.fromkeys(("created_at", "updated_at"), timestamp(review.submitted_at)),
        "reactions": {"url": f"{url}/reactions", "total_count": 0, **dict.fromkeys(REACTIONS, 0)},
        "url": url,
        "html_url": html_url,
        "pull_request_url": pull_url,
        "_links": {"self": {"href": url}, "html": {"href": html_url}, "pull_request": {"href": pull_url}},
    }


def _link(repo: FakeRepository, sha: str, route: str) -> Json:
    return {"sha": sha, "url": f"{repo.url}/{route}/{sha}", "html_url": f"{repo.html_url}/commit/{sha}"}


def _signature(signature: GitSignature) -> Json:
    return {"name": signature.name, "email": signature.email, "date": timestamp(signature.at)}
