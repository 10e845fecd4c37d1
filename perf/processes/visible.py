"""Works out the read-only mounts that show a sandbox some of the machine's paths, and none of its hidden ones."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_MAX_LINKS = 40


def read_only_mounts(visible: Iterable[Path], hidden: Iterable[Path]) -> list[str]:
    """Returns bubblewrap's options for the paths that exist. The nearest named folder decides whether a path shows.

    A folder with something hidden inside is mounted entry by entry. Covering the hidden file would not do, since a
    file that is later renamed over it, such as a new key, removes the cover.
    """
    secret = {Path(os.path.realpath(path)) for path in hidden}
    links: dict[Path, Path] = {}
    wanted = {_follow(path, links) for path in visible if os.access(path, os.F_OK)}
    parts = {part for path in wanted for part in _parts(path, secret, links)}
    mounted = {part for part in parts if parts.isdisjoint(part.parents)}
    options = [word for path in sorted(mounted) for word in ("--ro-bind-try", str(path), str(path))]
    for link, target in sorted(links.items()):
        if mounted.isdisjoint(link.parents):
            options += ["--symlink", str(target), str(link)]
    return options


def _follow(path: Path, links: dict[Path, Path], depth: int = 0) -> Path:
    """Resolves an absolute path, and records each symlink on the way, so that its spelling works in the sandbox."""
    reached = Path("/")
    for name in path.parts[1:]:
        reached = reached.parent if name == ".." else reached / name
        if reached.is_symlink() and depth < _MAX_LINKS:
            links[reached] = reached.readlink()
            reached = _follow(reached.parent / links[reached], links, depth + 1)
    return reached


def _parts(path: Path, secret: Collection[Path], links: dict[Path, Path]) -> Iterator[Path]:
    """The largest parts of a resolved path that hold nothing secret. Symlinks among them go into `links`."""
    if path in secret:
        return
    if path.is_symlink():
        links[path] = path.readlink()
    elif any(each.is_relative_to(path) for each in secret):
        with suppress(OSError):
            for entry in path.iterdir():
                yield from _parts(entry, secret, links)
    else:
        yield path
