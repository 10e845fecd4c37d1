"""Read-only git commands: none changes the repository's refs, index or working tree."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from drperf.perf.errors import InputError


class GitError(InputError):
    """A git command failed. The message includes its stderr."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class TreeEntry(NamedTuple):
    """A file, link or submodule in a tree. `id` is its blob, or the submodule's commit."""

    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_folder(self) -> bool:
        return self.mode == "040000"

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


class PathChange(NamedTuple):
    path: str
    old: TreeEntry | None
    new: TreeEntry | None


@dataclass(frozen=True)
class Git:
    """A checkout or a bare repository. `env` is added to every command's environment."""

    path: Path
    env: Mapping[str, str] = field(default_factory=dict)

    def raw(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **self.env, **(env or {})}
        try:
            done = subprocess.run(
                ["git", "-C", str(self.path), *args], input=stdin, capture_output=True, env=environment, check=False
            )
        except FileNotFoundError:
            raise InputError("git is not installed, or not on PATH.") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise GitError(f"git {args[0]} failed in {self.path}: {said}", done.returncode)
        return done.stdout

    def run(self, *args: str, env: Mapping[str, str] | None = None) -> str:
        return self.raw(*args, env=env).decode(errors="replace").strip()

    def ask(self, *args: str) -> str | None:
        """Like `run`, but returns None if the command fails."""
        try:
            return self.run(*args)
        except GitError:
            return None

    def commit(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def tree(self, commit: str) -> str:
        return self.run("rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}")

    def merge_base(self, one: str, other: str) -> str | None:
        return self.ask("merge-base", "--end-of-options", one, other)

    def read(self, tree: str, path: str, check_size: Callable[[int], None] | None = None) -> bytes | None:
        """A file's content in a tree or commit, or None if it is absent. A failure to fetch it raises."""
        entry = self.run("ls-tree", "--full-tree", tree, "--", path).split()
        if not entry or entry[1] != "blob":
            return None
        if check_size:
            check_size(int(self.run("cat-file", "-s", entry[2])))
        return self.raw("cat-file", "blob", entry[2])

    def entries(self, tree: str, *folders: str) -> dict[str, TreeEntry]:
        """The tree's entries by path, recursively. Reads no blob."""
        lines = os.fsdecode(self.raw("ls-tree", "-r", "-z", "--full-tree", tree, "--", *folders)).split("\0")[:-1]
        rows = (line.split("\t", 1) for line in lines)
        return {path: TreeEntry(*about.split()[::2]) for about, path in rows}

    def changes(self, old: str, new: str, with_folders: bool = False) -> list[PathChange]:
        """The paths that differ between two trees. A rename is a deletion and an addition."""
        depth = "-t" if with_folders else "-r"
        listed = self.raw("diff-tree", depth, "-z", "--no-renames", "--ignore-submodules=none", old, new)
        fields = os.fsdecode(listed).split("\0")[:-1]
        found = []
        for about, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _ = about.removeprefix(":").split()
            sides = (TreeEntry(old_mode, old_id), TreeEntry(new_mode, new_id))
            found.append(PathChange(path, *(side if int(side.mode) else None for side in sides)))
        return found

    def export(self, tree: str, destination: Path) -> None:
        """Writes a tree's files into a new or empty folder. Each submodule is an empty folder."""
        destination.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(destination)}
            env["GIT_DIR"] = self.run("rev-parse", "--absolute-git-dir")
            settings = ("core.sparseCheckout=false", "core.splitIndex=false", "checkout.workers=0")
            options = (word for setting in settings for word in ("-c", setting))
            self.run(*options, "read-tree", "--reset", "-u", "--no-recurse-submodules", tree, env=env)
