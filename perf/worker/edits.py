"""Makes this process import edited copies of some files. The files themselves are never written."""

import importlib.machinery
import linecache
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .faults import relative


def import_edited(texts: Mapping[str, str]) -> None:
    """`texts` has the new source of each file, by its path as a fault gives it."""
    original, names = importlib.machinery.SourceFileLoader.get_code, {Path(file).name for file in texts}

    def get_code(loader: Any, name: str) -> Any:
        text = texts.get(relative(loader.path)) if Path(loader.path).name in names else None
        if text is None:
            return original(loader, name)
        lines = [line + "\n" for line in text.replace("\r\n", "\n").split("\n")]
        linecache.cache[loader.path] = (len(text), None, lines, loader.path)  # with no time, it is never read again
        return loader.source_to_code(text.encode(), loader.path)

    if texts:
        importlib.machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
