"""Decides which ignored files no tree may have: credentials, and whatever would shadow a tree's own code."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum
from pathlib import Path, PurePosixPath

from drperf.perf.environments.cache import user_cache
from drperf.perf.environments.ignored.listing import Entries
from drperf.perf.git import TreeEntry
from drperf.perf.processes.credentials import is_credential_file

_TOOLING = re.compile(r"\.git|__pycache__|.*\.py[co]|node_modules|\.[tn]ox|\.eggs|\.(mypy|ruff|pytest)_cache")
_OUR_SCRATCH = re.compile(r"drperf-[0-9a-f]{10}(\.use)?")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# These hold the checkout's absolute path, so building there would compile the checkout's sources.
_BUILD_FOLDER_MARKS = ("CMakeCache.txt", "build.ninja")
_BUILT = re.compile(r"\.(so(\.\d+)*|dylib|o|a|cubin|ptx|fatbin)$|_pb2(_grpc)?\.py$")
_BUILT_FROM = re.compile(
    r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hip|mm|pyx|pxd|pxi|rs|go|f|f90|s|proto|cmake)$"
    r"|(^|/)(setup\.py|CMakeLists\.txt|Makefile|meson\.build|Cargo\.(toml|lock))$",
    re.I,
)


class SkipReason(Enum):
    """Why a file is left out. Each value ends a note for the user, if it is worth one."""

    TOOLING = ""
    CREDENTIAL = "credentials are not handed to measured code."
    COPY = "it is a copy of tracked code, and each tree runs its own."
    BUILT = "it was built from sources that may not be this tree's. Use `environment.strategy: build`."
    NO_ROOM = "this machine allows no mount namespace, and it is too large to copy. Read it by an absolute path."


def is_built(path: str, source: Path) -> bool:
    """Whether it is a library, a program or generated bindings."""
    if _BUILT.search(path):
        return True
    if not (os.access(source, os.X_OK) and source.is_file()):
        return False
    with source.open("rb") as file:
        return file.read(4) in (b"\x7fELF", b"\xcf\xfa\xed\xfe")


class Withheld:
    """`trees` are the compared ones. `checked_out` is the tree that ignored binaries are taken to be built from."""

    def __init__(self, trees: Sequence[Entries], checked_out: Entries) -> None:
        changed = {path for path, _ in _differing(trees)}
        unlike = _differing([*trees, checked_out])
        self._builds_differ = any(entry.is_submodule or _BUILT_FROM.search(path) for path, entry in unlike)
        self._sources = {path for tree in trees for path in tree if path.endswith(".py")}
        self._modules_by_folder_name: dict[str, set[str]] = defaultdict(set)
        for source in map(PurePosixPath, self._sources):
            self._modules_by_folder_name[source.parent.name].add(source.name)
        self._changed_blobs = {
            (PurePosixPath(path).name, tree[path].id)
            for path in changed & self._sources
            for tree in trees
            if path in tree
        }
        self._cache = user_cache().resolve()

    def reason(self, path: str, source: Path) -> SkipReason | None:
        """Why a file is left out, or None. `path` is where it would go, and `source` is the real file or folder."""
        name = path.rpartition("/")[2]
        if _TOOLING.fullmatch(name) or _OUR_SCRATCH.fullmatch(name) or source == self._cache:
            return SkipReason.TOOLING
        is_folder = source.is_dir()
        if is_folder and any((source / mark).exists() for mark in _ENVIRONMENT_MARKS):
            return SkipReason.TOOLING
        if is_credential_file(name) or is_credential_file(source.name):
            return SkipReason.CREDENTIAL
        if is_folder:
            if any((source / mark).exists() for mark in _BUILD_FOLDER_MARKS):
                return SkipReason.BUILT
            return SkipReason.COPY if self._is_copied_package(path, source) else None
        if self._is_copied_module(path, source):
            return SkipReason.COPY
        return SkipReason.BUILT if self._builds_differ and is_built(path, source) else None

    def suspects(self, name: str) -> bool:
        """A quick test by name alone, for credentials and stale binaries in folders that are too full to read."""
        return is_credential_file(name) or (self._builds_differ and bool(_BUILT.search(name)))

    def _is_copied_package(self, path: str, source: Path) -> bool:
        """Whether it would hide a tracked module, or has the name and most modules of a tracked package."""
        if f"{path}/__init__.py" in self._sources or not (source / "__init__.py").exists():
            return False
        if f"{path}.py" in self._sources or self._is_built_from_source(f"{path}/__init__.py"):
            return True
        tracked = self._modules_by_folder_name.get(path.rpartition("/")[2], set())
        modules = {each.name for each in source.glob("*.py")} - {"__init__.py"} if tracked else set()
        return 2 * len(modules & tracked) > len(modules)

    def _is_copied_module(self, path: str, source: Path) -> bool:
        file = PurePosixPath(path)
        if file.suffix == ".so":  # Python prefers it to the source beside it, which Cython or mypyc compiled
            return str(file.with_name(f"{file.name.partition('.')[0]}.py")) in self._sources
        if file.suffix != ".py" or path in self._sources:
            return False
        if self._is_built_from_source(path):
            return True
        content = source.read_bytes()
        blobs = (hashlib.new(name, b"blob %d\0%b" % (len(content), content)).hexdigest() for name in ("sha1", "sha256"))
        return bool(content.strip()) and any((file.name, blob) in self._changed_blobs for blob in blobs)

    def _is_built_from_source(self, path: str) -> bool:
        """Whether it is where a build puts a tracked module, or comes before one in src/ on the import path."""
        built = re.fullmatch(r"(.*/)?(?:build|dist)/(?:(?:lib|__editable__)[^/]*/)?(.+)", path)
        project, module = (built[1] or "", built[2]) if built else ("", path)
        return not self._sources.isdisjoint((f"{project}{module}", f"{project}src/{module}"))


def _differing(trees: Sequence[Entries]) -> set[tuple[str, TreeEntry]]:
    return {each for tree in trees[1:] for each in tree.items() ^ trees[0].items()}
