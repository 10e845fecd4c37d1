"""Watches a GPU's clocks, and what else uses it, through NVML."""

from contextlib import suppress
from typing import Any

# NVML's reasons for a low clock. The power cap is how a busy card runs, so it is recorded and taints nothing.
_POWER_CAP = 0x4
_THROTTLES = {0x8: "a hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "a power brake"}
# Old drivers have only the second, which CUDA 14 removes.
_REASONS = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")


class GpuWatch:
    """For one round. Where NVML is missing or refuses a reading, nothing is recorded and nothing is tainted."""

    def __init__(self, uuid: str, nvml: Any = None) -> None:
        self._clocks: list[int] = []
        self._reasons = 0
        self._strangers = 0
        self._nvml = nvml or _load()
        self._handle = self._ask("nvmlDeviceGetHandleByUUID", uuid)

    def look(self, workers: int) -> None:
        """Between turns, while that many of our own processes are on the card."""
        if self._handle is None:
            return
        if clock := self._ask("nvmlDeviceGetClockInfo", self._handle, self._nvml.NVML_CLOCK_SM):
            self._clocks.append(clock)
        for function in _REASONS:
            self._reasons |= self._ask(function, self._handle) or 0
        # Counted and not named, since a container sees the host's process IDs.
        processes = self._ask("nvmlDeviceGetComputeRunningProcesses", self._handle) or ()
        self._strangers = max(self._strangers, len(processes) - workers)

    @property
    def taint(self) -> str | None:
        causes = list(dict.fromkeys(words for bit, words in _THROTTLES.items() if self._reasons & bit))
        if causes:
            return f"the GPU was throttled by {' and '.join(causes)}"
        return "another process was using the GPU" if self._strangers > 0 else None

    @property
    def record(self) -> dict[str, str]:
        found = {"clock": f"{min(self._clocks)} to {max(self._clocks)} MHz"} if self._clocks else {}
        capped = "the power cap" if self._reasons & _POWER_CAP else None
        return found | ({"disturbed": cause} if (cause := self.taint or capped) else {})

    def _ask(self, function: str, *arguments: object) -> Any:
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
