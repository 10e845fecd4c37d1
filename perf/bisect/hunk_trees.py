"""Splits a change into hunks, and makes the tree that has any subset of them."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, MutableMapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from drperf.perf.git import Git, PathChange, TreeEntry
from drperf.perf.model.bisection import Hunk

_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_SHOWN_LINES, _SHOWN_CHARACTERS = 12, 200
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--unified=0", "--inter-hunk-context=0")


@dataclass(frozen=True)
class _Piece:
    """A hunk: the slices of the old and new file's lines, or with None the whole file."""

    change: PathChange
    lines: tuple[slice, slice] | None = None


class HunkTrees:
    """Hunks are known by their place in the diff.

    `git` must be a view that may be written to, and `index` a new file's path. `parts` gets each new tree's base.
    """

    def __init__(self, git: Git, base: str, head: str, index: Path, parts: MutableMapping[str, str]) -> None:
        self._git, self._base, self._env, self._parts = git, base, {"GIT_INDEX_FILE": str(index)}, parts
        self._lines = cache(lambda blob: _LINE.findall(git.raw("cat-file", "blob", blob)))
        self._changes = git.changes(base, head)
        self._pieces: list[_Piece] = []
        self._staged: dict[str, tuple[int, ...]] | None = None
        self._trees: dict[frozenset[int], str] = {frozenset(): base}
        self._head = head

    def split(self, limit: int) -> int:
        """Find the hunks and return their number. It stops counting just past `limit`."""
        for change in self._changes:
            self._pieces += self._pieces_of(change)
            if len(self._pieces) > limit:
                break
        self._trees[frozenset(range(len(self._pieces)))] = self._head
        return len(self._pieces)

    def hunk(self, at: int) -> Hunk:
        change, lines = self._pieces[at].change, self._pieces[at].lines
        name = os.fsencode(change.path).decode(errors="replace")
        if lines is None:
            sign, entry = ("+", change.new) if change.old is None else ("-", change.old)
            is_text = entry and entry.is_file and not (change.old and change.new)
            is_text = is_text and entry and not any(b"\0" in line for line in self._lines(entry.id)[:100])
            return Hunk(
                file=name, line=1, diff="\n".join(self._shown(sign, entry, slice(None))) if is_text and entry else ""
            )
        assert change.old and change.new
        old, new = lines
        shown = [*self._shown("-", change.old, old), *self._shown("+", change.new, new)]
        return Hunk(file=name, line=new.start + 1 if new.stop > new.start else max(new.start, 1), diff="\n".join(shown))

    def tree(self, hunks: Collection[int]) -> str:
        """Return the base's tree with only these hunks applied."""
        key = frozenset(hunks)
        if key not in self._trees:
            by_path: dict[str, tuple[int, ...]] = defaultdict(tuple)
            for at in sorted(key):
                by_path[self._pieces[at].change.path] += (at,)
            if self._staged is None:
                self._run("read-tree", self._base)
            staged, self._staged = self._staged or {}, dict(by_path)
            # A file may take the place of a folder. So added and deleted files are always set, and applied ones last.
            stale = [c for c in self._changes if not (c.old and c.new) or staged.get(c.path, ()) != by_path[c.path]]
            stale.sort(key=lambda change: (bool(by_path[change.path]) and bool(change.new), bool(change.old)))
            entries = [(self._entry(change, by_path[change.path]), change.path) for change in stale]
            gone = TreeEntry("0", "0" * len(self._base))
            listed = "".join(f"{(entry or gone).mode} {(entry or gone).id}\t{path}\0" for entry, path in entries)
            self._run("update-index", "-z", "--replace", "--index-info", stdin=os.fsencode(listed))
            self._trees[key] = self._run("write-tree", "--missing-ok")
            self._parts[self._trees[key]] = self._base
        return self._trees[key]

    def _pieces_of(self, change: PathChange) -> list[_Piece]:
        old, new = change.old, change.new
        if not (old and new and old.is_file and old.mode == new.mode):
            return [_Piece(change)]
        headers = _HEADER.findall(self._git.raw(*_DIFF, old.id, new.id))
        return [_Piece(change, (_slice(*each[:2]), _slice(*each[2:]))) for each in headers] or [_Piece(change)]

    def _entry(self, change: PathChange, hunks: tuple[int, ...]) -> TreeEntry | None:
        slices = [lines for at in hunks if (lines := self._pieces[at].lines)]
        if not slices:
            return change.new if hunks else change.old
        assert change.old and change.new
        content = list(self._lines(change.old.id))
        for old, new in reversed(slices):
            content[old] = self._lines(change.new.id)[new]
        return TreeEntry(
            change.new.mode, self._run("hash-object", "-w", "--no-filters", "--stdin", stdin=b"".join(content))
        )

    def _shown(self, sign: str, entry: TreeEntry, lines: slice) -> Iterator[str]:
        own = self._lines(entry.id)[lines]
        yield from (
            sign + line.decode(errors="replace").rstrip("\r\n")[:_SHOWN_CHARACTERS] for line in own[:_SHOWN_LINES]
        )
        if len(own) > _SHOWN_LINES:
            yield f"{sign}… and {len(own) - _SHOWN_LINES} more"

    def _run(self, *args: str, stdin: bytes = b"") -> str:
        settings = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false")
        return self._git.raw(*settings, *args, stdin=stdin, env=self._env).decode().strip()


def _slice(start: bytes, count: bytes) -> slice:
    """Return the lines that one side of a hunk's header names. With none, git gives the line before them."""
    length = int(count or 1)
    first = int(start) - bool(length)
    return slice(first, first + length)
