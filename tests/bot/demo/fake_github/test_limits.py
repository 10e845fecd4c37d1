import pytest
from github import GithubException

from tests.bot.demo.fake_github.conftest import send


def test_a_comment_may_hold_65536_characters(api, number):
    comment = api.get_issue(number).create_comment("x" * 65536)
    with pytest.raises(GithubException, match="too long"):
        comment.edit("x" * 65537)


def test_the_hourly_limit_spares_unchanged_replies_and_resets(github, repo, app, token, clock, described):
    github.limits.requests_per_hour = 2
    first = send("GET", f"{repo.url}/pulls", token)
    unchanged = send("GET", f"{repo.url}/pulls", token, {"If-None-Match": first.headers["ETag"]})
    repo.push("topic", "Widen", {"model.py": ""})
    repo.open_pull("topic", "Widen")
    changed = send("GET", f"{repo.url}/pulls", token, {"If-None-Match": first.headers["ETag"]})
    refused = send("GET", f"{repo.url}/pulls", token)

    replies = (first, unchanged, changed, refused)
    assert [(each.status_code, each.headers["X-RateLimit-Remaining"]) for each in replies] == [
        *((200, "1"), (304, "1"), (200, "0"), (403, "0"))
    ]
    assert send("GET", f"{github.api_url}/rate_limit", token).json()["rate"]["used"] == 2
    clock.skipped = int(refused.headers["X-RateLimit-Reset"]) - clock() + 1
    fresh = app.get_access_token(repo.installation.id).token
    assert send("GET", f"{repo.url}/pulls", fresh).headers["X-RateLimit-Remaining"] == "1"


def test_writes_past_the_limit_are_told_how_long_to_wait(github, repo, token, number, clock):
    def write():
        return send("POST", f"{repo.url}/issues/{number}/comments", token, json={"body": "Hi"})

    github.limits.writes_per_minute, github.limits.writes_per_hour = 2, 3
    *accepted, refused = write(), write(), write()
    assert [each.status_code for each in (*accepted, refused)] == [201, 201, 403]
    assert "secondary rate limit" in refused.json()["message"]

    clock.skipped = int(refused.headers["Retry-After"])
    assert write().status_code == 201
    assert int(write().headers["Retry-After"]) > 60
    assert len(repo.pull(number).comments) == 3


def test_a_request_fails_before_or_after_it_took_effect(github, repo, api, number, described):
    issue = api.get_issue(number)
    github.faults.fail("POST", "/comments$", after=False)
    lost_replies = github.faults.fail("POST", "/comments$", times=2)
    for body in ("lost", "kept", "kept too"):
        with pytest.raises(GithubException, match="502"):
            issue.create_comment(body)
    issue.create_comment("answered")

    assert [comment.body for comment in repo.pull(number).comments] == ["kept", "kept too", "answered"]
    assert lost_replies.struck == 2
