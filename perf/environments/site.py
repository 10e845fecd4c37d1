"""Where and how a tree's code runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from drperf.perf.model.environment import Environment
from drperf.perf.model.evidence import Fault
from drperf.perf.processes.sandbox import NO_GRANTS, Grants


@dataclass(frozen=True)
class Site:
    """A prepared tree. Workers start in `folder`, with `import_path` ahead of all that `python` has installed.

    A disposable folder is a copy that Dr. Perf made, and not the user's own. Its large ignored files are there
    only for a process that is started with `mounts`, which are plans for `perf.processes.mounts`.
    `untracked` are the files that a working tree has and git does not track, so that no committed tree has them.
    In an isolated job its processes get only `grants`, and keep their caches and temporary files in `private`.
    """

    python: str
    folder: Path
    import_path: tuple[Path, ...]
    variables: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    is_disposable: bool = False
    mounts: tuple[Path, ...] = ()
    untracked: tuple[str, ...] = ()
    grants: Grants = NO_GRANTS
    private: Path | None = None

    @staticmethod
    def in_place(python: str, folder: Path) -> "Site":
        root = folder.resolve()
        return Site(python, root, tuple(each for each in (root, root / "src") if each.is_dir()))


class Unusable(Exception):
    """The tree cannot be prepared. Every sample of it gets this fault."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


Sites = Callable[[str, Environment], Site]


def infra_error(message: str, file: str | None = None, log: str | None = None) -> Unusable:
    """The error for a failure that is not the tree's fault, and so ends as no result."""
    return Unusable(Fault(cause="infrastructure", message=message, file=file, key="environment", log=log))
