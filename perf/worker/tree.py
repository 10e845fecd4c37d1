"""The tree that this worker measures."""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

root = Path.cwd().resolve()
import_path: list[Path] = []
looked_up: list[str] = []  # the top-level modules that a fork server looked for before this tree was entered


def enter(folders: list[str]) -> None:
    """Puts these folders first on the import path, ahead of any installed copy, and keeps bytecode out of them."""
    global root
    root = Path.cwd().resolve()
    import_path[:] = map(Path, folders)
    sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in folders)]

    # An environment that was installed without bytecode would otherwise compile all of torch in every worker.
    write = importlib.machinery.SourceFileLoader.set_data

    def write_if_installed(loader: Any, path: str, *args: Any, **kwargs: Any) -> None:
        if "/site-packages/" in path:
            write(loader, path, *args, **kwargs)

    importlib.machinery.SourceFileLoader.set_data = write_if_installed  # type: ignore[method-assign,assignment]
    sys.dont_write_bytecode = False


def has_torch() -> bool:
    """Whether torch itself is under test."""
    spec = importlib.util.find_spec("torch")
    return spec is not None and any(Path(spec.origin or "").is_relative_to(each / "torch") for each in import_path)


def foreign_file() -> str | None:
    """A file that was imported from the user's working tree instead of from this tree, if any was."""
    if not (checkout := os.environ.get("DRPERF_CHECKOUT")):
        return None
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.startswith(f"{checkout}/") and not name.startswith(("_drperf", "__main__")):
            inside = file.removeprefix(f"{checkout}/")
            if (root / inside).is_file() and not _is_ignored(root / inside, Path(file)):
                return inside
    return None


def _is_ignored(ours: Path, theirs: Path) -> bool:
    """Whether git ignores the file. Such a copy keeps its mtime, while a tracked file has its checkout's."""
    return theirs.exists() and ours.stat().st_mtime_ns == theirs.stat().st_mtime_ns
