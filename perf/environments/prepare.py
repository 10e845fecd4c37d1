"""Prepares each tree once."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from perf.comparison import Comparison
from perf.environments.site import Site, Sites
from perf.git import Git
from perf.measure.checkouts import checkouts
from perf.measure.device import interpreter


@contextlib.contextmanager
def prepared(
    git: Git | None,
    comparison: Comparison,
    python: str | None,
    on_progress: Callable[[str], None],
    in_place: Mapping[str, Path] | None = None,
) -> Iterator[Sites]:
    """Trees are checked out and prepared on first use. Those `in_place` are the user's own folders, and stay as they are."""
    program = interpreter(python)
    with checkouts(git) if git else contextlib.nullcontext(Path) as folder:
        yield lambda tree, _environment: Site.in_place(program, (in_place or {}).get(tree) or folder(tree))
