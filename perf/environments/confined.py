"""Keeps an isolated job's trees apart: each writes only to its own folders, and cannot lead the coordinator out."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from drperf.perf.environments.site import Site, infra_error
from drperf.perf.processes.sandbox import Grants, Isolation, current_isolation

# Hugging Face rewrites small files, such as a branch's revision, in place.
_COPIED_BYTES = 4096


def confined(site: Site, scratch: Path, isolation: Isolation) -> Site:
    """Lets the site write to its checkout and to a new private folder, which has its own view of the model caches."""
    private = Path(tempfile.mkdtemp(dir=scratch))
    cache = private / "cache"
    for place, shared in isolation.model_caches.items():
        if shared.is_dir():
            _link_files(shared, cache / place)
    grants = site.grants + Grants(write=(site.folder, private))
    return replace(site, private=private, grants=grants, variables={**site.variables, **cache_variables(cache)})


def cache_variables(folder: Path) -> dict[str, str]:
    """The variables that send downloads to this folder."""
    places = {"XDG_CACHE_HOME": "", "HF_HOME": "huggingface", "HF_HUB_CACHE": "huggingface/hub", "TORCH_HOME": "torch"}
    return {name: str(folder / place) for name, place in places.items()}


def require_inside(top: Path, *paths: Path) -> None:
    """In an isolated job, raises if a path leads out of `top`, or is a pipe or socket, which would block a reader."""
    if current_isolation() is None:
        return
    for path in paths:
        is_special = path.is_fifo() or path.is_socket()
        if is_special or not Path(os.path.realpath(path)).is_relative_to(top.resolve()):
            raise infra_error(
                f"The build or installation left {path.name[:200]!a} as a link out of its folder, or as a special "
                "file. An isolated job does not follow it. Write a plain file or folder there."
            )


def require_all_inside(top: Path, folder: Path) -> None:
    """Like `require_inside`, for a folder and everything that can be reached from it."""
    if current_isolation() is None:
        return
    waiting, seen = [folder], set()
    while waiting:
        require_inside(top, path := waiting.pop())
        if path.is_dir() and (real := path.resolve()) not in seen:
            seen.add(real)
            with os.scandir(real) as entries:
                waiting += [Path(entry) for entry in entries if not entry.is_file(follow_symlinks=False)]


def _link_files(shared: Path, view: Path) -> None:
    """Mirrors a read-only cache with symlinks, in new folders that further downloads can be written to."""
    view.mkdir(parents=True)
    for entry in shared.iterdir():
        if entry.name.endswith((".lock", ".locks", ".incomplete")) or not os.access(entry, os.R_OK):
            continue
        if entry.is_symlink():
            (view / entry.name).symlink_to(entry.readlink())
        elif entry.is_dir():
            _link_files(entry, view / entry.name)
        elif entry.is_file() and entry.stat().st_size <= _COPIED_BYTES:
            shutil.copyfile(entry, view / entry.name)
        else:
            (view / entry.name).symlink_to(entry)
