"""Measures the memory that a call needs, and keeps the allocator from adding noise to the timing."""

import ctypes
import gc
import re
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import torch

from .internals.profiling import allocator_peak

MB = 2**20
_RESIDENT_NOISE = 4 * MB
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")
_PYTHON_BLOCK_BYTES = 48


class _HeapCounts(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


class InUse(NamedTuple):
    """Bytes in use. `allocated` is exact. `resident` is rough, but also counts what bypasses the allocators."""

    allocated: int
    resident: int

    def more_than(self, earlier: "InUse") -> int:
        return max(self.allocated - earlier.allocated, self.resident - earlier.resident - _RESIDENT_NOISE)


def in_use(device: str) -> InUse:
    allocated = _PYTHON_BLOCK_BYTES * sys.getallocatedblocks()
    allocated += torch.cuda.memory_allocated() if device == "cuda" else 0
    if hasattr(_libc, "mallinfo2"):
        _libc.mallinfo2.restype = _HeapCounts
        heap = _libc.mallinfo2()
        allocated += heap.uordblks + heap.hblkhd
    try:
        return InUse(allocated, _status("VmRSS"))
    except OSError:
        return InUse(allocated, _resident_so_far())


@contextmanager
def within_free_memory(device: str) -> Iterator[None]:
    """A context in which taking over half of the free memory raises an error, and so spares the OOM killer."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if device == "cpu":  # CUDA reserves address space far past what it uses
        with suppress(OSError, ValueError):
            room = _status("MemAvailable", "/proc/meminfo") // 2
            resource.setrlimit(resource.RLIMIT_DATA, (_status("VmData") + room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def settle_allocator() -> None:
    """Fixes glibc's malloc thresholds. They otherwise adapt, so page faults would depend on the process's history."""
    _set_limits(mmap=32 * MB, trim=1024 * MB)


def _set_limits(mmap: int, trim: int) -> None:
    if _IS_GLIBC:
        _libc.mallopt(_M_MMAP_THRESHOLD, mmap)
        _libc.mallopt(_M_TRIM_THRESHOLD, trim)


def peak_mb(run: Callable[[], object], restore: Callable[[], None], held: int, device: str) -> float | None:
    """The `held` bytes of the model and its inputs, plus the most that a call takes above the idle level."""
    restore()
    if device == "cuda":
        gc.collect()
        return (held + _cuda_peak(run)) / MB
    resident = _resident_peak(run)
    restore()
    allocated = allocator_peak(run)
    if allocated is None:
        return None if resident is None else (held + resident) / MB
    # Resident memory varies with the heap's past, and torch's own count does not. So the former counts only
    # where it is far larger, which means that the call allocates outside torch.
    return (held + max(allocated, (resident or 0) - allocated - _RESIDENT_NOISE)) / MB


def _cuda_peak(run: Callable[[], object]) -> int:
    idle = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    run()
    # A CUDA graph replays into a pool of its own, where nothing is allocated anew.
    pools = [each for each in torch.cuda.memory_snapshot() if any(each.get("segment_pool_id", ()))]
    return torch.cuda.max_memory_allocated() - idle + sum(int(each["total_size"]) for each in pools)


def _resident_peak(run: Callable[[], object]) -> int | None:
    if not _IS_GLIBC:
        return None
    _set_limits(mmap=16 * 1024, trim=0)
    try:
        _libc.malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        idle = _status("VmRSS")
    except OSError:
        return None
    else:
        run()
        return max(0, _status("VmHWM") - idle)
    finally:
        settle_allocator()


def _resident_so_far() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _status(name: str, file: str = "/proc/self/status") -> int:
    match = re.search(rf"{name}:\s*(\d+) kB", Path(file).read_text())
    if match is None:
        raise OSError(f"no {name} in {file}")
    return int(match[1]) * 1024


def release(device: str) -> None:
    """Returns torch's cached memory to the GPU, which the other workers of the round share."""
    if device == "cuda":
        gc.collect()
        torch.cuda.empty_cache()


def footprint(device: str) -> dict[str, float]:
    """This worker's peak memory so far, for deciding how many fit at once."""
    found = {"host_mb": _resident_so_far() / MB}
    if device == "cuda":
        context_mb = 600
        found["gpu_mb"] = torch.cuda.max_memory_reserved() / MB + context_mb
        found["gpu_free_mb"] = torch.cuda.mem_get_info()[0] / MB
    return found
