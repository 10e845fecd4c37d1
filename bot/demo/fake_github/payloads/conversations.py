"""JSON for issues, pull requests and comments."""

from urllib.parse import quote

from drperf.bot.demo.fake_github.access import ACTIONS_APP
from drperf.bot.demo.fake_github.payloads import accounts
from drperf.bot.demo.fake_github.payloads.accounts import association, user
from drperf.bot.demo.fake_github.state import FakeComment, FakeIssue, FakePull, FakeRepository
from drperf.bot.demo.fake_github.values import FakeReview, Json, stable_id, timestamp

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")


def label(repo: FakeRepository, name: str) -> Json:
    return {
        "id": stable_id(name),
        "node_id": f"LA_{stable_id(name)}",
        "url": f"{repo.url}/labels/{quote(name)}",
        "name": name,
        "description": "",
        "color": "ededed",
        "default": False,
        "archived_at": None,
        "archived_by": None,
    }


def issue(issue: FakeIssue) -> Json:
    url = f"{issue.repo.url}/issues/{issue.number}"
    payload = _conversation(issue) | {
        "url": url,
        "repository_url": issue.repo.url,
        "labels_url": f"{url}/labels{{/name}}",
        "events_url": f"{url}/events",
        "comments": len(issue.comments),
        "reactions": _reaction_counts(url, []),
    }
    if issue.kind == "pull":
        payload["pull_request"] = pull_links(issue)
    return payload


def pull_summary(pull: FakePull) -> Json:
    """Render a pull request as lists do, without its counts and without `merged`."""
    repo, own = pull.repo, pull_links(pull)
    links = {
        "issue": f"{repo.url}/issues/{pull.number}",
        "comments": f"{repo.url}/issues/{pull.number}/comments",
        "commits": f"{own['url']}/commits",
        "review_comments": f"{own['url']}/comments",
        "review_comment": f"{repo.url}/pulls/comments{{/number}}",
        "statuses": f"{repo.url}/statuses/{pull.head_sha}",
    }
    return {
        **_conversation(pull),
        **own,
        **{f"{name}_url": url for name, url in links.items()},
        "_links": {name: {"href": url} for name, url in {**links, "self": own["url"], "html": own["html_url"]}.items()},
        "head": _head_or_base(pull.head_repo, pull.head, pull.head_sha),
        "base": _head_or_base(repo, pull.base, pull.base_sha),
        "draft": pull.draft,
        "merged_at": timestamp(pull.closed_at) if pull.merged else None,
        "merge_commit_sha": pull.merge_sha,
        "auto_merge": None,
        "requested_reviewers": [],
        "requested_teams": [],
    }


def pull(pull: FakePull) -> Json:
    changes = pull.changes
    return pull_summary(pull) | {
        "merged": pull.merged,
        "merged_by": user(pull.repo.github, pull.merged_by) if pull.merged_by else None,
        "mergeable": None,
        "mergeable_state": "unknown",
        "maintainer_can_modify": False,
        "comments": len(pull.comments),
        "review_comments": 0,
        "commits": len(pull.commits),
        "changed_files": len(changes),
        "additions": sum(change.additions for change in changes),
        "deletions": sum(change.deletions for change in changes),
    }


def pull_references(repo: FakeRepository, sha: str) -> list[Json]:
    """Render the open pull requests whose head is `sha`, as checks and runs list them: without those from forks."""
    owner = {"id": repo.id, "url": repo.url, "name": repo.name}
    return [
        {
            "id": pull.id,
            "number": pull.number,
            "url": f"{repo.url}/pulls/{pull.number}",
            "head": {"ref": pull.head, "sha": pull.head_sha, "repo": owner},
            "base": {"ref": pull.base, "sha": pull.base_sha, "repo": owner},
        }
        for pull in repo.open_pulls
        if pull.head_sha == sha and pull.head_repo is repo
    ]


def comment(comment: FakeComment) -> Json:
    repo, github = comment.issue.repo, comment.issue.repo.github
    url = f"{repo.url}/issues/comments/{comment.id}"
    app = next((app for app in (github.app, ACTIONS_APP) if app.login == comment.author), None)
    return {
        "id": comment.id,
        "node_id": f"IC_{comment.id}",
        "url": url,
        "html_url": f"{web_url(comment.issue)}#issuecomment-{comment.id}",
        "issue_url": f"{repo.url}/issues/{comment.issue.number}",
        "body": comment.body,
        "user": user(github, comment.author),
        "author_association": association(repo, comment.author),
        "performed_via_github_app": accounts.app(github, app) if app else None,
        "created_at": timestamp(comment.created_at),
        "updated_at": timestamp(comment.updated_at),
        "reactions": _reaction_counts(url, comment.reactions),
    }


def review(pull: FakePull, review: FakeReview) -> Json:
    html_url, pull_url = f"{web_url(pull)}#pullrequestreview-{review.id}", pull_links(pull)["url"]
    return {
        "id": review.id,
        "node_id": f"PRR_{review.id}",
        "user": user(pull.repo.github, review.user),
        "author_association": association(pull.repo, review.user),
        "body": review.body,
        "state": review.state,
        "commit_id": review.sha,
        "submitted_at": timestamp(review.submitted_at),
        "html_url": html_url,
        "pull_request_url": pull_url,
        "_links": {"html": {"href": html_url}, "pull_request": {"href": pull_url}},
    }


def web_url(issue: FakeIssue) -> str:
    return f"{issue.repo.html_url}/{issue.kind}/{issue.number}"


def pull_links(issue: FakeIssue) -> Json:
    html_url = web_url(issue)
    url = f"{issue.repo.url}/pulls/{issue.number}"
    return {"url": url, "html_url": html_url, "diff_url": f"{html_url}.diff", "patch_url": f"{html_url}.patch"}


def _conversation(issue: FakeIssue) -> Json:
    repo = issue.repo
    return {
        "id": issue.id,
        "node_id": f"I_{issue.id}",
        "number": issue.number,
        "html_url": web_url(issue),
        "comments_url": f"{repo.url}/issues/{issue.number}/comments",
        "state": issue.state,
        "title": issue.title,
        "body": issue.body,
        "user": user(repo.github, issue.author),
        "author_association": association(repo, issue.author),
        "labels": [label(repo, name) for name in issue.labels],
        "locked": False,
        "active_lock_reason": None,
        "assignee": None,
        "assignees": [],
        "milestone": None,
        "created_at": timestamp(issue.created_at),
        "updated_at": timestamp(issue.updated_at),
        "closed_at": timestamp(issue.closed_at),
    }


def _head_or_base(repo: FakeRepository, branch: str, sha: str) -> Json:
    """Render a pull request's head or base. As on GitHub, `pushed_at` makes any push change the PR's ETag."""
    pushed_at = timestamp(repo.activity[-1].at if repo.activity else repo.created_at)
    payload = accounts.repository(repo) | {"pushed_at": pushed_at}
    return {"label": f"{repo.owner}:{branch}", "ref": branch, "sha": sha, "repo": payload, "user": payload["owner"]}


def _reaction_counts(url: str, reactions: list[str]) -> Json:
    counts = {content: reactions.count(content) for content in REACTIONS}
    return {"url": f"{url}/reactions", "total_count": len(reactions), **counts}
