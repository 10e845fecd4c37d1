"""Ordinary life in a repository turns no red PR green, and leaves no harmless one red."""

import json

import pytest
import yaml

from drperf.bot.clock import DAY
from drperf.perf.config import CONFIG_PATH
from drperf.perf.model.evidence import Fault, Sample
from tests.e2e.world import Project, config, effect, harmless, slow_down


def test_a_slow_pr_stays_blocked_when_trunk_moves_the_cases_file(bot):
    moved = "bench/encoder.py:model"
    absent = effect("encoder", "absent", model=moved, cause="missing", error="bench/encoder.py does not exist")
    project = Project(bot, config() | absent)
    pull = project.open_pull(slow_down("encoder", by=1.0))
    bot.settle()
    assert pull.check == "failure"

    policy = yaml.safe_load(config()[CONFIG_PATH])
    policy["cases"][0]["model"] = moved
    files = {CONFIG_PATH: yaml.safe_dump(policy), "bench/encoder.py": "# simulated\n", "effects/absent.json": None}
    project.repo.push_to_trunk("Give the encoder a file of its own", files)
    bot.settle()

    assert pull.check == "failure" and "Reproduce: `git merge " in pull.comment


@pytest.mark.parametrize("way_out", ["pins", "waiver"])
def test_a_new_torch_that_nothing_installs_does_not_pass(bot, fleet, way_out):
    project = Project(bot, config() | {"requirements.txt": "torch==2.12.0\n"})
    pull = project.open_pull({"requirements.txt": "torch==2.13.0\n"})
    bot.settle()
    bot.run_for(3600)
    assert (pull.check, len(fleet.started)) == ("failure", 1)
    assert "it pins torch 2.13.0 in requirements.txt" in pull.comment

    if way_out == "pins":
        project.repo.push_to_trunk("Install the pins", config(environment={"pins": ["requirements.txt"]}))
    else:
        pull.command('@bot waive --all --reason "timed elsewhere"')
    bot.settle()
    assert pull.check == "success"


def test_a_slow_pr_stays_blocked_when_the_faster_pr_under_it_is_squashed(project, bot):
    speed_up = slow_down("encoder", by=-0.3)
    lower = project.open_pull(speed_up)
    upper = project.open_pull(slow_down("encoder", by=0.2), base=lower.live.head)
    bot.settle()
    assert (lower.check, upper.check) == ("success", "failure")

    squash_merge(lower, speed_up)
    bot.sweep()
    assert (upper.live.state, upper.live.base) == ("open", "main")

    assert upper.check == "failure" and bot.gate(upper).in_the_way.state == "blocked"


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


def test_small_slowdowns_that_add_up_in_a_merge_group_do_not_pass(bot):
    project = Project(bot, config(["encoder"]))
    pulls = [project.open_pull(slow_down("encoder", by=0.02)) for _ in range(4)]
    bot.settle()
    assert all(pull.check == "success" for pull in pulls)

    group = project.repo.enqueue([pull.number for pull in pulls])
    bot.settle()

    assert project.repo.checks_on(group)[-1].conclusion == "failure"


@pytest.mark.parametrize("pattern", ["models/**/*.{py,cpp}", "model/"])
def test_a_misspelt_path_filter_lets_no_slowdown_through(bot, pattern):
    project = Project(bot, config(["encoder"], {"paths": [pattern]}) | {"models/layers/norm.py": "passes = 1\n"})
    pull = project.open_pull({"models/layers/norm.py": "passes = 2\n"} | slow_down("encoder", by=0.5))
    bot.settle()

    assert pull.check == "failure"
    assert ("match no file on trunk" in pull.comment) == (pattern == "model/")


def test_a_stricter_policy_withdraws_every_old_pass_within_two_minutes(bot, fleet, monkeypatch):
    monkeypatch.setattr("drperf.bot.tasks.sync_trunk.BULK_THRESHOLD", 2)
    project = Project(bot, config(["encoder"]))
    slightly_slower = slow_down("encoder", by=0.02)
    pulls = [project.open_pull(slightly_slower) for _ in range(4)]
    bot.settle()
    assert all(pull.check == "success" for pull in pulls)
    bot.clock.sleep(7200)
    # So low a limit that a few PRs stand for a busy repository. It has room for all, but not as progress.
    bot.restart(writes_per_hour=20)
    bot.settle()

    fleet.shows = 0
    project.repo.push_to_trunk("Allow less", config(["encoder"], thresholds={"latency": "0.5%"}))
    bot.run_for(120)

    assert [pull.number for pull in pulls if pull.check == "success"] == []


