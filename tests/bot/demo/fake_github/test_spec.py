import pytest

from tests.bot.demo.fake_github.conftest import send
from tests.github_spec import Spec


@pytest.fixture
def spec(shared_data):
    return Spec(shared_data)


@pytest.mark.parametrize(
    ("method", "path", "body", "problem"),
    [
        ("GET", "/pull/1", None, "does not serve"),
        ("GET", "/pulls?status=open", None, "unknown query parameter status"),
        ("GET", "/pulls?state=merged", None, "'merged' is not one of"),
        ("POST", "/issues/1/comments", {"body": 3}, "3 is not of type 'string'"),
        ("POST", "/issues/1/comments", {}, "'body' is a required property"),
        ("POST", "/issues/1/comments", {"body": "Hi", "pinned": True}, "unknown body field pinned"),
    ],
)
def test_a_wrong_request_is_caught(github, repo, token, number, spec, method, path, body, problem):
    spec.check(github)
    send(method, repo.url + path, token, json=body)
    with pytest.raises(AssertionError, match=problem):
        spec.check(github)


def test_a_wrong_reply_is_caught_even_where_the_right_one_passed(github, api, number, spec):
    api.get_pull(number)
    spec.check(github)
    github.requests[-1].reply["head"]["repo"]["owner"]["login"] = None
    with pytest.raises(AssertionError, match=r"reply 200 at \$.head.repo.owner.login"):
        spec.check(github)


def test_a_wrong_event_is_caught(github, number, spec):
    del github.events[-1].payload["pull_request"]["base"]["sha"]
    with pytest.raises(AssertionError, match=r"pull_request\.opened.*'sha' is a required property"):
        spec.check(github)
