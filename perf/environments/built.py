"""A built torch, and the commit that it was built from."""

import hashlib
import re
from functools import cached_property
from pathlib import Path

from drperf.perf.environments.history import CommitHistory
from drperf.perf.environments.site import infra_error
from drperf.perf.git import Git, TreeEntry

_SEARCHED_COMMITS = 200


class BuiltTorch:
    """A built torch, which is only read. `packages` is the folder that holds it, such as site-packages."""

    def __init__(self, packages: Path) -> None:
        self.packages = packages
        self._blobs: dict[str, str | None] = {}

    @property
    def name(self) -> str:
        return f"torch {self._version_fields.get('__version__', '')}".strip()

    def has(self, path: str, entry: TreeEntry) -> bool:
        """Whether its file at that path is this blob."""
        if path not in self._blobs:
            try:
                content = (self.packages / path).read_bytes()
                algorithm = "sha1" if len(entry.id) == 40 else "sha256"
                self._blobs[path] = hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()
            except OSError:
                self._blobs[path] = None
        return self._blobs[path] == entry.id

    def commit(self, history: CommitHistory, baseline: str, stated: str | None) -> str:
        """The commit it was built from: `stated`, or that in its version.py, or an ancestor with the same sources."""
        git = history.git
        if stated:
            if commit := git.commit(stated):
                return commit
            raise infra_error(f"The repository lacks {stated[:12]}, the commit of the overlay's torch. Fetch it.")
        named = self._version_fields.get("git_version", "")
        if re.fullmatch("[0-9a-f]{40,64}", named) and (commit := git.commit(named)):
            return commit
        for start in history.commits(baseline) or ["HEAD"]:
            if commit := self._oldest_with_its_sources(git, start):
                return commit
        raise infra_error(
            f"The overlay's {self.name} was built from {named[:12] or 'an unknown commit'}, which the repository "
            "lacks, and no recent commit has its Python sources. Fetch that commit, or set `environment.commit`."
        )

    def _oldest_with_its_sources(self, git: Git, start: str) -> str | None:
        """The oldest of consecutive commits with this torch's Python sources, so every later C++ change counts."""
        found = None
        listed = git.ask("rev-list", "--first-parent", f"--max-count={_SEARCHED_COMMITS}", start, "--", "torch")
        for commit in (listed or "").split():
            sources = {path: each for path, each in git.entries(commit, "torch").items() if path in self._sources}
            if sources and all(self.has(path, each) for path, each in sources.items() if each.is_file):
                found = commit
            elif found:
                break
        return found

    @cached_property
    def _sources(self) -> set[str]:
        return {str(file.relative_to(self.packages)) for file in self.packages.glob("torch/**/*.py")}

    @cached_property
    def _version_fields(self) -> dict[str, str]:
        file = self.packages / "torch" / "version.py"
        text = file.read_text(errors="replace") if file.is_file() else ""
        return dict(re.findall(r"""^(\w+) *(?::[^=\n]+)?= *['"]([\w.+-]*)['"]""", text, re.M))
