"""`drperf land`, with real ghstack."""

import os
import shutil

import pytest

from tests.e2e.deployment import drperf
from tests.e2e.world import Project, config, harmless, slow_down


@pytest.fixture
def project(bot):
    return Project(bot, config(["encoder"], modes=["backed"], merge={"enabled": True, "approvals": 0}))


def orig(pull):
    return pull.repo.branch(pull.live.head.replace("/head", "/orig"))


def land(pull, commits, token=None):
    github = pull.repo.github
    tokens = {"GITHUB_TOKEN": github.token_for("author"), "DRPERF_LAND_TOKEN": token or github.token_for("maintainer")}
    return drperf(github, "land", pull.number, "--repo", pull.repo.full_name, "--commits", " ".join(commits), **tokens)


def before_git(monkeypatch, folder, command, script):
    """Has a script run once, just before ghstack first runs that git command."""
    git = shutil.which("git")
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin" / "git").write_text(
        f'#!/bin/sh\ncase "$*" in "{command}"*) mkdir "{folder}/{command}" 2>/dev/null && {git} {script};; esac\n'
        f'exec {git} "$@"\n'
    )
    (folder / "bin" / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")


def test_a_push_at_any_moment_aborts_it_and_two_runs_land_once(project, bot, monkeypatch, tmp_path):
    lower, upper = project.submit_stack(harmless(), harmless())
    bot.settle()
    repo, gated, trunk = project.repo, [orig(lower), orig(upper)], project.repo.trunk_sha
    move = f"--git-dir={repo.bare.path} update-ref"
    branch = f"refs/heads/{lower.live.head.replace('/head', '/orig')}"
    sneaked = repo.push("sneaked", "Not gated", slow_down("encoder", by=1))

    stale = land(upper, [gated[0], sneaked])
    assert (stale.exit_code, "has changed since it was gated" in stale.output) == (3, True)

    for moment in ("fetch --prune", "cherry-pick"):
        with monkeypatch.context() as patch:
            before_git(patch, tmp_path, moment, f"{move} {branch} {sneaked}")
            raced = land(upper, gated)
        assert (raced.exit_code, f"{branch} moved after it was gated" in raced.output) == (3, True), raced.output
        assert repo.bare.refs()["refs/heads/main"] == trunk
        repo.set_ref(branch, gated[0])

    other = repo.push("other", "Landed meanwhile", harmless())
    before_git(monkeypatch, tmp_path, "push", f"{move} refs/heads/main {other}")
    landed = land(upper, gated)
    assert (landed.exit_code, landed.output) == (0, "Landed #1, #2 on main.\n")
    subjects = ["Change 2 (#2)", "Change 1 (#1)", "Landed meanwhile", "Initial commit"]
    assert [repo.bare.commit(repo.bare.find(f"main~{n}")).message.splitlines()[0] for n in range(4)] == subjects
    assert not [ref for ref in repo.refs if "/gh/" in ref]

    tip = repo.trunk_sha
    again = land(upper, gated)
    assert (again.exit_code, again.output, repo.trunk_sha) == (0, "#2 has landed already.\n", tip)


def test_starting_it_by_hand_gets_round_nothing(project, bot, github):
    lower, upper = project.submit_stack(harmless(), slow_down("encoder", by=0.5))
    ordinary = project.open_pull(harmless())
    assert "its head has no check" in land(lower, []).output
    bot.settle()

    blocked = land(upper, [])
    assert (blocked.exit_code, "#2 is in the way" in blocked.output) == (1, True)
    project.repo.review(lower.number, "maintainer", "CHANGES_REQUESTED")
    assert "maintainer has requested changes" in land(lower, []).output
    assert "merge button" in land(ordinary, []).output
    assert "not a full SHA" in land(lower, ["main"]).output
    assert "DRPERF_LAND_TOKEN" in land(lower, [], token=" ").output
    assert len(project.repo.open_pulls) == 3


def test_a_direct_stack_lands_only_from_its_top_since_the_prs_above_would_be_closed(project, bot):
    lower, upper = project.submit_stack(harmless(), harmless(), direct=True)
    bot.settle()

    refused = land(lower, [])
    assert (refused.exit_code, "would close #2" in refused.output, upper.live.state) == (1, True, "open")
    assert land(upper, []).output == "Landed #1, #2 on main.\n"
    assert not project.repo.open_pulls