def test_a_release_pr_does_not_block_the_prs_into_its_branch(project, bot):
    project.repo.push("develop", "An earlier slowdown", slow_down("encoder", by=0.25))
    feature = project.open_pull(harmless(), base="develop")
    bot.settle()
    assert feature.check == "success"

    project.repo.open_pull("develop", "Release the next version", user="maintainer")
    bot.settle()

    assert feature.check == "success"


def test_a_pr_is_measured_again_after_a_runner_outage(project, bot, fleet):
    fleet.deaths = 3
    pull = project.open_pull(harmless())
    bot.run_for(300)
    assert fleet.deaths == 0

    bot.clock.sleep(DAY)
    bot.sweep()

    assert pull.check == "success"


def test_a_deleted_config_can_be_restored_by_a_pr(project, bot):
    project.repo.push_to_trunk("Delete it", {CONFIG_PATH: None})
    bot.settle()
    other, repair = project.open_pull(harmless()), project.open_pull(config())
    bot.sweep()

    assert (repair.check, other.checks) == ("success", []) and bot.gate(repair).may_land


@pytest.mark.parametrize("sign", ["protected", "merged into", "opened by another"])
def test_a_branch_that_others_land_on_is_no_part_of_a_stack(project, bot, sign):
    repo = project.repo
    repo.push("integration", "An earlier slowdown", slow_down("encoder", by=0.25))
    if sign != "opened by another":
        repo.open_pull("integration", "Release", user="maintainer")
    if sign == "merged into":
        repo.merge(project.open_pull(harmless(), base="integration").number)
    repo.protected_branches.update(["integration"] * (sign == "protected"))
    feature = project.open_pull(harmless(), base="integration")
    if sign == "opened by another":
        repo.open_pull("integration", "Release", user="maintainer")
    bot.settle()

    assert feature.check == "success"


def test_a_speed_up_that_trunk_has_picked_up_no_longer_hides_a_slowdown(project, bot):
    lines = [f"line {number}\n" for number in range(20)]
    project.repo.push_to_trunk("Add a file", {"a.txt": "".join(lines)})
    speed_up = slow_down("encoder", by=-0.3)
    pull = project.open_pull(speed_up | slow_down("encoder", by=0.2) | {"a.txt": "".join([*lines, "last\n"])})
    bot.settle()
    project.repo.push_to_trunk("Edit the same file", {"a.txt": "".join(["first\n", *lines])})
    bot.settle()
    assert (pull.check, len(pull.checks)) == ("success", 1)

    project.repo.push_to_trunk("Cherry-pick", speed_up)
    assert bot.gate(pull).in_the_way.state == "stale"
    bot.settle()
    assert pull.check == "failure"


def test_the_gate_and_the_check_follow_a_trunk_that_is_mended(bot):
    project = Project(bot, config() | effect("encoder", "broken", error="trunk is broken"))
    slow, innocent = project.open_pull(slow_down("encoder", by=0.3)), project.open_pull(harmless())
    bot.settle()
    assert (slow.check, innocent.check, bot.gate(slow).may_land) == ("success", "success", True)

    project.repo.push_to_trunk("Mend it", {"effects/broken.json": None})
    assert bot.gate(slow).in_the_way.state == "stale"
    bot.settle()
    assert (slow.check, innocent.check, bot.gate(innocent).may_land) == ("failure", "success", True)


def test_a_group_whose_changes_cannot_add_up_takes_no_runner(project, bot, fleet):
    pulls = [project.open_pull(slow_down(case, by=0.02)) for case in ("encoder", "decoder")]
    bot.settle()
    group = project.repo.enqueue([pull.number for pull in pulls])
    bot.settle()

    assert (project.repo.checks_on(group)[-1].conclusion, len(fleet.started)) == ("success", 2)


@pytest.mark.parametrize("what", ["--all", "encoder"])
def test_a_waiver_that_was_written_before_the_finding_was_shown_is_refused(project, bot, github, what):
    bot.settle()
    pull = project.open_pull(slow_down("encoder", by=0.3))
    github.flush()
    github.deliver_to(None)
    comment = pull.say(f"@bot waive {what} --reason it is urgent")
    github.flush()
    github.deliver_to(bot.server.webhook_url)
    bot.run_for(60)
    assert pull.check == "failure" and not comment.reactions
    bot.sweep()

    assert pull.check == "failure" and "did not show when you wrote" in pull.replies[-1]


