"""Trees as folders. Nothing here writes to the user's repository."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from perf.git import Git


def shadowed(checkout: Path, packages: Path) -> list[Path]:
    """The checkout's packages and modules that the folder `packages` also has."""
    roots = (root for root in (checkout, checkout / "src") if not root.is_symlink())
    found = (root / each.name for root in roots for each in packages.iterdir())
    return [each for each in found if (each if each.suffix == ".py" else each / "__init__.py").is_file()]


def defer_to(checkout: Path, packages: Path) -> None:
    """Replaces those with links. A child process started in the checkout would import the unbuilt sources."""
    for each in shadowed(checkout, packages):
        if each.is_symlink() or each.is_file():
            each.unlink()
        else:
            shutil.rmtree(each)
        each.symlink_to(packages / each.name)


@contextlib.contextmanager
def working_tree(git: Git) -> Iterator[tuple[Git, str]]:
    """The tree of the files as they are now, untracked ones too, and a view of the repository that holds it."""
    with tempfile.TemporaryDirectory(prefix="drperf-objects-") as scratch:
        objects, index = (git.path / git.run("rev-parse", "--git-path", name) for name in ("objects", "index"))
        Path(scratch, "objects", "info").mkdir(parents=True)
        Path(scratch, "objects", "info", "alternates").write_bytes(os.fsencode(objects.resolve()) + b"\n")
        view = Git(git.path, {**git.env, "GIT_OBJECT_DIRECTORY": f"{scratch}/objects"})
        if index.exists():
            shutil.copy2(index, f"{scratch}/index")
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        view.run("-c", "core.splitIndex=false", "add", "--all", env=env)
        yield view, view.run("-c", "core.splitIndex=false", "write-tree", env=env)
