import time

import pytest
import requests
from github import Auth, GithubIntegration

from tests.fake_github import FakeGitHub
from tests.github_spec import Spec

QUICK = {"retry": None, "seconds_between_requests": None, "seconds_between_writes": None}


class Clock:
    def __init__(self):
        self.skipped = 0

    def __call__(self):
        return time.time() + self.skipped


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def github(tmp_path, clock):
    with FakeGitHub(tmp_path / "github", clock=clock) as fake:
        yield fake


@pytest.fixture
def described(github, shared_data):
    """Holds the test's traffic against GitHub's description when it ends."""
    yield
    Spec(shared_data).check(github)


@pytest.fixture
def repo(github):
    repo = github.create_repository("acme/models", files={"model.py": "width = 1\n", "docs/index.md": "Models\n"})
    repo.set_permission("maintainer", "write")
    return repo


@pytest.fixture
def app(github):
    auth = Auth.AppAuth(github.app_id, github.private_key)
    with GithubIntegration(auth=auth, base_url=github.api_url, **QUICK) as integration:
        yield integration


@pytest.fixture
def api(app, repo):
    """The repository as the App sees it through PyGithub."""
    with app.get_github_for_installation(repo.installation.id) as client:
        yield client.get_repo(repo.full_name)


@pytest.fixture
def token(app, repo):
    return app.get_access_token(repo.installation.id).token


@pytest.fixture
def number(repo):
    """An ordinary pull request."""
    repo.push("topic", "Widen", {"model.py": "width = 2\n"})
    return repo.open_pull("topic", "Widen")


def send(method, url, token=None, headers=None, **options):
    with requests.Session() as session:
        session.trust_env = False
        authorization = {"Authorization": f"Bearer {token}"} if token else {}
        return session.request(method, url, headers={**authorization, **(headers or {})}, timeout=30, **options)


def happened(github, name):
    return [event.action for event in github.events if event.name == name]