BROKEN, MENDED = effect("encoder", "broken", error="trunk is broken"), {"effects/broken.json": None}
SPEED_UP = slow_down("encoder", by=-0.3)


def test_a_filter_that_follows_a_moved_folder_still_covers_older_prs(bot):
    text = "".join(f"line {number}\n" for number in range(20))
    project = Project(bot, config(["encoder"], {"paths": ["models/"]}) | {"models/encoder.py": text})
    pull = project.open_pull({"models/encoder.py": text + "slow\n"} | slow_down("encoder", by=0.5))
    moved = {"models/encoder.py": None, "nets/encoder.py": text}
    project.repo.push_to_trunk("Move", config(["encoder"], {"paths": ["nets/"]}) | moved)
    bot.settle()

    assert pull.check == "failure"


def test_updating_the_lower_branch_does_not_bring_back_an_old_excuse(bot):
    project = Project(bot, config(modes=["backed"]) | BROKEN)
    lower, repo = project.open_pull(harmless()), project.repo
    upper = project.open_pull(slow_down("encoder", by=0.5), base=lower.live.head)
    tip = repo.push_to_trunk("Mend", MENDED)
    repo.set_ref(f"refs/heads/{lower.live.head}", repo.bare.merge(lower.live.head_sha, tip, "Update branch"), "author")
    bot.settle()

    assert (lower.check, upper.check) == ("success", "failure")


@pytest.mark.parametrize(
    ("trunk", "first", "shared"), [(BROKEN, MENDED, {}), ({}, SPEED_UP, SPEED_UP)], ids=["mended", "shared speed-up"]
)
def test_a_group_is_measured_where_an_earlier_pr_uncovers_a_later_ones_slowdown(bot, trunk, first, shared):
    project = Project(bot, config(modes=["backed"]) | trunk)
    pulls = [project.open_pull(first), project.open_pull(shared | slow_down("encoder", by=0.3))]
    bot.settle()
    assert [pull.check for pull in pulls] == ["success", "success"]
    group = project.repo.enqueue([pull.number for pull in pulls])
    bot.settle()

    assert project.repo.checks_on(group)[-1].conclusion == "failure"


def test_a_second_cherry_pick_into_one_file_is_noticed(bot):
    def model(first=0, by=0, last=0):
        above, below = ({f"{name}{number}": 0 for number in range(6)} for name in "xy")
        lines = {"case": "encoder", "first": first, **above, "by": by, **below, "last": last}
        return {"effects/model.json": json.dumps(lines, indent=1)}

    project = Project(bot, config(["encoder"], modes=["backed"]) | model())
    pull = project.open_pull(model(1, -0.3, 1) | slow_down("encoder", by=0.3))
    project.repo.push_to_trunk("Pick the refactoring", model(1))
    bot.settle()
    assert pull.check == "success"
    project.repo.push_to_trunk("Pick the speed-up", model(1, -0.3))
    bot.settle()

    assert pull.check == "failure"


@pytest.mark.parametrize("trunk", [{}, BROKEN], ids=["the PR's job", "the tip's job"])
def test_a_runner_with_a_full_disk_is_tried_again_for_days(bot, fleet, trunk):
    project = Project(bot, config(modes=["backed"]) | trunk)
    pull = project.open_pull(harmless())
    if trunk:
        bot.settle()
        project.repo.push_to_trunk("Other work", harmless())
    fault = Fault(cause="infrastructure", message="No space left on device")
    fleet.sample = lambda case, spec, effects: Sample(tree=spec.tree, mode=spec.mode, status="error", fault=fault)
    for _ in range(7):
        bot.settle()
        bot.clock.sleep(DAY)
    assert pull.check == "failure" and len(fleet.started) < 10
    del fleet.sample
    bot.settle()

    assert pull.check == "success"


def test_a_waiver_of_all_on_a_held_pr_does_not_cover_a_case_that_trunk_adds(bot):
    project = Project(bot, config(["encoder"]))
    pull = project.open_pull(slow_down("decoder", by=0.5))
    project.repo.push_to_trunk("Ask for a label", config(["encoder"], {"labels": ["perf"]}))
    bot.settle()
    pull.command("@bot waive --all --reason the encoder is untouched")
    assert pull.check == "success"
    project.repo.push_to_trunk("Add a case", config(auto={"labels": ["perf"]}))
    bot.settle()

    assert pull.check == "pending"
