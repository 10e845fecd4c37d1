"""Which device and interpreter to measure with. Only child processes import torch."""

import contextlib
import functools
import importlib.util
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from drperf.perf.environments.interpreters import ask_python, interpreter
from drperf.perf.errors import InputError
from drperf.perf.measure.gpu import GpuMonitor
from drperf.perf.model.case import Device

_DRIVER_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia/version", "/usr/lib/wsl/lib/libcuda.so.1")
_HAS_TORCH = "import importlib.util; print(importlib.util.find_spec('torch') is not None)"
_GPUS = """
import json, torch
cards = [torch.cuda.get_device_properties(at) for at in range(torch.cuda.device_count() * torch.cuda.is_available())]
print(json.dumps([f"GPU-{card.uuid}" for card in cards if card.name == cards[0].name]))
"""
_WHY_NO_GPU = """
import os, warnings, torch
with warnings.catch_warnings(record=True) as said:
    warnings.simplefilter("always")
    torch.cuda.is_available()
visible = os.environ.get("CUDA_VISIBLE_DEVICES")
if not torch.version.cuda:
    print("it was built without CUDA")
elif said:
    print(*str(said[0].message).split())
else:
    print("a container needs --gpus" if visible is None else f"CUDA_VISIBLE_DEVICES is {visible!r}")
"""


@dataclass(frozen=True)
class DeviceSlot:
    """A device that takes one round at a time. `variables` restrict a worker to that GPU."""

    name: str
    variables: Mapping[str, str] = field(default_factory=dict)
    monitor: Callable[[], GpuMonitor] | None = None


def slots_of(device: Device, python: str | None) -> list[DeviceSlot]:
    """The CPU, or every visible GPU of the first one's model."""
    if device == "cpu":
        return [DeviceSlot("cpu")]
    uuids = _gpus(interpreter(python))
    # A lone card keeps the variable as it is, which may name a MIG instance.
    return [
        DeviceSlot(uuid, {"CUDA_VISIBLE_DEVICES": uuid} if len(uuids) > 1 else {}, functools.partial(GpuMonitor, uuid))
        for uuid in uuids
    ]


def find_device(requested: Device | None, python: str | None) -> Device:
    """The device asked for, or else this machine's default. Refuses one that torch cannot use."""
    program = interpreter(python)
    if not (_last_line(program, _HAS_TORCH) == "True" if python else importlib.util.find_spec("torch")):
        raise InputError(f"{program} has no torch. Install it there (pip install torch), or name another --python.")
    if (requested or default_device()) == "cpu":
        return "cpu"
    if default_device() == "cpu":
        lack = "The device cuda was asked for, but this machine has no NVIDIA driver."
    elif _gpus(program):
        return "cuda"
    else:
        why = _last_line(program, _WHY_NO_GPU)[:300].rstrip(".") or "it cannot be imported"
        lack = f"This machine has an NVIDIA driver, but the torch in {program} sees no GPU: {why}."
    raise InputError(f"{lack} To measure the CPU, give --device cpu, or `device: cpu` on the runner class.")


def default_device() -> Device:
    """CUDA wherever NVIDIA's driver is installed, even a broken one, so that a GPU machine never measures its CPU."""
    return "cuda" if any(Path(file).exists() for file in _DRIVER_FILES) or shutil.which("nvidia-smi") else "cpu"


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
def _gpus(program: str) -> list[str]:
    line = _last_line(program, _GPUS)
    return list(json.loads(line)) if line.startswith('["GPU-') else []


def _last_line(program: str, code: str) -> str:
    try:
        # Not in this folder, where the unbuilt sources of a PyTorch checkout would be imported as torch.
        return ask_python(program, code, Path("/"), 300).decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{program} could not be run: {error}. Give --python a working interpreter.") from error
