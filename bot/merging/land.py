"""Lands a gated stack with `ghstack land`. A pre-push hook aborts it if a branch moved after the gate."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from drperf.bot.github.api import Credential
from drperf.bot.github.repository import Repository
from drperf.bot.merging.gate import gate_stack, warn_if_invalid
from drperf.bot.merging.obstacles import merge_obstacles, stranded
from drperf.bot.model.ghstack_marks import folder_of
from drperf.bot.model.stack import StackEntry, Trunk
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.stacks.resolver import StackResolver, has_landed
from drperf.bot.stacks.trunk import read_trunk
from drperf.perf.config import CONFIG_PATH
from drperf.perf.errors import InputError

_MAX_ATTEMPTS = 3
# git runs this before each of ghstack's pushes. `gated` has a line of SHA and ref for each `head` and `orig`.
_PRE_PUSH_HOOK = """\
#!/bin/sh
hooks=$(dirname "$0")
refuse() { echo "drperf: $1 after it was gated" >&2; exit 1; }
while read -r _ new ref old; do
  if [ "$ref" = "refs/heads/$DRPERF_TRUNK" ]; then
    present=$(git ls-remote origin $(cut -f2 "$hooks/gated")) || exit 1
    while read -r sha gated; do
      [ "$(git rev-parse "refs/remotes/origin/${gated#refs/heads/}")" = "$sha" ] || refuse "$gated moved"
      echo "$present" | grep -qxF "$sha\t$gated" || refuse "$gated moved"
    done < "$hooks/gated"
    picked=$(git rev-list --count "refs/remotes/origin/$DRPERF_TRUNK..$new")
    [ "$picked" = "$DRPERF_COMMITS" ] || refuse "a PR of the stack was closed or reopened"
  elif cut -f2 "$hooks/gated" | grep -qxF "$ref"; then
    # What was pushed since is not deleted with the branch.
    grep -qxF "$old\t$ref" "$hooks/gated" || refuse "$ref moved"
  fi
done
"""


@dataclass(frozen=True)
class Landing:
    """The result of a landing. `status` is the exit status; `retry` means that trunk moved meanwhile."""

    status: int
    message: str
    retry: bool = False


def land(repository: Repository, token: str, number: int, commits: Sequence[str]) -> Landing:
    """Land a PR's stack, pushing with `token`. `commits`, if given, pins the `orig` commits, bottom first."""
    pinned = list(commits)
    for _ in range(_MAX_ATTEMPTS):
        with tempfile.TemporaryDirectory(prefix="drperf-land-") as scratch:
            landing = _attempt(repository, token, number, pinned, Path(scratch))
        if not landing.retry:
            break
    return landing


def _attempt(repository: Repository, token: str, number: int, pinned: list[str], scratch: Path) -> Landing:
    info = repository.info
    mirror = Mirror(scratch / "work" / ".git", info.clone_url, Credential(token))
    trunk = _landable_trunk(repository, mirror)
    resolver = StackResolver(repository, mirror, trunk.branch)
    if (pull := resolver.pull(number)) is None:
        raise InputError(f"{info.full_name} has no PR #{number}.")
    if not pull.open:
        if has_landed(mirror, number, trunk.commit):
            return Landing(0, f"#{number} has landed already.")
        return Landing(3, f"#{number} is closed, so nothing was landed.")
    stack = resolver.up_to(pull)
    if not all(entry.is_ghstack for entry in stack):
        raise InputError(f"#{number} is not a ghstack PR. Land it with the merge button, which the check guards.")
    present = [entry.orig or "" for entry in stack]
    pinned[:] = pinned or present
    if present != pinned:
        return Landing(3, f"The stack under #{number} has changed since it was gated, so nothing was landed.")
    if refusal := _refusal(repository, mirror, trunk, stack):
        return refusal
    output = _ghstack_land(mirror, info.html_url, token, trunk, stack)
    mirror.fetch([f"refs/heads/{trunk.branch}"])
    tip = mirror.branch(trunk.branch)
    if has_landed(mirror, number, f"{trunk.commit}..{tip}"):
        names = ", ".join(f"#{entry.number}" for entry in stack)
        trouble = f"\nghstack then failed, so close any that are still open:\n{output}" if output else ""
        return Landing(0, f"Landed {names} on {trunk.branch}.{trouble}")
    return Landing(3, f"{output}\nghstack failed, so nothing was landed.", retry=tip != trunk.commit)


def _landable_trunk(repository: Repository, mirror: Mirror) -> Trunk:
    default = repository.info.default_branch
    trunk = read_trunk(mirror, default)
    if trunk is None or not trunk.config.merge.enabled:
        raise InputError(f"Landing is off. Set `merge: {{enabled: true}}` in {CONFIG_PATH} on {default}.")
    if trunk.branch != default:
        raise InputError(f"`ghstack land` lands only on the default branch, {default}, and trunk is {trunk.branch}.")
    warn_if_invalid(trunk)
    return trunk


def _refusal(repository: Repository, mirror: Mirror, trunk: Trunk, stack: Sequence[StackEntry]) -> Landing | None:
    """Return why the stack may not land, if so. Repeats `merge`'s checks, since any writer can start the workflow."""
    gate = gate_stack(repository, mirror, trunk.config.app, trunk, stack)
    if obstacle := gate.in_the_way:
        return Landing(gate.exit_status, f"#{obstacle.pr} is in the way: {obstacle.reason}. Nothing was landed.")
    for entry in stack:
        for text in merge_obstacles(repository, trunk.config.merge, entry.pull):
            return Landing(1, f"#{entry.number} is in the way: {text}. Nothing was landed.")
    for number, text in stranded(repository, [entry.pull for entry in stack]):
        return Landing(1, f"#{number} is in the way: {text}. Nothing was landed.")
    return None


def _ghstack_land(mirror: Mirror, url: str, token: str, trunk: Trunk, stack: Sequence[StackEntry]) -> str:
    """Run `ghstack land` in the mirror, fetching only this stack. Return its output if it failed, else ""."""
    git, work, host = mirror.git, mirror.path.parent, urlsplit(url).netloc
    folders = {str(folder_of(entry.pull.head.ref)): entry for entry in stack}
    hooks = work.parent / "hooks"
    hooks.mkdir()
    (hooks / "pre-push").write_text(_PRE_PUSH_HOOK)
    (hooks / "pre-push").chmod(0o700)
    tips = (f"{p.pull.head.sha}\trefs/heads/{f}head\n{p.orig}\trefs/heads/{f}orig\n" for f, p in folders.items())
    (hooks / "gated").write_text("".join(tips))
    for branches in (trunk.branch, *(f"{folder}*" for folder in folders)):
        git.run("config", "--add", "remote.origin.fetch", f"+refs/heads/{branches}:refs/remotes/origin/{branches}")
    email = f"drperf@users.noreply.{urlsplit(url).hostname}"
    settings = {"core.bare": "false", "core.hooksPath": hooks, "user.name": "Dr. Perf", "user.email": email}
    for key, value in settings.items():
        git.run("config", key, str(value))
    git.run("checkout", "--quiet", "--force", "--detach", trunk.commit, env={"GIT_WORK_TREE": str(work)})
    # ghstack reads the nearest of these above the working copy. The folder is private to this user.
    (work.parent / ".ghstackrc").write_text(
        f"[ghstack]\ngithub_url = {host}\ngithub_oauth = {token}\ngithub_username = drperf\n"
    )
    environment = {**os.environ, **git.env, "DRPERF_TRUNK": trunk.branch, "DRPERF_COMMITS": str(len(stack))}
    done = subprocess.run(
        [sys.executable, "-P", "-m", "ghstack", "land", f"{url}/pull/{stack[-1].number}"],
        cwd=work,
        env={name: value for name, value in environment.items() if name not in ("GIT_DIR", "OAUTH_TOKEN")}
        | {"GIT_TERMINAL_PROMPT": "0"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    return done.stdout.decode(errors="replace").replace(token, "***").strip() if done.returncode else ""
