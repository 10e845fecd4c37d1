import pytest
from github import GithubException

from tests.bot.demo.fake_github.conftest import happened, send

NOTE = {"path": "model.py", "start_line": 1, "end_line": 1, "annotation_level": "failure", "message": "Slower"}
BUTTON = {"label": "Again", "description": "Measure again", "identifier": "again"}


def test_a_completed_check_stays_completed_and_a_new_one_replaces_it(github, repo, api, number, described):
    sha = repo.pull(number).head_sha
    first = api.create_check_run("perf", sha, status="in_progress", external_id="a1")
    first.edit(conclusion="failure", output={"title": "Slower", "summary": "By 9%", "annotations": [NOTE]})
    first.edit(status="in_progress")
    second = api.create_check_run("perf", sha)
    other = repo.add_check(sha, "perf", "success")

    assert [(check.status, check.conclusion, check.title) for check in repo.pull(number).checks] == [
        ("completed", "failure", "Slower"),
        ("queued", None, None),
        ("completed", "success", None),
    ]
    commit = api.get_commit(sha)
    assert [check.id for check in commit.get_check_runs(check_name="perf")] == [other.id, second.id]
    assert [check.id for check in commit.get_check_runs(filter="all")] == [other.id, second.id, first.id]
    assert [note.message for note in first.get_annotations()] == ["Slower"]
    own = send("GET", f"{repo.url}/commits/topic/check-runs?app_id={github.app_id}").json()["check_runs"]
    assert [check["id"] for check in own] == [second.id]


def test_only_the_app_that_made_a_check_changes_it_or_hears_it_rerequested(github, repo, api, described):
    sha = repo.trunk_sha
    own = api.create_check_run("perf", sha, conclusion="failure", actions=[BUTTON])
    other = repo.add_check(sha, "lint", "failure")
    repo.rerequest(other.id, "maintainer")
    repo.rerequest(own.id, "maintainer")
    repo.rerequest(own.id, "maintainer", suite=True)
    repo.press(own.id, "again", "maintainer")

    assert happened(github, "check_run")[4:] == ["rerequested", "requested_action"]
    assert happened(github, "check_suite") == ["rerequested"]
    with pytest.raises(GithubException, match="403"):
        api.get_check_run(other.id).edit(conclusion="success")
    by_person = send(
        "POST", f"{repo.url}/check-runs", github.token_for("maintainer"), json={"name": "a", "head_sha": sha}
    )
    assert by_person.status_code == 403


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"output": {"title": "t", "summary": "é" * 32768}}, "summary exceeds"),
        ({"output": {"title": "t", "summary": "s", "text": "x" * 65536}}, "text exceeds"),
        ({"output": {"title": "t", "summary": "s", "annotations": [NOTE] * 51}}, "50 annotations"),
        ({"output": {"summary": "s"}}, "needs a title"),
        ({"actions": [BUTTON] * 4}, "3 actions"),
        ({"actions": [BUTTON | {"label": "x" * 21}]}, "label"),
        ({"status": "completed"}, "conclusion"),
        ({"head_sha": "1" * 40}, "No commit found"),
    ],
)
def test_a_check_past_a_limit_is_refused(repo, api, fields, message):
    with pytest.raises(GithubException, match=message):
        api.create_check_run(**{"name": "perf", "head_sha": repo.trunk_sha, **fields})
    assert repo.checks == {}


def test_the_latest_status_of_each_context_counts(repo, described):
    def combined():
        return send("GET", f"{repo.url}/commits/main/status").json()["state"]

    assert combined() == "pending"
    repo.add_status(repo.trunk_sha, "ci", "failure")
    assert combined() == "failure"
    repo.add_status(repo.trunk_sha, "ci", "success")
    assert combined() == "success"
    assert len(send("GET", f"{repo.url}/commits/main/statuses").json()) == 2
