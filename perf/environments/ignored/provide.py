"""Puts the ignored files into each tree's folder, in a way that no write can reach the user's or another tree's.

Small files are copied. Large files and full folders are seen through copy-on-write mounts that only the tree's own
processes have. Where the machine allows no such mount, they are copied as far as there is room.
"""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from drperf.perf.environments.ignored.inventory import IgnoredFile, Inventory
from drperf.perf.environments.ignored.listing import folders_of, ignored_paths
from drperf.perf.environments.ignored.withheld import SkipReason, Withheld, is_built
from drperf.perf.environments.site import Site
from drperf.perf.git import Git
from drperf.perf.processes.execute import execute
from drperf.perf.processes.mounts import write_plan
from drperf.perf.processes.space import Space

MOST_LISTED = 1000
_MOST_COPIED = 20_000
_MOST_COPIED_BYTES = 20 * 10**9


class IgnoredFiles:
    """The ignored files of the checkout that `git` is in, for `trees`. The merge base comes first."""

    def __init__(self, git: Git, trees: Sequence[str], scratch: Path, on_progress: Callable[[str], None]) -> None:
        self._scratch, self._on_progress = scratch, on_progress
        entries = [git.entries(tree) for tree in trees]
        withheld = Withheld(entries, git.entries("HEAD") if git.commit("HEAD") else entries[0])
        tracked = folders_of({path for tree in entries for path in tree})
        read = partial(Inventory, git.path.resolve(), ignored_paths(git, entries), tracked, withheld)
        self._inventory = read(MOST_LISTED)
        self._is_mounted = self._can_mount()
        if not self._is_mounted:
            self._inventory = read(_MOST_COPIED)
            self._keep_what_fits(min(_MOST_COPIED_BYTES, shutil.disk_usage(scratch).free // 4) // len(trees))

    @property
    def exist(self) -> bool:
        return any((self._inventory.folders, self._inventory.files, self._inventory.links, self._inventory.unread))

    def add_to(self, site: Site, builds_its_own: bool) -> Site:
        """Adds the ignored files to the site, overwriting nothing. One that `builds_its_own` gets no build outputs."""
        found, views = self._inventory, dict[Path, Path]()
        private = Path(tempfile.mkdtemp(prefix="ignored-", dir=self._scratch))
        view_of = {folder: private / str(number) for number, folder in enumerate(self._folders_of_large_files())}

        def is_wanted(path: str) -> bool:
            return not (builds_its_own and ".egg-info/" in f"{path}/") and _make_parents(site.folder, path)

        for path in filter(is_wanted, found.folders):
            (site.folder / path).mkdir()
        for path in filter(is_wanted, found.unread):
            (site.folder / path).mkdir()
            views[site.folder / path] = found.unread[path]
        for path in filter(is_wanted, found.files):
            file = found.files[path]
            if builds_its_own and is_built(path, file.source):
                continue
            if file.content is None and self._is_mounted:
                views[view_of[file.source.parent]] = file.source.parent
                (site.folder / path).symlink_to(view_of[file.source.parent] / file.source.name)
            else:
                self._copy(file, site.folder / path)
        for path in filter(is_wanted, found.links):
            link = site.folder / path
            link.symlink_to(os.path.relpath(site.folder / found.links[path], link.parent))
        notes = self._notes(SkipReason.BUILT if builds_its_own else None)
        return replace(site, mounts=(write_plan(private, views),) if views else (), notes=(*site.notes, *notes))

    def _folders_of_large_files(self) -> set[Path]:
        return {file.source.parent for file in self._inventory.files.values() if file.content is None}

    def _can_mount(self) -> bool:
        """Whether mounting works. It tries the real folders, since overlayfs refuses some file systems."""
        sources = self._folders_of_large_files().union(self._inventory.unread.values())
        if not sources or sys.platform != "linux":
            return not sources
        folder = Path(tempfile.mkdtemp(prefix="mounts-", dir=self._scratch))
        plan = write_plan(folder, {folder / str(number): source for number, source in enumerate(sources)})
        try:
            return execute(["/bin/sh", "-c", ":"], folder, {}, 60, Space([folder]), mounts=[plan]).status == 0
        except OSError:
            return False

    def _keep_what_fits(self, room: int) -> None:
        """Keeps the smallest files that fit in `room` bytes, and leaves out the rest."""
        found = self._inventory
        for path, file in sorted(found.files.items(), key=lambda item: item[1].stat_result.st_size):
            room -= file.stat_result.st_size
            if room < 0:
                found.left_out[path] = SkipReason.NO_ROOM
                del found.files[path]
        found.left_out.update(dict.fromkeys(found.unread, SkipReason.NO_ROOM))
        found.unread.clear()

    def _copy(self, file: IgnoredFile, destination: Path) -> None:
        if file.content is None:
            self._on_progress(f"copying the ignored file {destination.name!a}")
            shutil.copyfile(file.source, destination)
        else:
            destination.write_bytes(file.content)
        destination.chmod(stat.S_IMODE(file.stat_result.st_mode) & 0o777 | stat.S_IRUSR)
        os.utime(destination, ns=(file.stat_result.st_atime_ns, file.stat_result.st_mtime_ns))

    def _notes(self, needless: SkipReason | None) -> list[str]:
        notes = []
        for reason in SkipReason:
            paths = sorted(path for path, why in self._inventory.left_out.items() if why is reason)
            if paths and reason not in (SkipReason.TOOLING, needless):
                others = f" (and {len(paths) - 1} more)" if len(paths) > 1 else ""
                notes.append(f"The ignored {paths[0][:200]!a}{others} is left out: {reason.value}")
        return notes


def _make_parents(root: Path, path: str) -> bool:
    """Makes the folders above a path. False where it is taken, or lies behind a link, which could lead anywhere."""
    folder = root
    for name in path.split("/")[:-1]:
        folder /= name
        if not os.path.lexists(folder):
            folder.mkdir()
        elif not stat.S_ISDIR(folder.lstat().st_mode):
            return False
    return not os.path.lexists(root / path)
