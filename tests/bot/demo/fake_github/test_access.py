import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from github import GithubException

from tests.bot.demo.fake_github.conftest import happened, send
from tests.fake_github import CommandFailed


def test_the_app_finds_its_installations_and_their_repositories(github, repo, app, token, described):
    github.create_repository("acme/kernels")
    elsewhere = github.create_repository("other/models", private=True)
    github.create_repository("acme/unrelated", installed=False)

    assert app.get_app().slug == "drperf"
    assert [each.raw_data["account"]["login"] for each in app.get_installations()] == ["acme", "other"]
    assert app.get_repo_installation("other", "models").id == elsewhere.installation.id
    listed = send("GET", f"{github.api_url}/installation/repositories", token).json()["repositories"]
    assert [each["full_name"] for each in listed] == ["acme/models", "acme/kernels"]
    assert send("GET", elsewhere.url, token).status_code == 404
    with pytest.raises(GithubException, match="404"):
        app.get_repo_installation("acme", "unrelated")

    github.uninstall(elsewhere)
    github.uninstall(repo)
    assert happened(github, "installation") == ["created", "created", "deleted"]
    assert happened(github, "installation_repositories") == ["added", "removed"]


def test_only_a_fresh_jwt_signed_with_the_apps_key_is_accepted(github):
    def status(key=github.private_key, issuer=github.app_id, seconds=300):
        claims = {"iss": str(issuer), "iat": int(time.time()) - 60, "exp": int(time.time()) + seconds}
        return send("GET", f"{github.api_url}/app", jwt.encode(claims, key, "RS256")).status_code

    assert status() == 200
    assert status(key=rsa.generate_private_key(65537, 2048)) == 401
    assert (status(seconds=-30), status(seconds=3600), status(issuer=1)) == (401, 401, 404)
    assert send("GET", f"{github.api_url}/app", github.token_for("maintainer")).status_code == 401


def test_installation_tokens_expire(github, repo, app, token, clock):
    assert send("GET", repo.url, token).status_code == 200
    clock.skipped = 3601
    assert send("GET", repo.url, token).status_code == 401

    fresh = app.get_access_token(repo.installation.id).token
    assert send("GET", repo.url, fresh).status_code == 200
    github.expire_tokens()
    assert send("GET", repo.url, fresh).status_code == 401


def test_a_token_does_only_what_it_was_granted(repo, app, api, number, described):
    with pytest.raises(GithubException, match="not accessible by integration"):
        api.create_git_ref("refs/heads/new", repo.trunk_sha)
    with pytest.raises(GithubException, match="not granted"):
        app.get_access_token(repo.installation.id, {"contents": "write"})

    narrow = app.get_access_token(repo.installation.id, {"pull_requests": "read"}).token
    assert send("GET", f"{repo.url}/pulls/{number}", narrow).status_code == 200
    assert send("POST", f"{repo.url}/issues/{number}/comments", narrow, json={"body": "Hi"}).status_code == 403


def test_an_app_hears_nothing_of_what_it_may_not_read(github, repo, number):
    del repo.installation.permissions["issues"]
    repo.comment(number, "maintainer", "@bot help")
    assert happened(github, "issue_comment") == []


def test_roles_are_folded_as_github_folds_them(github, repo, api, described):
    repo.set_permission("lead", "maintain")
    repo.set_permission("triager", "triage")

    assert [api.get_collaborator_permission(user) for user in ("lead", "triager", "stranger")] == [
        *("write", "read", "read")
    ]
    assert send("GET", f"{github.api_url}/user", github.token_for("lead")).json()["login"] == "lead"


def test_git_serves_a_private_repository_to_a_token_with_filters_and_by_sha(github, app):
    repo = github.create_repository("acme/secret", {"model.py": "width = 1\n"}, private=True)
    old = repo.push("topic", "Widen", {"model.py": "width = 2\n"})
    repo.set_ref("refs/heads/topic", None)
    token = app.get_access_token(repo.installation.id).token
    machine = repo.clone("author")
    (machine.path.parent / ".gitconfig").unlink()

    with pytest.raises(CommandFailed, match="could not read Username"):
        machine.git("ls-remote", repo.clone_url)
    machine.git(
        "clone", "--bare", "--filter=blob:none", repo.clone_url.replace("//", f"//x-access-token:{token}@"), "m"
    )
    assert "?" in machine.git("-C", "m", "rev-list", "--objects", "--missing=print", "main")
    machine.git("-C", "m", "fetch", "origin", old)
    assert machine.git("-C", "m", "show", f"{old}:model.py") == "width = 2"
    with pytest.raises(CommandFailed, match="403"):
        machine.git("-C", "m", "push", "origin", f"{old}:refs/heads/main")
