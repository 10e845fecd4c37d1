import pytest
from github import GithubException

from tests.bot.demo.fake_github.conftest import happened
from tests.fake_github import CommandFailed, Refusal


def test_a_pull_request_lives_through_every_event(github, repo, api, number, described):
    repo.set_draft(number, True)
    assert api.get_pull(number).draft
    repo.set_draft(number, False)
    repo.label(number, "perf")
    assert [label.name for label in api.get_pull(number).labels] == ["perf"]
    repo.unlabel(number, "perf")
    repo.set_ref("refs/heads/release", repo.trunk_sha)
    repo.retarget(number, "release")
    repo.close(number)
    head = repo.push("topic", "Widen more", {"model.py": "width = 3\n"})
    assert repo.pull(number).head_sha != head
    repo.reopen(number)
    repo.approve(number, "maintainer")

    assert happened(github, "pull_request") == [
        *("opened", "converted_to_draft", "ready_for_review", "labeled", "unlabeled"),
        *("edited", "closed", "reopened", "synchronize"),
    ]
    pull = api.get_pull(number)
    assert (pull.head.sha, pull.base.ref, pull.commits, pull.additions) == (head, "release", 2, 1)
    assert [commit.commit.message for commit in pull.get_commits()] == ["Widen", "Widen more"]
    assert [(each.user.login, each.state, each.commit_id) for each in pull.get_reviews()] == [
        ("maintainer", "APPROVED", head)
    ]


def test_a_pull_request_is_merged_once_its_base_holds_its_head(repo, api, number, described):
    repo.push_to_trunk("Unrelated", {"other.py": ""})
    assert repo.pull(number).state == "open"
    merge = repo.merge(number)

    assert api.get_pull(number).merged
    assert [pull.number for pull in api.get_commit(merge).get_pulls()] == [number]


def test_deleting_its_branch_closes_a_pull_request_for_good(repo, number):
    repo.set_ref("refs/heads/topic", None)

    assert (repo.pull(number).state, repo.pull(number).merged) == ("closed", False)
    with pytest.raises(Refusal, match="deleted"):
        repo.reopen(number)


def test_a_pull_request_needs_commits_and_is_opened_once(repo, number):
    with pytest.raises(Refusal, match="already exists"):
        repo.open_pull("topic", "Again")
    with pytest.raises(Refusal, match="No commits between"):
        repo.open_pull("main", "Backwards", base="topic")


def test_a_pull_request_from_a_fork_follows_the_fork(repo, api, described):
    fork = repo.fork("stranger")
    fork.commit("Widen", {"model.py": "width = 2\n"})
    number = fork.open_pull("main", "Widen")
    head = fork.commit("Widen more", {"model.py": "width = 3\n"})
    fork.push("main")

    pull = api.get_pull(number)
    assert (pull.head.repo.full_name, pull.head.sha, pull.user.login) == ("stranger/models", head, "stranger")
    assert fork.git("ls-remote", repo.clone_url, f"refs/pull/{number}/head").split()[0] == head
    assert api.create_check_run("perf", head).pull_requests == []
    with pytest.raises(CommandFailed, match="403"):
        fork.git("push", repo.clone_url, "HEAD:refs/heads/sneak")


def test_lists_are_paged_filtered_and_sorted(github, repo, api, described):
    github.limits.per_page = 2
    for name in "abcde":
        repo.push(name, name, {name: name})
        repo.open_pull(name, name)
    repo.close(4)
    repo.comment(2, "maintainer", "Bump")

    assert [pull.number for pull in api.get_pulls()] == [5, 3, 2, 1]
    assert [pull.number for pull in api.get_pulls(state="all", sort="updated", direction="desc")] == [2, 4, 5, 3, 1]
    assert [pull.number for pull in api.get_pulls(head="acme:c")] == [3]
    assert [exchange.query.get("page") for exchange in github.requests[-4:-1]] == [None, "2", "3"]


def test_comments_are_edited_reacted_to_and_deleted(github, repo, api, number, described):
    own = api.get_issue(number).create_comment("Pending")
    own.edit("Done")
    command = repo.comment(number, "maintainer", "@bot benchmark")
    for _ in range(2):
        api.get_issue(number).get_comment(command.id).create_reaction("eyes")

    assert [(each.author, each.body, each.reactions) for each in repo.pull(number).comments] == [
        ("drperf[bot]", "Done", []),
        ("maintainer", "@bot benchmark", ["eyes"]),
    ]
    assert [each.status for each in github.requests if each.path.endswith("/reactions")] == [201, 200]
    repo.delete_comment(own.id)
    with pytest.raises(GithubException, match="404"):
        own.edit("Gone")
    assert happened(github, "issue_comment") == ["created", "edited", "created", "deleted"]
    assert [each.id for each in api.get_issues_comments()] == [command.id]


def test_issues_are_listed_by_label_and_state_among_pull_requests(repo, api, number, described):
    flaky = repo.open_issue("Flaky", ["perf", "flaky"])
    fixed = repo.open_issue("Fixed", ["perf"])
    repo.close(fixed)
    repo.label(number, "perf")

    assert [(each.number, bool(each.pull_request)) for each in api.get_issues(labels=["perf"])] == [
        (flaky, False),
        (number, True),
    ]
    assert [each.number for each in api.get_issues(labels=["perf"], state="closed")] == [fixed]


def test_a_merge_queue_stacks_its_groups(github, repo, api, number, described):
    repo.push("docs", "Reword", {"docs/index.md": "All models\n"})
    second = repo.open_pull("docs", "Reword")
    sha = repo.enqueue([number, second])

    lower, upper = (event.payload["merge_group"] for event in github.events if event.name == "merge_group")
    assert (upper["head_sha"], upper["base_sha"]) == (sha, lower["head_sha"])
    assert upper["head_ref"] == f"refs/heads/gh-readonly-queue/main/pr-{second}-{lower['head_sha']}"
    assert {file.filename for file in api.compare("main", sha).files} == {"model.py", "docs/index.md"}
