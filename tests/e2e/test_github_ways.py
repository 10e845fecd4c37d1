"""Ways of GitHub's that are easy to assume otherwise."""

import pytest

from drperf.bot.github.api import GitHubError
from drperf.bot.github.repository import Repository
from drperf.bot.merging.obstacles import merge_obstacles
from tests.e2e.world import Project, config, harmless
from tests.fake_github.repository import rename

CI = "name: CI\non: pull_request\njobs: {test: {runs-on: ubuntu-latest, steps: [{run: pytest}]}}\n"


def connect(project):
    github = project.repo.github
    return Repository.connect(github.api_url, github.token_for("maintainer"), project.repo.full_name)


def test_a_renamed_repository_gets_its_verdict_before_the_server_hears_of_the_new_name(project, bot):
    bot.settle()
    pull = project.open_pull(harmless())
    bot.github.flush()
    bot.github.faults.drop_webhooks()
    rename(project.repo, "networks")
    bot.settle()
    assert 307 in [request.status for request in bot.github.requests]
    assert (pull.check, len(pull.comments)) == ("success", 1)


def test_a_token_that_is_refused_is_no_answer_about_what_was_asked_for(project, bot):
    pull = project.open_pull(harmless())
    bot.settle()
    repository = bot.desk(project.repo).repository
    bot.github.expire_tokens()
    bot.github.faults.fail("POST", "/access_tokens", status=404, after=False)
    with pytest.raises(GitHubError) as raised:
        repository.pull(pull.number)
    assert not raised.value.refused


@pytest.mark.parametrize("seconds_apart", [1, 0])
def test_no_comment_is_skipped_when_the_list_shifts_between_its_pages(project, bot, clock, seconds_apart):
    bot.github.deliver_to(None)
    pull, written = project.open_pull(harmless()), []
    for index in range(105):
        clock.sleep(seconds_apart)
        written.append(pull.say(f"Comment {index}").id)

    read = []
    for comment in connect(project).comments_since(0):
        read.append(comment.id)
        if len(read) == 1 and seconds_apart:
            project.repo.delete_comment(comment.id)
    assert read == written


def test_a_title_that_utf8_cannot_hold_still_gets_its_verdict(project, bot):
    bot.github.faults.drop_webhooks()
    pull = project.open_pull(harmless())
    pull.live.title = "Half \ud800 and \0"
    bot.sweep()
    assert pull.check == "success"


def test_a_run_is_in_the_way_of_a_merge_while_its_next_job_has_no_check_yet(bot):
    project = Project(bot, {**config(merge={"approvals": 0}), ".github/workflows/ci.yml": CI})
    pull, repository = project.open_pull(harmless()), connect(project)
    bot.settle()
    rules, run = bot.desk(project.repo).trunk.config.merge, project.repo.runs[-1]

    def obstacles():
        return list(merge_obstacles(repository, rules, repository.pull(pull.number)))

    run.add_job("build", "success")
    assert obstacles() == ["the check CI has not finished"]
    run.add_job("test")
    assert obstacles() == ["the check test has not finished"]
    run.finish()
    assert obstacles() == []

    pull.push(harmless())
    project.repo.runs[-1].finish("failure")
    assert obstacles() == ["the check CI ended in failure"]
