"""Which device and interpreter to measure with. Only child processes import torch."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from perf.case import Device
from perf.errors import InputError

_DRIVER_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia/version", "/dev/dxg")
_HAS_TORCH = "import importlib.util; print(importlib.util.find_spec('torch') is not None)"
_HAS_CUDA = "import torch; print(torch.cuda.is_available())"


def find_device(requested: Device | None, python: str | None) -> Device:
    """The device asked for, or else CUDA where it works and the CPU where not."""
    program = interpreter(python)
    if not (_says_true(program, _HAS_TORCH) if python else importlib.util.find_spec("torch")):
        raise InputError(f"{program} has no torch. Install it there (pip install torch), or name another --python.")
    if requested == "cpu":
        return "cpu"
    has_driver = any(Path(file).exists() for file in _DRIVER_FILES)
    if has_driver and _says_true(program, _HAS_CUDA):
        return "cuda"
    if requested == "cuda":
        lack = f"the torch in {program} sees no GPU" if has_driver else "this machine has no NVIDIA driver"
        raise InputError(f"The device cuda was asked for, but {lack}. Use --device cpu.")
    return "cpu"


def interpreter(python: str | None) -> str:
    """An absolute path, since workers start in other folders. Links stay, or a virtual environment would be left."""
    if python is None:
        return sys.executable
    found = shutil.which(Path(python).expanduser() if python.startswith("~") else python)
    if found is None:
        raise InputError(f"The Python {python!r} does not exist or cannot be run. Give --python an interpreter's path.")
    return str(Path(found).absolute())


def usable_cores() -> list[int]:
    """The cores that this process may run on, no more of them than a container's CPU quota pays for."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return cores[: max(1, int(quota) // int(period))]
    except (OSError, ValueError):
        return cores


def _says_true(program: str, code: str) -> bool:
    try:
        done = subprocess.run(
            [program, "-B", "-c", code], stdin=subprocess.DEVNULL, capture_output=True, timeout=300, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{program} could not be run: {error}. Give --python a working interpreter.") from error
    return done.stdout.split()[-1:] == [b"True"]
