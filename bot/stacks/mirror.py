"""A blobless copy of a repository, holding only the refs that were asked for."""

import base64
import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from drperf.bot.github.api import Credential
from drperf.perf.git import Git, GitError

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none")


class Mirror:
    """A bare partial clone. The token is passed in git's environment, never on disk or in a command line."""

    def __init__(self, path: Path, url: str, credential: Credential) -> None:
        self.path = path.absolute()
        self._url = url
        self._credential = credential
        # Safe to cache, since git objects are immutable.
        self.tree = lru_cache(4096)(lambda commit: self.git.tree(commit))
        self.read = lru_cache(16)(lambda commit, path, check_size: self.git.read(commit, path, check_size))

    @property
    def git(self) -> Git:
        """An authenticated `Git` for the mirror. It fetches missing blobs on demand."""
        basic = base64.b64encode(f"x-access-token:{self._credential.token()}".encode()).decode()
        settings = {
            "remote.origin.url": self._url,
            f"http.{self._url}.extraHeader": f"Authorization: Basic {basic}",
            "credential.helper": "",
            "http.lowSpeedLimit": "1000",
            "http.lowSpeedTime": "120",
            "gc.autoDetach": "false",
        }
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        env = {"GIT_DIR": str(self.path), "GIT_CONFIG_COUNT": str(first + len(settings))}
        for index, (key, value) in enumerate(settings.items(), first):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return Git(self.path, env)

    def fetch(self, refs: Iterable[str]) -> None:
        """Fetch and prune every ref that starts with one of these prefixes."""
        wanted = sorted(set(refs))
        if refspecs := "".join(f"+{ref}*:{ref}*\n" for ref in wanted):
            try:
                self._fetch(refspecs, "--prune")
            except GitError:
                # A branch `fix` that has since been deleted stands in the way of a new `fix/crash`.
                folders = {ref[:end] for ref in wanted for end, character in enumerate(ref) if character == "/"}
                if not self._drop(folders & {f"refs/heads/{name}" for name in self.branches("")}):
                    raise
                self._fetch(refspecs, "--prune")

    def fetch_files(self, trees: Iterable[str]) -> None:
        """Fetch the blobs of these trees, so that a process with no token can check them out."""
        listed = self.git.run("rev-list", "--objects", "--missing=print", "--no-object-names", *trees)
        if missing := "".join(f"{line[1:]}\n" for line in listed.splitlines() if line.startswith("?")):
            self._fetch(missing, negotiation="noop")

    def fetch_commit(self, commit: str) -> None:
        """Fetch a commit by its hash. Does nothing if the remote no longer has it."""
        with contextlib.suppress(GitError):
            self._fetch(f"{commit}\n")

    def branch(self, name: str) -> str | None:
        """Return a branch's commit, as last fetched."""
        return self.git.commit(f"refs/heads/{name}") if self.path.exists() else None

    def has(self, ref: str, commit: str) -> bool:
        return self.git.commit(ref) == commit

    def tidy(self, branches: Collection[str], pulls: Collection[int]) -> None:
        """Delete the refs of all other branches and PRs, and run `git gc --auto`."""
        kept = {*(f"refs/heads/{name}" for name in branches), *(f"refs/pull/{number}/head" for number in pulls)}
        with self._writing():
            self._drop(set(self.git.run("for-each-ref", "--format=%(refname)").splitlines()) - kept)
            self.git.run("gc", "--auto", "--quiet")

    def branches(self, prefix: str) -> dict[str, str]:
        """Return the commit of each branch under a prefix, as last fetched."""
        return _tips(self.git.run("for-each-ref", "--format=%(objectname) %(refname)", f"refs/heads/{prefix}"))

    def remote_branches(self) -> dict[str, str]:
        """Return the current commit of every remote branch, without fetching."""
        self._create()
        return _tips(self._remote("ls-remote", "--heads", "origin"))

    def resolve(self, ref: str) -> str | None:
        """Fetch a branch or tag, and return its commit. A SHA is accepted too."""
        if self.git.ask("check-ref-format", f"refs/heads/{ref}") is None:
            return None
        self.fetch([f"refs/heads/{ref}", f"refs/tags/{ref}"])
        return self.git.commit(ref)

    def changed_paths(self, old: str, new: str) -> list[str]:
        listed = self.git.raw("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)
        return listed.decode(errors="replace").split("\0")[:-1]

    def _drop(self, refs: Iterable[str]) -> bool:
        if commands := "".join(f"delete {ref}\n" for ref in refs):
            self.git.raw("update-ref", "--stdin", stdin=commands.encode())
        return bool(commands)

    def _fetch(self, wanted: str, *options: str, negotiation: str = "consecutive") -> None:
        with self._writing():
            algorithm = f"fetch.negotiationAlgorithm={negotiation}"
            self._remote("-c", algorithm, *_FETCH, "--no-auto-gc", *options, "--stdin", "origin", stdin=wanted)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Hold the mirror's write lock. If a killed git left lock files, delete them so that a retry can succeed."""
        self._create()
        with FileLock(self.path / "drperf.turn"):
            try:
                yield
            except GitError as error:
                if ".lock" in str(error):
                    for lock in self.path.rglob("*.lock"):
                        lock.unlink(missing_ok=True)
                raise

    def _remote(self, *args: str, stdin: str = "") -> str:
        try:
            return self.git.raw(*args, stdin=stdin.encode()).decode(errors="replace")
        except GitError as error:
            rejected = "could not read Username" in str(error) or "Authentication failed" in str(error)
            if not (rejected and self._credential.forget()):
                raise
        return self.git.raw(*args, stdin=stdin.encode()).decode(errors="replace")

    def _create(self) -> None:
        ready = self.path / "drperf.ready"
        if not ready.exists():
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / "config.lock").unlink(missing_ok=True)
            git = Git(self.path, {"GIT_DIR": str(self.path)})
            git.run("init", "--quiet", "--bare", "--template=")
            git.run("config", "remote.origin.promisor", "true")
            git.run("config", "remote.origin.partialCloneFilter", "blob:none")
            ready.touch()


def _tips(listing: str) -> dict[str, str]:
    lines = (line.split(maxsplit=1) for line in listing.split("\n") if line)
    return {ref.removeprefix("refs/heads/"): commit for commit, ref in lines}
