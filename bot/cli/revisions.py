"""Resolves the arguments of `drperf compare` and `drperf bisect` to trees."""

import contextlib
import difflib
from collections.abc import Iterator
from pathlib import Path

from drperf.bot.model.config import Config
from drperf.perf.config import CONFIG_PATH, parse_config
from drperf.perf.environments.checkouts import working_tree
from drperf.perf.environments.history import commits_between, split_range
from drperf.perf.errors import InputError
from drperf.perf.git import Git, GitError
from drperf.perf.model.comparison import Tree

MAX_STACK = 100
MAX_RANGE = 4096
_TRUNKS = ("upstream/HEAD", "origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")


@contextlib.contextmanager
def revisions(base: str | None, head: str | None, stack: bool) -> Iterator[tuple[Git, list[Tree]]]:
    """Yield the trees from the merge base up to the head, with a repository that contains them."""
    git = _checkout("compare")
    tip = _resolve(git, head or "HEAD", "HEAD")
    base = base or _trunk(git, tip)
    merge_base = git.merge_base(_resolve(git, base, "BASE"), tip)
    if merge_base is None:
        raise InputError(
            f"{base} and {head or 'HEAD'} have no merge base. Name another BASE, "
            "or in a shallow clone run `git fetch --unshallow`."
        )
    commits = git.run("rev-list", "--reverse", "--first-parent", f"{merge_base}..{tip}").split() if stack else [tip]
    if len(commits) > MAX_STACK:
        raise InputError(f"--stack: {len(commits)} commits are over the limit of {MAX_STACK}. Name a nearer BASE.")
    trees = [_tree_of(git, commit) for commit in (merge_base, *(commits or [tip]))]
    if head:
        yield git, trees
        return
    with working_tree(git) as (view, tree):
        if tree != trees[-1].tree:
            kept = trees if stack and commits else trees[:1]
            trees = [*kept, Tree(tree=tree, title="uncommitted changes")]
        yield view, trees


def commit_range(good: str, bad: str) -> tuple[Git, list[Tree]]:
    """Return the repository, and the commits from `good` to `bad`, each the parent of the next."""
    git = _checkout("bisect")
    if ".." in good and bad == "HEAD":
        good, bad = (ref or "HEAD" for ref in split_range(good))
    first, last = _resolve(git, good, "GOOD"), _resolve(git, bad, "BAD")
    if first == last:
        raise InputError(f"{good} and {bad} are one commit. Name an earlier one as GOOD.")
    if (merge_base := git.merge_base(first, last)) != first:
        fix = (
            f"Start from their merge base, {merge_base[:12]}."
            if merge_base
            else "In a shallow clone, run `git fetch --unshallow`."
        )
        fix = "Swap them: GOOD comes first." if merge_base == last else fix
        raise InputError(f"GOOD: {good} is not an ancestor of {bad}. {fix}")
    trees = commits_between(git, first, last)
    if len(trees) - 1 > MAX_RANGE:
        raise InputError(f"{len(trees) - 1:,} commits are over the limit of {MAX_RANGE:,}. Name a nearer GOOD.")
    return git, trees


def _checkout(command: str) -> Git:
    try:
        return Git(Path(Git(Path.cwd()).run("rev-parse", "--show-toplevel")))
    except GitError as error:
        raise InputError(f"`{command}` works inside a git checkout; `run` needs none. {error}") from None


def _tree_of(git: Git, commit: str) -> Tree:
    title = git.run("log", "-1", "--no-show-signature", "--format=%s", commit)
    return Tree(tree=git.tree(commit), commit=commit, title=title)


def _resolve(git: Git, ref: str, role: str) -> str:
    if commit := git.commit(ref):
        return commit
    nearest = difflib.get_close_matches(ref, git.run("for-each-ref", "--format=%(refname:short)").split(), n=1)
    fix = f"Did you mean `{nearest[0]}`?" if nearest else "Name a branch, tag or commit, and `git fetch` it if need be."
    if not nearest and git.run("rev-parse", "--is-shallow-repository") == "true":
        fix = "This clone is shallow, so try `git fetch --unshallow --tags`."
    raise InputError(f"{role}: `{ref}` is not a commit in {git.path}. {fix}")


def _trunk(git: Git, tip: str) -> str:
    names: tuple[str, ...] = _TRUNKS
    # A broken config is reported later, once it is known which version judges.
    with contextlib.suppress(InputError):
        if trunk := parse_config(git.read(tip, CONFIG_PATH) or b"", CONFIG_PATH, Config).trunk:
            names = (f"upstream/{trunk}", f"origin/{trunk}", trunk)
    if found := next((name for name in names if git.commit(name)), None):
        return found
    raise InputError(f"BASE: none of {', '.join(names)} exists. Name the trunk, as in `drperf compare develop`.")
