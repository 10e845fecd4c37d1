"""NVIDIA's GPUs: how they are found and told apart, and their sensors through NVML."""

import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from drperf.perf.measure.affinity import cores_near
from drperf.perf.measure.device_kind import Card, DeviceSlot, GpuKind
from drperf.perf.measure.gpu import GpuMonitor, GpuReading, GpuSetup

_DRIVER_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia/version", "/usr/lib/wsl/lib/libcuda.so.1")
# NVML's reasons for a low clock.
_POWER_CAP = 0x4
_THROTTLES = {0x8: "a hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "a power brake"}
# Old drivers have only the second, which CUDA 14 removes.
_REASONS = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")


class Nvidia(GpuKind):
    vendor, runtime, library, container_needs = "NVIDIA", "CUDA", "NVML", "--gpus"
    visibility_variables = ("CUDA_VISIBLE_DEVICES",)

    def has_driver(self) -> bool:
        return any(Path(file).exists() for file in _DRIVER_FILES) or bool(shutil.which("nvidia-smi"))

    def slots(self, cards: Sequence[Card]) -> list[DeviceSlot]:
        """Every card of the first one's model. Of MIG instances only the first, as they share a card's power."""
        alike = cards[:1] if _is_mig(cards[0]) else [card for card in cards if card.name == cards[0].name]
        return [
            DeviceSlot(
                f"GPU-{card.uuid}",
                # A lone one keeps the variable as it is. No name that starts with GPU- selects a MIG instance.
                {"CUDA_VISIBLE_DEVICES": f"GPU-{card.uuid}"} if len(alike) > 1 else {},
                partial(_monitor, card),
                cores_near(card.address),
            )
            for card in alike
        ]


class NvmlSensors:
    """A card or a MIG instance, through NVML. A call that NVML refuses gives no reading."""

    def __init__(self, card: Card, nvml: Any) -> None:
        self._nvml, self._is_mig, self._since_us = nvml, _is_mig(card), _now_us()
        # torch gives the UUID without its prefix. Clocks belong to the whole card, and processes to an instance.
        self._card = self._own = self._call("nvmlDeviceGetHandleByUUID", f"GPU-{card.uuid}")
        if self._is_mig:
            self._own = self._call("nvmlDeviceGetHandleByUUID", f"MIG-{card.uuid}")
            if self._own is not None:
                self._card = self._call("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", self._own)

    def read(self) -> GpuReading:
        if self._card is None:
            return GpuReading()
        reasons = next(filter(None, (self._call(function, self._card) for function in _REASONS)), 0)
        processes = self._processes("nvmlDeviceGetComputeRunningProcesses")
        clients = self._processes("nvmlDeviceGetMPSComputeRunningProcesses")
        return GpuReading(
            clock_mhz=self._call("nvmlDeviceGetClockInfo", self._card, self._nvml.NVML_CLOCK_SM),
            throttles=tuple(words for bit, words in _THROTTLES.items() if reasons & bit),
            is_power_capped=bool(reasons & _POWER_CAP),
            processes=clients | (processes or set()) if clients else processes,
            # Under MPS the clients' work may be put down to the server, so no process is known to be idle.
            busy=None if clients else self._busy(),
            servers=1 if clients else 0,
        )

    def setup(self) -> GpuSetup:
        if self._card is None:
            return GpuSetup(is_partitioned=self._is_mig)
        persistence = self._call("nvmlDeviceGetPersistenceMode", self._card)
        mode = self._call("nvmlDeviceGetComputeMode", self._card)
        return GpuSetup(
            is_persistent=None if persistence is None else bool(persistence),
            is_exclusive=None if mode is None else mode != self._nvml.NVML_COMPUTEMODE_DEFAULT,
            is_partitioned=self._is_mig,
        )

    def _processes(self, function: str) -> set[int] | None:
        found = None if self._own is None else self._call(function, self._own)
        return None if found is None else {process.pid for process in found}

    def _busy(self) -> set[int] | None:
        """The processes that ran kernels since the last reading."""
        since, self._since_us = self._since_us, _now_us()
        try:
            return {each.pid for each in self._nvml.nvmlDeviceGetProcessUtilization(self._card, since) if each.smUtil}
        except self._nvml.NVMLError as error:  # "not found" means that there is no sample
            return set() if error.value == self._nvml.NVML_ERROR_NOT_FOUND else None

    def _call(self, function: str, *arguments: object) -> Any:
        if hasattr(self._nvml, function):
            with suppress(self._nvml.NVMLError):
                return getattr(self._nvml, function)(*arguments)
        return None


def _is_mig(card: Card) -> bool:
    return " MIG " in card.name


def _now_us() -> int:
    return time.time_ns() // 1000


def _monitor(card: Card) -> GpuMonitor:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return GpuMonitor(NvmlSensors(card, None))
    return GpuMonitor(NvmlSensors(card, pynvml))


NVIDIA = Nvidia()
