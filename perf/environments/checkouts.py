"""Snapshots the user's working files as a git tree, without writing to their repository."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from drperf.perf.git import Git
from drperf.perf.processes.scratch import scratch_folder


@contextlib.contextmanager
def writable_view(git: Git) -> Iterator[Git]:
    """Yields a view of the repository whose new objects go to a temporary folder."""
    with scratch_folder() as scratch:
        objects = git.path / git.run("rev-parse", "--git-path", "objects")
        Path(scratch, "info").mkdir()
        Path(scratch, "info", "alternates").write_bytes(os.fsencode(objects.resolve()) + b"\n")
        yield Git(git.path, {**git.env, "GIT_OBJECT_DIRECTORY": str(scratch)})


@contextlib.contextmanager
def working_tree(git: Git) -> Iterator[tuple[Git, str]]:
    """Yields a view of the repository, and in it the tree of the current files, untracked ones too."""
    with writable_view(git) as view, scratch_folder() as scratch:
        index = git.path / git.run("rev-parse", "--git-path", "index")
        if index.exists():
            shutil.copy2(index, f"{scratch}/index")
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        view.run("-c", "core.splitIndex=false", "add", "--all", env=env)
        yield view, view.run("-c", "core.splitIndex=false", "write-tree", env=env)


def untracked_files(git: Git) -> tuple[str, ...]:
    """The files that are neither tracked nor ignored. A bare repository has none."""
    if not (git.path / ".git").exists():
        return ()
    return tuple(os.fsdecode(git.raw("ls-files", "--others", "--exclude-standard", "-z")).split("\0")[:-1])
