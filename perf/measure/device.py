"""Which device and interpreter to measure with. Only child processes import torch."""

import contextlib
import functools
import importlib.util
import json
import os
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from perf.case import Device
from perf.environments.interpreters import ask_python, interpreter
from perf.errors import InputError
from perf.measure.gpu import GpuWatch

_DRIVER_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia/version", "/dev/dxg")
_HAS_TORCH = "import importlib.util; print(importlib.util.find_spec('torch') is not None)"
_GPUS = """
import json, torch
cards = [torch.cuda.get_device_properties(at) for at in range(torch.cuda.device_count() * torch.cuda.is_available())]
print(json.dumps([f"GPU-{card.uuid}" for card in cards if card.name == cards[0].name]))
"""


@dataclass(frozen=True)
class Slot:
    """A device that takes one round at a time. `variables` show a worker that GPU and no other."""

    name: str
    variables: Mapping[str, str] = field(default_factory=dict)
    watch: Callable[[], GpuWatch] | None = None


def slots_of(device: Device, python: str | None) -> list[Slot]:
    """The CPU, or every visible GPU of the first one's model."""
    if device == "cpu":
        return [Slot("cpu")]
    uuids = _gpus(interpreter(python))
    # A lone card keeps the variable as it is, which may name a MIG instance.
    return [
        Slot(uuid, {"CUDA_VISIBLE_DEVICES": uuid} if len(uuids) > 1 else {}, functools.partial(GpuWatch, uuid))
        for uuid in uuids
    ]


def find_device(requested: Device | None, python: str | None) -> Device:
    """The device asked for, or else CUDA where it works and the CPU where not."""
    program = interpreter(python)
    if not (_last_line(program, _HAS_TORCH) == "True" if python else importlib.util.find_spec("torch")):
        raise InputError(f"{program} has no torch. Install it there (pip install torch), or name another --python.")
    if requested == "cpu":
        return "cpu"
    has_driver = any(Path(file).exists() for file in _DRIVER_FILES)
    if has_driver and _gpus(program):
        return "cuda"
    if requested == "cuda":
        lack = f"the torch in {program} sees no GPU" if has_driver else "this machine has no NVIDIA driver"
        raise InputError(f"The device cuda was asked for, but {lack}. Use --device cpu.")
    return "cpu"


def usable_cores() -> list[int]:
    """The cores that this process may run on, no more of them than a container's CPU quota pays for."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return cores[: max(1, int(quota) // int(period))]
    except (OSError, ValueError):
        return cores


def free_memory_mb() -> float:
    """What the machine has available, or what is left of a container's limit."""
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
