import pytest
from github import GithubException

from tests.bot.demo.fake_github.conftest import send


def test_a_comparison_starts_at_the_merge_base_and_names_renames(repo, api, described):
    fork_point = repo.trunk_sha
    repo.push("team/topic", "Move", {"model.py": None, "src/modèle.py": "width = 1\n", "logo.png": b"\0\1"})
    repo.push_to_trunk("Unrelated", {"other.py": ""})

    comparison = api.compare("main", "team/topic")
    assert (comparison.status, comparison.ahead_by, comparison.behind_by) == ("diverged", 1, 1)
    assert comparison.merge_base_commit.sha == fork_point
    assert [(file.filename, file.status, file.previous_filename) for file in comparison.files] == [
        ("logo.png", "added", None),
        ("src/modèle.py", "renamed", "model.py"),
    ]
    assert [commit.commit.message for commit in api.get_commits(path="other.py")] == ["Unrelated"]
    assert api.get_git_commit(repo.trunk_sha).parents[0].sha == fork_point
    assert [file.filename for file in api.get_commit(fork_point).files] == ["docs/index.md", "model.py"]


def test_a_comparison_is_cut_at_300_files_and_a_pull_request_is_not(repo, api):
    repo.push("topic", "Many", {f"file{n}": str(n) for n in range(301)})
    number = repo.open_pull("topic", "Many")

    assert len(api.compare("main", "topic").files) == 300
    assert len(list(api.get_pull(number).get_files())) == 301


def test_contents_are_read_at_a_ref(repo, api, number, described):
    assert api.get_contents("model.py", ref=f"refs/pull/{number}/head").decoded_content == b"width = 2\n"
    assert [(each.path, each.type) for each in api.get_contents("")] == [("docs", "dir"), ("model.py", "file")]
    assert [each.path for each in api.get_contents("docs")] == ["docs/index.md"]
    for path, ref in (("absent.py", "main"), ("model.py", "absent"), ("model.py", "--all")):
        with pytest.raises(GithubException, match="404"):
            api.get_contents(path, ref=ref)


def test_refs_move_backwards_only_by_force(github, repo, api, number, described):
    token, url, head = github.token_for("maintainer"), f"{repo.url}/git/refs", repo.pull(number).head_sha
    send("POST", url, token, json={"ref": "refs/heads/a/b", "sha": head})
    assert api.get_git_ref("heads/a/b").object.sha == head

    assert send("PATCH", f"{url}/heads/a/b", token, json={"sha": repo.trunk_sha}).status_code == 422
    assert send("PATCH", f"{url}/heads/a/b", token, json={"sha": repo.trunk_sha, "force": True}).status_code == 200
    assert send("DELETE", f"{url}/heads/a/b", token).status_code == 204
    pushes = [event.payload for event in github.events if event.payload.get("ref") == "refs/heads/a/b"]
    assert [[flag for flag in ("created", "forced", "deleted") if push[flag]] for push in pushes] == [
        *(["created"], ["forced"], ["deleted"])
    ]
