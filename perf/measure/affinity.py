"""Keeps a GPU's workers on the cores next to it. From another NUMA node, every kernel launch takes longer."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
# On fewer, a worker's threads and compile processes would crowd each other.
_FEWEST_CORES = 4


def cores_near(address: str | None) -> list[int]:
    """This process's cores on the NUMA node of a PCI device. Empty if that is all of them, too few, or unknown."""
    try:
        local = cores_in((PCI_DEVICES / f"{address}.0" / "local_cpulist").read_text())
    except (OSError, ValueError):
        return []
    allowed = os.sched_getaffinity(0)
    near = sorted(allowed.intersection(local))
    return near if _FEWEST_CORES <= len(near) < len(allowed) else []


def cores_in(listed: str) -> list[int]:
    """The numbers in one of the kernel's lists, such as `0-3,8`."""
    ranges = (part.split("-") for part in listed.strip().split(",") if part)
    return [core for ends in ranges for core in range(int(ends[0]), int(ends[-1]) + 1)]


@contextmanager
def children_confined_to(cores: Sequence[int]) -> Iterator[None]:
    """Confines the calling thread, so that a process that it starts has all its threads and memory there."""
    if not cores:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
