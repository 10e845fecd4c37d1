import pytest

from tests.bot.demo.fake_github.conftest import happened
from tests.fake_github import Refusal

METHODS = ["merge", "squash", "rebase"]


def paths(repo):
    return repo.bare.git("ls-tree", "--name-only", repo.trunk_sha).decode().split()


@pytest.mark.parametrize(("method", "commits"), [("merge", 3), ("squash", 1), ("rebase", 2)])
def test_a_merge_lands_the_change_and_retargets_the_pull_request_above(repo, api, number, described, method, commits):
    head = repo.push("topic", "Add a layer", {"layer.py": "layers = 1\n"})
    repo.push("above", "Add a head", {"head.py": "heads = 1\n"}, start="topic")
    above = repo.pull(repo.open_pull("above", "Add a head", "topic"))
    before = repo.push_to_trunk("Unrelated", {"other.py": ""})

    sha = repo.merge(number, method=method, delete_branch=True)

    assert (api.get_pull(number).merged, repo.pull(number).merge_sha, repo.trunk_sha) == (True, sha, sha)
    assert paths(repo) == ["docs", "layer.py", "model.py", "other.py"]
    assert len(repo.bare.between(before, sha)) == commits
    assert (repo.bare.merge_base(sha, above.head_sha) == head) == (method == "merge")
    assert (above.state, above.base, repo.branch("topic")) == ("open", "main", None)


@pytest.mark.parametrize("method", METHODS)
def test_a_conflict_is_refused(repo, number, method):
    tip = repo.push_to_trunk("Narrow", {"model.py": "width = 0\n"})

    with pytest.raises(Refusal, match="not mergeable"):
        repo.merge(number, method=method)
    assert (repo.trunk_sha, repo.pull(number).state) == (tip, "open")


@pytest.fixture
def second(repo):
    repo.push("layer", "Add a layer", {"layer.py": "layers = 1\n"})
    return repo.open_pull("layer", "Add a layer")


@pytest.mark.parametrize("method", METHODS)
def test_a_group_lands_with_those_ahead_of_it(github, repo, number, second, described, method):
    repo.land_group(sha := repo.enqueue([number, second], method=method))

    assert (repo.trunk_sha, [pull.merged for pull in repo.pulls]) == (sha, [True, True])
    assert happened(github, "merge_group") == ["checks_requested"] * 2 + ["destroyed"] * 2
    assert not [ref for ref in repo.refs if "gh-readonly-queue" in ref]


def test_a_group_that_trunk_has_left_behind_can_only_be_dropped(repo, number, second, described):
    sha = repo.enqueue([number, second])
    repo.push_to_trunk("Unrelated", {"other.py": ""})

    with pytest.raises(Refusal, match="out of date"):
        repo.land_group(sha)
    repo.drop_group(repo.queue[0].sha)
    assert (repo.queue, len(repo.open_pulls)) == ([], 2)
