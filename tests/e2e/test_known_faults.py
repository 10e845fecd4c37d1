"""Scenarios that the bot still gets wrong. Each asserts the right behaviour, and is expected to fail.

A test that starts to pass fails the run. Then remove its mark, and move it to the file about its feature.
"""

import contextlib
import resource

import pytest
import requests
import yaml

from drperf.bot.clock import DAY, Clock
from drperf.bot.runners.kinds import RUNNERS
from drperf.perf.config import CONFIG_PATH
from tests.e2e.world import Bot, Project, config, effect, harmless, slow_down
from tests.fake_github import FakeGitHub

TOKEN = "a-token-of-this-test"


def known_fault(reason):
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)


def require(condition):
    """Checks a scenario's set-up. A failed `assert` there would be taken for the expected failure."""
    if not condition:
        pytest.fail("The scenario's set-up did not reach the state that it needs.")


# Wrong verdicts


@known_fault("a case whose file the merge base lacks is excused, and the PR is never measured on trunk's tip")
def test_a_slow_pr_stays_blocked_when_trunk_moves_the_cases_file(bot):
    moved = "bench/encoder.py:model"
    absent = effect("encoder", "absent", model=moved, cause="missing", error="bench/encoder.py does not exist")
    project = Project(bot, config() | absent)
    pull = project.open_pull(slow_down("encoder", by=1.0))
    bot.settle()
    require(pull.check == "failure")

    policy = yaml.safe_load(config()[CONFIG_PATH])
    policy["cases"][0]["model"] = moved
    files = {CONFIG_PATH: yaml.safe_dump(policy), "bench/encoder.py": "# simulated\n", "effects/absent.json": None}
    project.repo.push_to_trunk("Give the encoder a file of its own", files)
    bot.settle()

    assert pull.check != "success"


@known_fault("after a squash merge, the PR above is credited with the merged PR's speed-up")
def test_a_slow_pr_stays_blocked_when_the_faster_pr_under_it_is_squashed(project, bot):
    speed_up = slow_down("encoder", by=-0.3)
    lower = project.open_pull(speed_up)
    upper = project.open_pull(slow_down("encoder", by=0.2), base=lower.live.head)
    bot.settle()
    require((lower.check, upper.check) == ("success", "failure"))

    squash_merge(lower, speed_up)
    bot.sweep()
    require((upper.live.state, upper.live.base) == ("open", "main"))

    assert upper.check == "failure"


def squash_merge(pull, files):
    """Lands `files` as one new commit. As GitHub does, it retargets the PRs above and deletes the branch."""
    repo, live = pull.repo, pull.live
    live.merge_sha = repo.push_to_trunk(f"{live.title} (#{pull.number})", files)
    live.merged_by = "maintainer"
    repo.close(pull.number)
    for above in repo.open_pulls:
        if above.base == live.head:
            repo.retarget(above.number, live.base)
    repo.set_ref(f"refs/heads/{live.head}", None)


@known_fault("a merge group passes on its PRs' separate results, and their sum is never measured")
def test_small_slowdowns_that_add_up_in_a_merge_group_do_not_pass(bot):
    project = Project(bot, config(["encoder"]))
    pulls = [project.open_pull(slow_down("encoder", by=0.02)) for _ in range(4)]
    bot.settle()
    require(all(pull.check == "success" for pull in pulls))

    group = project.repo.enqueue([pull.number for pull in pulls])
    bot.settle()

    assert project.repo.checks_on(group)[-1].conclusion != "success"


@known_fault("a path filter that matches no file is accepted, and then passes every PR unmeasured")
@pytest.mark.parametrize(
    "pattern",
    ["“models/”", "models/**/*.{py,cpp}", "models\\layers", "models/, ops/"],
    ids=["curly quotes", "braces", "backslash", "comma"],
)
def test_a_misspelt_path_filter_lets_no_slowdown_through(bot, pattern):
    project = Project(bot, config(["encoder"], {"paths": [pattern]}) | {"models/layers/norm.py": "passes = 1\n"})
    pull = project.open_pull({"models/layers/norm.py": "passes = 2\n"} | slow_down("encoder", by=0.5))
    bot.settle()

    assert pull.check == "failure"


