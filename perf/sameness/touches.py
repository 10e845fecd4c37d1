"""Finds the paths of a change that a cell depends on. It needs only git, so a server can do it with no runner."""

import hashlib
import posixpath
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from drperf.perf.environments.overlay import needing_a_build
from drperf.perf.environments.paths import matcher
from drperf.perf.git import Git, PathChange
from drperf.perf.model.case import Case
from drperf.perf.model.environment import Environment
from drperf.perf.model.sameness import Dependencies, Difference, ProgramRecord
from drperf.perf.sameness.used_code import used_code

_LARGEST_SOURCE = 4 * 2**20
_PROSE = (".md", ".rst")
_STEERS_IMPORTS = (".pyc", ".pth")
_METADATA = (".dist-info", ".egg-info")


class Touch(NamedTuple):
    """A changed path that a cell depends on: as Python `code`, as `data`, or to make its `environment`."""

    path: str
    kind: Literal["code", "data", "environment"]


def why_never_proved(case: Case) -> Difference | None:
    """Return why no change can be proved to leave this case the same, if that is so."""
    if case.command:
        return Difference(code="subprocess")
    return Difference(code="built") if case.environment.strategy in ("wheel", "build") else None


def why_unseen(record: ProgramRecord) -> Difference | None:
    """Return why a record's dependencies may be incomplete. Native code's reads are seen, so it is no such reason."""
    return next((Difference(code=kind) for kind in record.dependencies.unseen if kind != "native"), None)


class Changes:
    """Answers questions about changes between a repository's trees, and reads each file only once."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._between = cache(lambda old, new: git.changes(old, new, with_folders=True))
        self._used_code = cache(self._read_used_code)

    def touches(self, used: Dependencies, environment: Environment, old: str, new: str) -> Iterator[Touch]:
        yield from (Touch(path, "environment") for path in self.of_environment(environment, old, new))
        # The first is named as the reason, so the files that it is known to use come first.
        for change in sorted(self._between(old, new), key=lambda each: each.path not in used.functions):
            if kind := self._kind_of_use(used, change):
                yield Touch(change.path, kind)

    def leaves_alone(self, record: ProgramRecord, environment: Environment, tree: str) -> bool:
        """Return whether the record, which may be of another tree, holds for this one."""
        if record.tree == tree:
            return True
        return not (why_unseen(record) or any(self.touches(record.dependencies, environment, record.tree, tree)))

    def of_environment(self, environment: Environment, old: str, new: str) -> list[str]:
        """Return the changed paths that decide what is installed, or how files are checked out."""
        files, is_pin = self._files(old, new), matcher(environment.pins)
        unbuilt = needing_a_build(files, environment) if environment.strategy == "overlay" else []
        return [*unbuilt, *(each.path for each in files if is_pin(each.path) or each.path.endswith(".gitattributes"))]

    def edits_python(self, old: str, new: str) -> bool:
        """Return whether a Python file changes by more than comments, docstrings and layout."""
        return any(each.path.endswith(".py") and self._differs(each, None, False) for each in self._files(old, new))

    def _files(self, old: str, new: str) -> list[PathChange]:
        return [each for each in self._between(old, new) if not _is_folder(each)]

    def _kind_of_use(self, used: Dependencies, change: PathChange) -> Literal["code", "data"] | None:
        path, (folder, name) = change.path, posixpath.split(change.path)
        comes_or_goes = not (change.old and change.new)
        if comes_or_goes and _is_looked_for(used, path):
            return "code"
        if comes_or_goes and (path in used.read or path in used.probed or folder in used.listed or name in used.named):
            return "data"
        if _is_folder(change):
            return None
        is_plain = all(side.is_file for side in (change.old, change.new) if side)
        if not is_plain or path in used.read or path.endswith(_STEERS_IMPORTS) or any(m in path for m in _METADATA):
            return "data"
        if path.endswith(".py"):
            functions = None if used.is_open else used.functions.get(path)
            is_used = used.is_open or path in used.functions
            return "code" if is_used and self._differs(change, functions, path in used.documented) else None
        # A file that native code fails to open leaves no event.
        may_be_unseen = not used.sees_native_reads or ("native" in used.unseen and (comes_or_goes or used.is_open))
        return (
            "data" if (may_be_unseen and not path.endswith(_PROSE)) or (used.is_open and name in used.named) else None
        )

    def _differs(self, change: PathChange, functions: tuple[str, ...] | None, keeps_docstrings: bool) -> bool:
        if not (change.old and change.new and change.old.is_file and change.new.is_file):
            return True
        old, new = (self._used_code(side.id, functions, keeps_docstrings) for side in (change.old, change.new))
        return old is None or old != new

    def _read_used_code(self, blob: str, functions: tuple[str, ...] | None, keeps_docstrings: bool) -> bytes | None:
        if int(self._git.run("cat-file", "-s", blob)) > _LARGEST_SOURCE:
            return None
        code = used_code(self._git.raw("cat-file", "blob", blob), functions, keeps_docstrings)
        return None if code is None else hashlib.sha256(code.encode(errors="backslashreplace")).digest()


def _is_folder(change: PathChange) -> bool:
    return all(side.is_folder for side in (change.old, change.new) if side)


def _is_looked_for(used: Dependencies, path: str) -> bool:
    """Return whether an import looked for a module at this path, or for the package that it would make."""
    folder, name = posixpath.split(path.removesuffix("/__init__.py"))
    module, dot, suffix = name.partition(".")
    is_importable = not dot or suffix.rpartition(".")[2] in ("py", "pyc", "so")
    return is_importable and module in used.modules.get(folder, ())
