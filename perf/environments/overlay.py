"""The `overlay` strategy: lays a tree's Python files over a built torch's binaries."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from drperf.perf.environments.built import BuiltTorch
from drperf.perf.environments.history import CommitHistory
from drperf.perf.environments.paths import matcher
from drperf.perf.environments.site import infra_error
from drperf.perf.git import Git, PathChange
from drperf.perf.model.environment import Environment

PACKAGES = ("torch", "functorch", "torchgen")
# What a wheel holds just as the repository has it.
_UNCOMPILED_SUFFIXES = (".py", ".pyi", ".jinja")
# Even Python here is run or compiled by the build.
_FEEDS_THE_BUILD = (
    "setup.py",
    ".ci/",
    "aten/",
    "c10/",
    "caffe2/",
    "cmake/",
    "functorch/csrc/",
    "third_party/",
    "tools/",
    "torch/_native/",
    "torch/_vendor/quack/",
    "torch/csrc/",
    "torch/lib/",
    "torchgen/",
)
_NEVER_BUILT = (
    ".github/",
    "benchmarks/",
    "docs/",
    "test/",
    "tests/",
    "**/*.md",
    "**/*.rst",
    "**/.gitignore",
    ".lintrunner.toml",
    "CODEOWNERS",
)
# The binaries find these by paths relative to themselves.
_NEIGHBOURS = ("nvidia", "cusparselt", "torch.libs")


def needing_a_build(changes: Sequence[PathChange], environment: Environment) -> list[str]:
    """The changed paths that an overlay cannot apply. Any file of an unknown kind counts as one."""
    accepted, feeds = matcher((*_NEVER_BUILT, *environment.no_build)), matcher(_FEEDS_THE_BUILD)
    pinned = matcher(environment.pins)

    def is_python(change: PathChange) -> bool:
        are_files = all(side.is_file for side in (change.old, change.new) if side)
        return are_files and change.path.endswith(_UNCOMPILED_SUFFIXES) and not feeds(change.path)

    return [each.path for each in changes if not (is_python(each) or accepted(each.path) or pinned(each.path))]


def check_overlay(history: CommitHistory, built: BuiltTorch, commit: str, tree: str, environment: Environment) -> str:
    """Raises if the tree differs from the built commit in more than Python. Returns a note on their distance."""
    origin = f"{built.name}, built from {commit[:12]}"
    distance = history.distance(commit, tree)
    if refused := needing_a_build(history.git.changes(commit, tree), environment):
        names = [os.fsencode(path).decode(errors="replace") for path in refused]
        others = f" (and {len(names) - 1} more)" if len(names) > 1 else ""
        raise infra_error(
            f"{names[0]}{others} needs a build: it differs from the overlay's {origin}. This tree is {distance}. "
            "Use a torch built with that change, or the strategy `wheel` or `build`.",
            file=names[0],
            log="\n".join(names[:100]),
        )
    return f"The tree's Python is laid over {origin}. The tree is {distance}."


def lay_over(
    git: Git, built: BuiltTorch, commit: str, tree: str, environment: Environment, checkout: Path, packages: Path
) -> None:
    """Fills `packages` with links to the built files, except where the tree's Python differs."""
    entries, is_listed = git.entries(tree, *PACKAGES), matcher(environment.no_build)
    if "torch/__init__.py" not in entries:
        raise infra_error(
            "The tree has no torch/__init__.py to overlay. Use `strategy: checkout` for code that uses torch."
        )
    for name in PACKAGES:
        link_folder(built.packages / name, packages / name)
    for name in _NEIGHBOURS:
        if (built.packages / name).is_dir():
            (packages / name).symlink_to(built.packages / name)
    for path in git.entries(commit, *PACKAGES).keys() - entries.keys():
        if path.endswith(_UNCOMPILED_SUFFIXES) or is_listed(path):
            unlink_with_bytecode(packages / path)
            _remove_if_empty((packages / path).parent, packages)
    for path, entry in entries.items():
        if entry.is_file and (path.endswith(_UNCOMPILED_SUFFIXES) or is_listed(path)) and not built.has(path, entry):
            unlink_with_bytecode(packages / path)
            (packages / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkout / path, packages / path)


def link_folder(source: Path, destination: Path) -> None:
    """Mirrors a folder with linked files. Subfolders are new ones, so a file added to them stays out of the source."""
    if not source.is_dir():
        return
    destination.mkdir(parents=True)
    with os.scandir(source) as entries:
        for entry in entries:
            if entry.is_dir():
                link_folder(Path(entry), destination / entry.name)
            elif entry.is_symlink():
                os.symlink(os.path.realpath(entry), f"{destination}/{entry.name}")  # noqa: PTH211
            else:
                hard_link(entry.path, f"{destination}/{entry.name}")


def hard_link(source: str, destination: str) -> None:
    """Hard-links a file. If that fails, it copies Python files and symlinks the rest."""
    try:
        os.link(source, destination)
    except OSError:  # another file system, or another user's file
        if source.endswith((".py", ".pyc")):
            shutil.copy2(source, destination)
        else:
            Path(destination).symlink_to(source)


def unlink_with_bytecode(file: Path) -> None:
    file.unlink(missing_ok=True)
    for compiled in file.parent.glob("__pycache__/*.pyc") if file.suffix == ".py" else ():
        if compiled.name.startswith(f"{file.stem}."):
            compiled.unlink()


def _remove_if_empty(folder: Path, top: Path) -> None:
    """Removes folders left with only bytecode, which would still import as namespace packages."""
    while folder != top and folder.is_dir() and all(each.name == "__pycache__" for each in folder.iterdir()):
        shutil.rmtree(folder)
        folder = folder.parent