@known_fault("when many PRs are judged again at once, withdrawing a pass waits with the least urgent writes")
def test_a_stricter_policy_withdraws_every_old_pass_within_two_minutes(bot, fleet):
    project = Project(bot, config(["encoder"]))
    slightly_slower = slow_down("encoder", by=0.02)
    pulls = [project.open_pull(slightly_slower) for _ in range(24)]
    bot.settle()
    require(all(pull.check == "success" for pull in pulls))
    bot.clock.sleep(7200)
    # A fifth of GitHub's hourly limit, so that two dozen PRs stand for a busy repository. It has room for all.
    bot.restart(writes_per_hour=100)
    bot.settle()

    fleet.shows = 0
    project.repo.push_to_trunk("Allow less", config(["encoder"], thresholds={"latency": "0.5%"}))
    bot.run_for(120)

    assert [pull.number for pull in pulls if pull.check == "success"] == []


@known_fault("a long-lived branch with a PR of its own is taken for the bottom of a stack")
def test_a_release_pr_does_not_block_the_prs_into_its_branch(project, bot):
    project.repo.push("develop", "An earlier slowdown", slow_down("encoder", by=0.25))
    feature = project.open_pull(harmless(), base="develop")
    bot.settle()
    require(feature.check == "success")

    project.repo.open_pull("develop", "Release the next version", user="maintainer")
    bot.settle()

    assert feature.check == "success"


# PRs that are left stuck


@known_fault("a job that ran out of retries is never tried again unless someone asks")
def test_a_pr_is_measured_again_after_a_runner_outage(project, bot, fleet):
    fleet.deaths = 3
    pull = project.open_pull(harmless())
    bot.run_for(300)
    require(fleet.deaths == 0)

    bot.clock.sleep(DAY)
    bot.sweep()

    assert pull.check == "success"


@known_fault("a PR may delete the config, and then no PR gets the check that it needs to restore it")
def test_deleting_the_config_is_refused_or_can_be_undone_by_a_pr(project, bot):
    deletion = project.open_pull({CONFIG_PATH: None})
    bot.settle()
    refused = deletion.check == "failure"

    project.repo.merge(deletion.number)
    bot.settle()
    repair = project.open_pull(config())
    bot.sweep()

    assert refused or [check.conclusion for check in repair.checks][-1:] == ["success"]


# Commands


@known_fault("Markdown folds the line after a list or a quote into it, and the command there is ignored in silence")
@pytest.mark.parametrize("line_above", ["- removed the copy", "> Did you time it?"], ids=["list", "quote"])
def test_a_command_directly_under_a_list_or_a_quote_gets_an_answer(project, bot, line_above):
    pull = project.open_pull(harmless())
    bot.settle()

    comment = pull.command(f"{line_above}\n@bot benchmark")

    assert comment.reactions or pull.replies


@known_fault("a polling server ignores, in silence, a comment that was edited before it was first read")
def test_a_command_whose_prose_was_edited_before_the_poll_gets_an_answer(project, bot):
    bot.restart(webhook_secret=None)
    pull = project.open_pull(harmless())
    bot.settle()

    comment = pull.say("Once moer.\n\n@bot benchmark")
    bot.clock.sleep(10)
    project.repo.edit_comment(comment.id, "Once more.\n\n@bot benchmark")
    bot.settle()

    assert comment.reactions or pull.replies


