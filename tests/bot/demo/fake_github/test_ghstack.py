from tests.bot.demo.fake_github.conftest import happened


def test_a_classic_stack_is_submitted_edited_and_landed(github, repo, api, described):
    clone = repo.clone("author")
    clone.commit("Widen", {"model.py": "width = 2\n"})
    clone.commit("Drop the docs", {"docs/index.md": None})

    assert clone.submit() == [1, 2]
    lower, upper = repo.pull(1), repo.pull(2)
    assert (upper.base, upper.head) == ("gh/author/2/base", "gh/author/2/head")
    assert "* __->__ #2\n* #1" in api.get_pull(2).body
    assert [(file.filename, file.status) for file in api.get_pull(2).get_files()] == [("docs/index.md", "removed")]

    before = upper.head_sha
    clone.amend({"model.py": "width = 3\n"}, below=1)
    assert clone.submit() == [1, 2]
    assert upper.head_sha != before
    assert happened(github, "pull_request").count("synchronize") == 2
    assert clone.git("ls-remote", "origin", "refs/pull/2/head").split()[0] == upper.head_sha

    clone.land(1)
    assert (lower.state, lower.merged, upper.state) == ("closed", True, "open")
    assert api.get_branch("main").commit.commit.message.startswith("Widen (#1)")
    assert api.get_contents("model.py").decoded_content == b"width = 3\n"
    assert repo.branch("gh/author/1/head") is None


def test_a_direct_stack_is_chained_and_survives_a_reorder(github, described):
    repo = github.create_repository("acme/secret", private=True)
    clone = repo.clone("author")
    clone.commit("First", {"a.py": "a\n"})
    clone.commit("Second", {"b.py": "b\n"})

    assert clone.submit(direct=True) == [1, 2]
    assert [pull.base for pull in repo.pulls] == ["main", "gh/author/1/head"]
    assert "* __->__ #2" in repo.pull(2).comments[0].body

    first, second = clone.git("rev-parse", "HEAD~", "HEAD").split()
    clone.git("reset", "--hard", "origin/main")
    clone.git("cherry-pick", second, first)
    assert clone.submit(direct=True) == [2, 1]
    assert [(pull.state, pull.base) for pull in repo.pulls] == [("open", "gh/author/2/head"), ("open", "main")]
