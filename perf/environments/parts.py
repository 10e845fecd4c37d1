"""Makes a part of a commit importable under `wheel`: its Python files, in a copy of the parent's wheel."""

import os
from pathlib import Path, PurePosixPath

from drperf.perf.environments.overlay import link_folder, unlink_with_bytecode
from drperf.perf.git import Git


def patch_wheel(git: Git, parent: str, tree: str, wheel: Path, packages: Path) -> None:
    """Fills `packages` with links to the wheel's files, except where the tree's differ from the parent's."""
    link_folder(wheel, packages)
    shipped = set(os.listdir(wheel))  # noqa: PTH208
    for change in git.changes(parent, tree):
        parts = PurePosixPath(change.path).parts
        # A package's sources are at the top of the repository, or in a folder such as src/.
        start = next((at for at in range(min(2, len(parts))) if parts[at] in shipped), None)
        if start is None or parts[0] in ("test", "tests", "docs", "benchmarks"):
            continue
        file = packages.joinpath(*parts[start:])
        unlink_with_bytecode(file)
        if change.new and change.new.is_file:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(git.raw("cat-file", "blob", change.new.id))
