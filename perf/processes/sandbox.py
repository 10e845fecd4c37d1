"""Confines a process with bubblewrap. Once `DRPERF_ISOLATION` is set, every process that a job starts is confined.

The coordinator stays outside, so it must not follow a symlink that a confined process may have left.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from drperf.perf.processes.visible import read_only_mounts
from drperf.perf.value import Value

ISOLATION_VARIABLE = "DRPERF_ISOLATION"
_NAMESPACES = ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-cgroup-try")
_GPU_DEVICES = ("nvidia*", "dxg", "kfd", "dri")


@dataclass(frozen=True)
class Grants:
    """The folders that one process gets beside the machine's programs. No confined process may be able to move them."""

    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()

    def __add__(self, other: "Grants") -> "Grants":
        return Grants((*self.read, *other.read), (*self.write, *other.write))


NO_GRANTS = Grants()


class Isolation(Value):
    """What every sandbox of a job sees of the machine. `model_caches` are by their place in a cache folder."""

    bwrap: str
    visible: tuple[Path, ...]
    hidden: tuple[Path, ...]
    model_caches: dict[str, Path]

    def command(self, grants: Grants, start_in: Path = Path("/")) -> list[str]:
        """The words to put before a command. What it writes outside `grants` stays in memory, and ends with it."""
        words = [self.bwrap, *_NAMESPACES, "--cap-drop", "ALL", "--new-session", "--die-with-parent"]
        words += ["--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--dir", "/var/tmp"]
        for device in sorted(found for pattern in _GPU_DEVICES for found in Path("/dev").glob(pattern)):
            words += ["--dev-bind-try", str(device), str(device)]
        words += read_only_mounts((*self.visible, *self.model_caches.values(), *grants.read), self.hidden)
        for folder in grants.write:
            words += ["--bind", os.path.realpath(folder), str(folder)]
        return [*words, "--dir", os.path.realpath(Path.home()), "--chdir", str(start_in), "--"]


def current_isolation() -> Isolation | None:
    """This job's isolation, or None where processes run with the user's own access."""
    text = os.environ.get(ISOLATION_VARIABLE)
    return Isolation.model_validate_json(text) if text else None
