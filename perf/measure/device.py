"""Which device and interpreter to measure with. Only child processes import torch."""

import contextlib
import functools
import importlib.util
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil

from drperf.perf.environments.interpreters import ask_python, interpreter
from drperf.perf.errors import InputError
from drperf.perf.measure.amd import AMD
from drperf.perf.measure.device_kind import CPU, Card, DeviceKind, DeviceSlot, GpuKind
from drperf.perf.measure.nvidia import NVIDIA
from drperf.perf.model.case import Device

_GPU_KINDS = (NVIDIA, AMD)
_HAS_TORCH = "import importlib.util; print(importlib.util.find_spec('torch') is not None)"
_GPUS = """
import json, warnings, torch
with warnings.catch_warnings(record=True) as said:
    warnings.simplefilter("always")
    if is_available := torch.cuda.is_available():
        torch.cuda.init()  # before this, the count is the driver's, which can be more than a process may use
cards = []
for card in map(torch.cuda.get_device_properties, range(torch.cuda.device_count() * is_available)):
    has_address = hasattr(card, "pci_bus_id")
    address = f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}" if has_address else None
    cards.append([card.name, str(card.uuid), address])
runtime = "ROCm" if getattr(torch.version, "hip", None) else torch.version.cuda and "CUDA"
print(json.dumps([runtime, cards, " ".join(str(said[0].message).split()) if said else None]))
"""


@dataclass(frozen=True)
class _Seen:
    """What one torch says: the runtime that it was built for, the GPUs that it sees, and its first complaint."""

    runtime: str | None
    cards: tuple[Card, ...]
    complaint: str | None


def find_device(requested: Device | None, python: str | None) -> Device:
    """The name of the device asked for, or else of this machine's default. Refuses one that torch cannot use."""
    program = interpreter(python)
    if not (_last_line(program, _HAS_TORCH) == "True" if python else importlib.util.find_spec("torch")):
        raise InputError(f"{program} has no torch. Install it there (pip install torch), or name another --python.")
    return kind_of(requested or default_device(), python).name


def kind_of(device: Device, python: str | None) -> DeviceKind:
    """The kind of device that this Python's torch means by a name. Refuses a GPU that it cannot use."""
    if device == CPU.name:
        return CPU
    program, installed = interpreter(python), [kind for kind in _GPU_KINDS if kind.has_driver()]
    if installed:
        seen = _seen_by(program)
        kind = next((kind for kind in installed if kind.runtime == seen.runtime), installed[0])
        if seen.cards:
            return kind
        why = _why_no_gpu(kind, seen)[:300].rstrip(".")
        lack = f"This machine has an {kind.vendor} driver, but the torch in {program} sees no GPU: {why}."
    else:
        lack = f"The device {device} was asked for, but this machine has no NVIDIA driver, nor AMD's."
    raise InputError(f"{lack} To measure the CPU, give --device cpu, or `device: cpu` on the runner class.")


def slots_of(kind: DeviceKind, python: str | None) -> list[DeviceSlot]:
    """The CPU, or every visible GPU of the first one's model."""
    return kind.slots(_seen_by(interpreter(python)).cards if isinstance(kind, GpuKind) else ())


def default_device() -> Device:
    """A GPU wherever its software is installed, even if broken, so that a GPU machine never measures its CPU."""
    return next((kind.name for kind in _GPU_KINDS if kind.is_default()), CPU.name)


@functools.cache
def cpu_model() -> str:
    """The CPU's name as pyperf and pytest-benchmark give it, for `drperf diff`. Known only on Linux on x86."""
    with contextlib.suppress(OSError):
        if found := re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return "unknown"


def usable_cores() -> list[int]:
    """The cores that this process may run on, capped by a container's CPU quota."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return cores[: max(1, int(quota) // int(period))]
    except (OSError, ValueError):
        return cores


def free_memory_mb() -> float:
    """The machine's available memory, capped by what is left of a container's limit."""
    free: int = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError, KeyError):
        group = Path("/sys/fs/cgroup")
        used = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        free = min(free, int((group / "memory.max").read_text()) - int(used["anon"]))
    return max(0, free) / 2**20


@functools.cache
def _seen_by(program: str) -> _Seen:
    try:
        runtime, cards, complaint = json.loads(_last_line(program, _GPUS))
    except (ValueError, TypeError):
        return _Seen(None, (), "it cannot be imported, or cannot start the GPU")
    return _Seen(runtime or "", tuple(Card(*card) for card in cards), complaint)


def _why_no_gpu(kind: GpuKind, seen: _Seen) -> str:
    if seen.runtime not in (kind.runtime, None):
        return f"it was built without {kind.runtime}"
    hidden_by = [f"{name} is {os.environ[name]!r}" for name in kind.visibility_variables if name in os.environ]
    return seen.complaint or " and ".join(hidden_by) or f"a container needs {kind.container_needs}"


def _last_line(program: str, code: str) -> str:
    try:
        # Not in this folder, where the unbuilt sources of a PyTorch checkout would be imported as torch.
        return ask_python(program, code, Path("/"), 300).decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{program} could not be run: {error}. Give --python a working interpreter.") from error
