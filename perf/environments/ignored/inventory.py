"""Reads the ignored files once, so that every tree is given the same."""

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from drperf.perf.environments.ignored.listing import folders_of
from drperf.perf.environments.ignored.withheld import SkipReason, Withheld
from drperf.perf.processes.credentials import holds_credential

SMALL_BYTES = 2**20
_ALL_SMALL_BYTES = 16 * 2**20
_MAX_SEARCHED = 200_000


class IgnoredFile(NamedTuple):
    """`content` is None for a large file, which is not read."""

    source: Path
    stat_result: os.stat_result
    content: bytes | None


class Inventory:
    """The ignored files, by path from the root. Folders are read breadth first, up to `max_entries`.

    `links` lead to other paths of the checkout. A link that leaves it counts as the file or folder that it leads to.
    `unread` are the folders that were too large to list, and are mounted whole. `tracked` are the trees' own folders.
    """

    def __init__(
        self, checkout: Path, paths: Iterable[str], tracked: Collection[str], withheld: Withheld, max_entries: int
    ) -> None:
        self.folders: list[str] = []
        self.files: dict[str, IgnoredFile] = {}
        self.links: dict[str, str] = {}
        self.unread: dict[str, Path] = {}
        self.left_out: dict[str, SkipReason] = {}
        self._checkout, self._withheld = checkout, withheld
        self._always_listed, self._searched = set(tracked), set[Path]()
        self._entries_left, self._bytes_left, self._searches_left = max_entries, _ALL_SMALL_BYTES, _MAX_SEARCHED
        self._first_path_of: dict[Path, str] = {}
        self._waiting = deque((path, checkout / path) for path in paths)
        while self._waiting:
            with contextlib.suppress(OSError):  # gone or unreadable, as it would be to a case
                self._add(*self._waiting.popleft())

    def _add(self, path: str, source: Path) -> None:
        if is_link := source.is_symlink():
            source = Path(os.path.realpath(source))
        if source == self._checkout or (is_link and source.is_relative_to(self._checkout)):
            self.links[path] = str(source.relative_to(self._checkout))
        elif is_link and source in self._first_path_of:
            self.links[path] = self._first_path_of[source]
        elif reason := self._withheld.reason(path, source):
            self.left_out[path] = reason
        elif source.is_dir():
            self._first_path_of.setdefault(source, path)
            self._add_folder(path, source)
        elif source.is_file():
            self._add_file(path, source)

    def _add_folder(self, path: str, source: Path) -> None:
        most = self._entries_left // 2
        with os.scandir(source) as entries:
            names = [each.name for each in itertools.islice(entries, most + 1)]
            if len(names) <= most:
                self._entries_left -= len(names)
            elif self._must_list(path, source):
                names += [each.name for each in entries]
            elif "build" in path.split("/"):  # there is no telling what it holds copies of
                self.left_out[path] = SkipReason.BUILT
                return
            else:
                self.unread[path] = source
                return
        self.folders.append(path)
        self._waiting.extend((f"{path}/{name}", source / name) for name in sorted(names))

    def _must_list(self, path: str, source: Path) -> bool:
        """Whether the folder cannot be mounted whole, as it holds tracked files, withheld ones or a link out of it."""
        if path not in self._always_listed and self._searched.isdisjoint(source.parents):
            self._searched.add(source)
            mirrored = f"{self._checkout if source.is_relative_to(self._checkout) else source}/"
            for entry in itertools.islice(_everything_in(source), self._searches_left):
                self._searches_left -= 1
                if self._withheld.suspects(entry.name) or (entry.is_symlink() and _leads_out(entry.path, mirrored)):
                    self._always_listed |= folders_of([path + entry.path.removeprefix(str(source))])
        return path in self._always_listed

    def _add_file(self, path: str, source: Path) -> None:
        stat_result = source.stat()
        if not os.access(source, os.R_OK):
            return
        content = None
        if stat_result.st_size <= min(SMALL_BYTES, self._bytes_left):
            with source.open("rb") as file:
                content = file.read(stat_result.st_size)
        if content and holds_credential(content):
            self.left_out[path] = SkipReason.CREDENTIAL
        else:
            self._bytes_left -= len(content or b"")
            self.files[path] = IgnoredFile(source, stat_result, content)


def _everything_in(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Yields every entry under the folder, breadth first, without following links or opening any file."""
    waiting = deque([str(folder)])
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def _leads_out(link: str, folder: str) -> bool:
    target = Path(link).readlink()
    return target.is_absolute() or not os.path.normpath(Path(link).parent / target).startswith(folder)
