"""Reads trunk's tip and its config. If the config is invalid, the last valid version is used."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from drperf.bot.model.config import Config
from drperf.bot.model.path_filter import unsound_patterns
from drperf.bot.model.stack import Trunk
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.config import CONFIG_PATH, parse_config
from drperf.perf.config.document import require_small
from drperf.perf.errors import InputError
from drperf.perf.git import GitError

_VERSIONS_TRIED = 50
_COMMITS_SEARCHED = 2000
Tip = Callable[[str], str | None]


def read_trunk(mirror: Mirror, default_branch: str, tip: Tip | None = None) -> Trunk | None:
    """Fetch and return trunk, or None if it has had no config. The default branch's config may name another trunk.

    `tip` returns a branch's current commit, which avoids the fetch if the mirror is up to date.
    """
    trunk = _read_trunk(mirror, default_branch, tip)
    if trunk and (paths := trunk.config.auto.paths):
        return replace(trunk, unsound_paths=_unsound_paths(mirror, trunk.commit, paths))
    return trunk


@lru_cache(maxsize=32)
def _unsound_paths(mirror: Mirror, commit: str, paths: tuple[str, ...]) -> tuple[str, ...]:
    return unsound_patterns(paths, mirror.git.entries(commit))


def _read_trunk(mirror: Mirror, default_branch: str, tip: Tip | None) -> Trunk | None:
    default = _read_branch(mirror, default_branch, tip)
    name = default.config.trunk if default else None
    if default is None or not default.has_config or name is None or name == default_branch:
        return default
    if mirror.git.ask("check-ref-format", f"refs/heads/{name}") is not None:
        if (named := _read_branch(mirror, name, tip)) and named.has_config:
            return named
        if commit := mirror.branch(name):
            return Trunk(name, commit, default.config, default.error)
    return Trunk(default_branch, default.commit, default.config, f"{CONFIG_PATH}: trunk: there is no branch `{name}`.")


def config_at(mirror: Mirror, commit: str) -> Config | InputError | None:
    """Return a commit's config, the error if it is invalid, or None if it has none."""
    try:
        content = mirror.read(commit, CONFIG_PATH, _require_small)
    except GitError:
        raise
    except InputError as error:
        return error.with_traceback(None)
    return None if content is None else _parse(content)


def _require_small(size: int) -> None:
    require_small(size, CONFIG_PATH)


@lru_cache(maxsize=32)
def _parse(content: bytes) -> Config | InputError:
    try:
        return parse_config(content, CONFIG_PATH, Config)
    except InputError as error:
        return error.with_traceback(None)


def _read_branch(mirror: Mirror, branch: str, tip: Tip | None) -> Trunk | None:
    commit = mirror.branch(branch) if tip else None
    if not (tip and commit and commit == tip(branch)):
        mirror.fetch([f"refs/heads/{branch}"])
        commit = mirror.branch(branch)
    found = config_at(mirror, commit) if commit else None
    if commit is None:
        return None
    if found is None:
        deleted = _deleted_config(mirror, commit)
        return Trunk(branch, commit, deleted, has_config=False) if deleted else None
    if isinstance(found, Config):
        return Trunk(branch, commit, found)
    return Trunk(branch, commit, _last_valid(mirror, commit) or Config(), str(found))


@lru_cache(maxsize=1024)
def _deleted_config(mirror: Mirror, commit: str) -> Config | None:
    """Return the last valid config, if a recent commit had one. Most repositories that lack one never did."""
    oldest = mirror.git.run("rev-list", "--first-parent", "-1", f"--skip={_COMMITS_SEARCHED}", commit)
    return _last_valid(mirror, f"{oldest}..{commit}" if oldest else commit)


def _last_valid(mirror: Mirror, span: str) -> Config | None:
    versions = mirror.git.run("rev-list", "--first-parent", f"-{_VERSIONS_TRIED}", span, "--", CONFIG_PATH).split()
    return next((config for version in versions if isinstance(config := config_at(mirror, version), Config)), None)