@known_fault("a command that a mail client quotes without `>` runs with the rights of whoever replied")
def test_a_command_quoted_in_an_email_reply_is_not_run(project, bot):
    command = "@bot waive --all --reason it is fine"
    pull = project.open_fork(slow_down("encoder", by=0.25))
    bot.settle()
    pull.command(command, user="stranger")
    require(pull.check == "pending")

    as_outlook_sends_it = [
        "Please wait until it has been measured.",
        "",
        "_" * 32,
        "From: stranger <notifications@github.test>",
        "Sent: Monday, March 2, 2026 9:15 AM",
        "To: acme/models <models@noreply.github.test>",
        f"Subject: Re: [acme/models] {pull.live.title} (PR #{pull.number})",
        "",
        command,
    ]
    pull.command("\r\n".join(as_outlook_sends_it), user="maintainer")

    assert pull.check == "pending"


@known_fault("after downtime, a later comment on a fork's PR is taken for a push")
def test_a_command_on_a_fork_is_not_refused_for_a_push_that_never_happened(project, bot):
    bot.settle()
    bot.stop()
    pull = project.open_fork(harmless())
    for user, text in (("maintainer", "@bot benchmark"), ("stranger", "Thank you for looking.")):
        bot.clock.sleep(300)
        pull.say(text, user)
    bot.clock.sleep(300)
    bot.start()
    bot.settle()
    require(pull.replies or pull.check == "success")

    assert not [reply for reply in pull.replies if "has moved" in reply]


# The server


@contextlib.contextmanager
def unwritable_disk():
    """Makes every write to a file fail in this process, as on a full disk. It needs no privilege, unlike a mount."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@known_fault("the health check only reads from the database")
def test_the_health_check_fails_while_nothing_can_be_stored(project, bot, github):
    pull = project.open_pull(harmless())
    bot.settle()

    with unwritable_disk():
        pull.say("@bot help")
        github.flush()
        health = requests.get(f"{bot.server.url}/healthz", timeout=60)
    require(github.webhooks.deliveries[-1].status >= 500)

    assert health.status_code == 503


@known_fault("the filter of the waivers page sees only the rows of the page that is shown")
def test_the_waivers_filter_finds_a_waiver_beyond_the_first_page(bot):
    def page(query):
        url = f"{bot.server.url}/repos/acme/models/waivers"
        answer = requests.get(url, query, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
        answer.raise_for_status()
        return answer.text

    bot.restart(dashboard_token=TOKEN)
    others = [f"layer{index}" for index in range(26)]
    files = {path: text for case in ("encoder", *others) for path, text in slow_down(case, by=0.5).items()}
    pull = Project(bot, config(["encoder", *others])).open_pull(files)
    bot.settle()
    pull.command("@bot waive encoder --reason a safer softmax")
    bot.clock.sleep(60)
    pull.command("@bot waive layer* --reason wider layers")
    require("a safer softmax" not in page({}) and "a safer softmax" in page({"page": 2}))

    # The page's script keeps its filter in `waivers.filter`; the list of PRs is searched with `q`.
    assert "a safer softmax" in page({"waivers.filter": "softmax", "q": "softmax"})


BENCHMARK = """printf 'name,abs_latency\\nstep,1\\n' > "$DRPERF_OUTPUT"\n"""


@known_fault("the local runner gives a PR's code the server's own access to files")
def test_a_prs_code_cannot_read_the_servers_files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with FakeGitHub(tmp_path / "github") as github, contextlib.ExitStack() as cleanup:
        bot = Bot(github, None, Clock(), tmp_path)
        bot.start(RUNNERS)
        cleanup.callback(bot.stop)
        key = bot.server.settings.data / "dummy.pem"
        key.touch(mode=0o600)
        key.write_text("madeupsecret")
        policy = {"cases": [{"name": "suite", "command": "sh bench.sh"}], "auto": {"trunk": False, "quiet_period": 0}}
        project = Project(bot, {CONFIG_PATH: yaml.safe_dump(policy), "bench.sh": BENCHMARK})
        pull = project.open_pull({"bench.sh": f"echo \"the PR read $(cat '{key}')\"; exit 1\n"})
        bot.settle()
        require("the PR read" in pull.comment)

        assert "madeupsecret" not in pull.comment
