"""Fills the submodules of a checkout."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

from drperf.perf.environments.cache import Cache
from drperf.perf.environments.site import Unusable, infra_error
from drperf.perf.environments.steps import StepFailed, run_step
from drperf.perf.git import Git
from drperf.perf.processes.sandbox import Grants


@dataclass(frozen=True)
class Submodules:
    """Takes submodules from the user's own clones, or with `fetch` from their URLs if there is no clone."""

    cache: Cache
    fetch: bool
    seconds: float

    def fill(self, git: Git, tree: str, checkout: Path, url: str | None = None) -> list[str]:
        """Fills the submodules recursively, and returns the paths of those that stay empty. `url` is the origin's."""
        commits = {path: entry.id for path, entry in git.entries(tree).items() if entry.is_submodule}
        declared = _declared(git, tree) if commits else {}
        empty = []
        for path, commit in commits.items():
            name, address = declared.get(path, (path, ""))
            if address.startswith(("./", "../")):
                address = urljoin(f"{url or git.ask('config', 'remote.origin.url') or ''}/", address)
            clones = _clones(git, path, name)
            source = next((clone for clone in clones if clone.commit(commit)), None)
            if source is None and self.fetch:
                source = self._fetched(path, address, commit)
            if source:
                source.export(commit, checkout / path)
                empty += [f"{path}/{inner}" for inner in self.fill(source, commit, checkout / path, address)]
            elif clones:  # the other side may have its contents, and this side would be blamed for lacking them
                raise infra_error(
                    f"The submodule {path} lacks the commit {commit[:12]}. Run `git fetch` in it.", file=path
                )
            else:
                empty.append(path)
        return empty

    def _fetched(self, path: str, address: str, commit: str) -> Git:
        def make(folder: Path) -> None:
            hashes = f"--object-format=sha{1 if len(commit) == 40 else 256}"
            Git(folder, {"GIT_DIR": str(folder)}).run("init", "--quiet", "--bare", "--template=", hashes)
            # The tree chooses the URL, so it gets none of this machine's files, SSH keys, .netrc or git logins.
            protocols = os.environ.get("GIT_ALLOW_PROTOCOL", "https:http")
            homes = dict.fromkeys(("GIT_DIR", "HOME", "XDG_CONFIG_HOME"), str(folder))
            variables = {**homes, "GIT_ALLOW_PROTOCOL": protocols}
            anonymous = ("-c", "credential.helper=", "-c", "http.extraHeader=")
            command = ["git", *anonymous, "fetch", "--quiet", "--no-tags", "--depth=1", "--"]
            try:
                title, grants = f"Fetching the submodule {path}", Grants(write=(folder,))
                run_step(title, [*command, address, commit], folder, variables, self.seconds, grants)
            except StepFailed as failure:  # a server's trouble looks the same as a commit that was never pushed
                raise Unusable(failure.fault) from None

        if not address:
            raise infra_error(f"The submodule {path} has no URL in .gitmodules.", file=path)
        return _bare_git(self.cache.entry("submodule", [address, commit], make))


def _bare_git(folder: Path) -> Git:
    # A submodule's own config names a work tree, which may be gone.
    return Git(folder, {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(folder)})


def _declared(git: Git, tree: str) -> dict[str, tuple[str, str]]:
    """Each submodule's name and URL, by path."""
    listed = git.ask("config", "-z", "--blob", f"{tree}:.gitmodules", "--get-regexp", r"^submodule\..*\.(path|url)$")
    values = dict(item.partition("\n")[::2] for item in (listed or "").split("\0"))
    sections = (key.removesuffix(".path") for key in values if key.endswith(".path"))
    return {values[f"{key}.path"]: (key.removeprefix("submodule."), values.get(f"{key}.url", "")) for key in sections}


def _clones(git: Git, path: str, name: str) -> list[Git]:
    folders = [(git.path / git.run("rev-parse", "--git-common-dir") / "modules" / name)] if _is_inside(name) else []
    if (git.path / path / ".git").exists() and (own := Git(git.path / path).ask("rev-parse", "--absolute-git-dir")):
        folders.append(Path(own))
    return [_bare_git(folder.absolute()) for folder in folders if (folder / "HEAD").is_file()]


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts
