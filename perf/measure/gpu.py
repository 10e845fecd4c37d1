"""Monitors a GPU's clocks and its other users, through NVML."""

from contextlib import suppress
from typing import Any

# NVML's reasons for a low clock. The power cap is how a busy card runs, so it is recorded but causes no retake.
_POWER_CAP = 0x4
_THROTTLES = {0x8: "a hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "a power brake"}
# Old drivers have only the second, which CUDA 14 removes.
_REASONS = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")


class GpuMonitor:
    """Monitors a GPU during one round. A reading that NVML cannot give is ignored."""

    def __init__(self, uuid: str, nvml: Any = None) -> None:
        self._clocks: list[int] = []
        self._reasons = 0
        self._other_processes = 0
        self._nvml = nvml or _load()
        self._handle = self._call("nvmlDeviceGetHandleByUUID", uuid)

    def poll(self, workers: int) -> None:
        """Takes a reading between turns. `workers` is how many of the GPU's processes are ours."""
        if self._handle is None:
            return
        if clock := self._call("nvmlDeviceGetClockInfo", self._handle, self._nvml.NVML_CLOCK_SM):
            self._clocks.append(clock)
        for function in _REASONS:
            self._reasons |= self._call(function, self._handle) or 0
        # Counted and not named, since a container sees the host's process IDs.
        processes = self._call("nvmlDeviceGetComputeRunningProcesses", self._handle) or ()
        self._other_processes = max(self._other_processes, len(processes) - workers)

    @property
    def disturbance(self) -> str | None:
        causes = list(dict.fromkeys(words for bit, words in _THROTTLES.items() if self._reasons & bit))
        if causes:
            return f"the GPU was throttled by {' and '.join(causes)}"
        return "another process was using the GPU" if self._other_processes > 0 else None

    @property
    def record(self) -> dict[str, str]:
        found = {"clock": f"{min(self._clocks)} to {max(self._clocks)} MHz"} if self._clocks else {}
        capped = "the power cap" if self._reasons & _POWER_CAP else None
        return found | ({"disturbed": cause} if (cause := self.disturbance or capped) else {})

    def _call(self, function: str, *arguments: object) -> Any:
        if hasattr(self._nvml, function):
            with suppress(self._nvml.NVMLError):
                return getattr(self._nvml, function)(*arguments)
        return None


def _load() -> Any:
    import pynvml

    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml
    return None
