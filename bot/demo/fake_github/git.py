"""A bare repository on disk, and the git commands that read and write it."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from drperf.bot.demo.fake_github.errors import CommandFailed

NO_COMMIT = "0" * 40
Files = Mapping[str, str | bytes | None]

_CONFIG = """\
[core]
    repositoryformatversion = 0
    bare = true
    fsync = none
[gc]
    auto = 0
[receive]
    autogc = false
    hideRefs = refs/pull/
[http]
    receivepack = true
[uploadpack]
    allowFilter = true
    allowAnySHA1InWant = true
"""
_LOG_FORMAT = "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%at%x00%cn%x00%ce%x00%ct%x00%B"
_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}


@dataclass(frozen=True)
class GitSignature:
    name: str
    email: str
    at: float


@dataclass(frozen=True)
class GitCommit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    author: GitSignature
    committer: GitSignature
    message: str


@dataclass(frozen=True)
class GitChange:
    path: str
    previous_path: str | None
    status: str
    blob: str
    additions: int
    deletions: int


@dataclass(frozen=True)
class GitEntry:
    path: str
    kind: str
    sha: str
    size: int


def isolated_environment() -> dict[str, str]:
    """Return environment variables without the machine's proxies, credentials and git settings."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "LC_ALL": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
    }


def run(command: Sequence[str], directory: Path, environment: Mapping[str, str], stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, cwd=directory, env=environment, input=stdin, capture_output=True, check=False)
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")
        raise CommandFailed(f"`{' '.join(command)}` exited with {done.returncode}:\n{output}")
    return done.stdout


def email_of(user: str) -> str:
    return f"{user}@users.noreply.example.com"


class BareRepository:
    """A bare git repository. As on GitHub, a fork shares its parent's objects."""

    def __init__(self, path: Path, default_branch: str, parent: "BareRepository | None" = None) -> None:
        self.path = path
        (path / "refs").mkdir(parents=True)
        if parent:
            (path / "objects").symlink_to(parent.path / "objects")
        else:
            (path / "objects" / "pack").mkdir(parents=True)
        (path / "HEAD").write_text(f"ref: refs/heads/{default_branch}\n")
        (path / "config").write_text(_CONFIG)
        # Only for commands on full SHAs, whose output never changes.
        self._cached_git = lru_cache(maxsize=8192)(self.git)

    def git(self, *args: str, stdin: bytes = b"") -> bytes:
        return run(["git", "--literal-pathspecs", *args], self.path, isolated_environment(), stdin)

    def refs(self) -> dict[str, str]:
        listing = self.git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
        return dict(line.split(" ") for line in listing.decode().splitlines())

    def set_pull_ref(self, number: int, kind: str, sha: str) -> None:
        """Set `refs/pull/<number>/<kind>`. It writes the file itself, to save a git process on every push."""
        ref = self.path / "refs" / "pull" / str(number) / kind
        ref.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path / "pull-ref"
        draft.write_text(f"{sha}\n")
        draft.replace(ref)

    def find(self, revision: str) -> str | None:
        try:
            return self.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
        except CommandFailed:
            return None

    def write_commit(self, ref: str, parent: str | None, user: str, message: str, files: Files) -> str:
        def data(content: str | bytes) -> bytes:
            raw = content.encode() if isinstance(content, str) else content
            return b"data %d\n%s\n" % (len(raw), raw)

        script = f"commit {ref}\nmark :1\ncommitter {user} <{email_of(user)}> {int(time.time())} +0000\n".encode()
        script += data(f"{message}\n") + (f"from {parent}\n".encode() if parent else b"")
        for path, content in files.items():
            quoted = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            if content is None:
                script += f'D "{quoted}"\n'.encode()
            else:
                script += f'M 100644 inline "{quoted}"\n'.encode() + data(content)
        return self.git("fast-import", "--quiet", "--force", stdin=script + b"\nget-mark :1\n").decode().strip()

    def merge(self, base: str, head: str, message: str) -> str | None:
        """Create a merge commit without moving any ref. Return its SHA, or None on a conflict."""
        try:
            tree = self.git("merge-tree", "--write-tree", base, head).decode().strip()
        except CommandFailed:
            return None
        identity = ("-c", "user.name=GitHub", "-c", "user.email=noreply@example.com")
        return self.git(*identity, "commit-tree", tree, "-p", base, "-p", head, "-m", message).decode().strip()

    def commit(self, sha: str) -> GitCommit:
        return self.log("-1", sha)[0]

    def between(self, base: str, head: str) -> list[GitCommit]:
        """Return the commits of `head` that `base` lacks, oldest first."""
        return self.log(f"{base}..{head}")[::-1]

    def log(self, *selection: str) -> list[GitCommit]:
        fields = self._cached_git("log", "-z", _LOG_FORMAT, *selection).decode(errors="replace").split("\0")[:-1]
        rows = (fields[start : start + 10] for start in range(0, len(fields), 10))
        return [
            GitCommit(
                sha=row[0],
                tree=row[1],
                parents=tuple(row[2].split()),
                author=GitSignature(row[3], row[4], float(row[5])),
                committer=GitSignature(row[6], row[7], float(row[8])),
                message=row[9].rstrip("\n"),
            )
            for row in rows
        ]

    def merge_base(self, one: str, other: str) -> str | None:
        try:
            return self._cached_git("merge-base", one, other).decode().strip()
        except CommandFailed:
            return None

    def changes(self, base: str | None, head: str) -> list[GitChange]:
        """Return the files that `head` changed since its merge base with `base`; with no base, a root commit's."""
        command = ("diff", f"{base}...{head}") if base else ("diff-tree", "-r", "--root", "--no-commit-id", head)
        output = self._cached_git(*command, "--raw", "--numstat", "--no-abbrev", "-M", "-z")
        fields = iter(output.decode(errors="replace").split("\0")[:-1])
        described, counted = [], []
        for field in fields:
            if field.startswith(":"):
                _, _, old, new, letter = field.split()
                previous = next(fields) if letter[0] == "R" else None
                described.append((next(fields), previous, _STATUSES[letter[0]], old if new == NO_COMMIT else new))
            else:
                added, deleted, path = field.split("\t", 2)
                if not path:  # A rename: its two paths follow.
                    next(fields), next(fields)
                counted.append((0, 0) if added == "-" else (int(added), int(deleted)))
        return [GitChange(*description, *count) for description, count in zip(described, counted, strict=True)]

    def entries(self, sha: str, path: str) -> list[GitEntry]:
        """Return the tree entry at `path`, or a folder's entries if `path` is empty or ends with a slash."""
        if path.startswith("/") or ".." in path.split("/"):
            return []
        listing = self._cached_git("ls-tree", "-l", "-z", sha, *(["--", path] if path else []))
        entries = []
        for line in listing.decode(errors="replace").split("\0")[:-1]:
            description, name = line.split("\t", 1)
            _, kind, blob, size = description.split()
            entries.append(GitEntry(name, "file" if kind == "blob" else "dir", blob, 0 if size == "-" else int(size)))
        return entries

    def read(self, entry: GitEntry) -> bytes:
        return self._cached_git("cat-file", "blob", entry.sha)
