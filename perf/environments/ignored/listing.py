"""Asks git which paths of a checkout are ignored."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from drperf.perf.git import Git, GitError, TreeEntry
from drperf.perf.processes.scratch import scratch_folder

Entries = Mapping[str, TreeEntry]

_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--ignored=matching", "-uall", "--ignore-submodules=all")
_CODE = re.compile(r"(?<!version)\.(py|sh)$")


def ignored_paths(git: Git, trees: Sequence[Entries]) -> list[str]:
    """The files and folders that the checkout's rules ignore, or those of any tree. The merge base comes first.

    A folder that holds nothing else stands for its contents.
    """
    ignored, others = _split_ignored(Git(git.path))
    ignored |= _ignored_by_trees(git, trees, others)
    mixed = folders_of(others - ignored)
    return sorted({next((each for each in _ancestors(path) if each not in mixed), path) for path in ignored})


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of the paths, at any depth."""
    nearest = {path.rpartition("/")[0] for path in paths}
    return {folder for each in nearest if each for folder in (*_ancestors(each), each)}


def _ancestors(path: str) -> Iterator[str]:
    """The folders above a path, the outermost first."""
    return (path[: slash.start()] for slash in re.finditer("/", path))


def _split_ignored(git: Git) -> tuple[set[str], set[str]]:
    """The ignored paths and all the others, in submodules too."""
    status = _fields(git.raw(*_STATUS))
    ignored, others = ({line[3:].rstrip("/") for line in status if line.startswith(mark)} for mark in ("!!", "??"))
    for stage, path in (line.split("\t", 1) for line in _fields(git.raw("ls-files", "--stage", "-z"))):
        others.add(path)
        if stage.startswith("160000") and (git.path / path / ".git").exists():
            with contextlib.suppress(GitError):  # a broken clone gives the trees nothing either
                for found, inner in zip((ignored, others), _split_ignored(Git(git.path / path)), strict=True):
                    found.update(f"{path}/{each}" for each in inner)
    return ignored, others


def _ignored_by_trees(git: Git, trees: Sequence[Entries], others: set[str]) -> set[str]:
    """The files that a tree lacks because it ignores them, as the base does when a PR starts to track one."""
    submodules = {path for tree in trees for path, entry in tree.items() if entry.is_submodule}
    uneven = others - set(trees[0]).intersection(*trees) - submodules
    uneven = {path for path in uneven if not _CODE.search(path) and submodules.isdisjoint(_ancestors(path))}
    if not uneven:
        return set()
    rules = [
        tuple((p, e.id) for p, e in tree.items() if e.is_file and f"/{p}".endswith("/.gitignore")) for tree in trees
    ]
    matched = {each: _matching(git, each, uneven) for each in set(rules)}
    lacked = {path for tree, each in zip(trees, rules, strict=True) for path in matched[each] if path not in tree}
    # What the merge base tracks in spite of its own rules, and a later tree lacks, was really deleted.
    return lacked - (matched[rules[0]] & trees[0].keys())


def _matching(git: Git, rules: Iterable[tuple[str, str]], paths: Iterable[str]) -> set[str]:
    """The paths that the rules ignore. `rules` are the path and blob of each .gitignore."""
    with scratch_folder() as folder:
        for path, blob in rules:
            if ".." not in Path(path).parts:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(git.raw("cat-file", "blob", blob))
        there = Git(folder, {"GIT_DIR": git.run("rev-parse", "--absolute-git-dir"), "GIT_WORK_TREE": str(folder)})
        asked = b"".join(os.fsencode(f"./{path}\0") for path in paths)
        with contextlib.suppress(GitError):  # it also fails where nothing matches
            return {path[2:] for path in _fields(there.raw("check-ignore", "--no-index", "--stdin", "-z", stdin=asked))}
    return set()


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
