"""AMD's GPUs under ROCm: how they are found and told apart, and their sensors through AMD SMI."""

import functools
import importlib
import io
import os
import shutil
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from drperf.perf.measure.affinity import cores_near
from drperf.perf.measure.device_kind import Card, DeviceSlot, GpuKind
from drperf.perf.measure.gpu import GpuMonitor, GpuReading, GpuSetup

_DRIVER_FILE, _ROCM_FOLDER = "/dev/kfd", "/opt/rocm"
# HIP reads either. Both count within ROCR_VISIBLE_DEVICES, which is left as it is.
_HIP_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
# Counters of the time spent throttled, which cards have from the MI300 on.
_POWER_CAP = "ppt_residency_acc"
_HEAT = ("prochot_residency_acc", "socket_thm_residency_acc", "vr_thm_residency_acc", "hbm_thm_residency_acc")
# A process opens every card, so it uses only those where it holds some memory.
_LEAST_BYTES = 32 * 2**20


class Amd(GpuKind):
    vendor, runtime, library, container_needs = "AMD", "ROCm", "AMD SMI", "--device /dev/kfd --device /dev/dri"
    visibility_variables = ("ROCR_VISIBLE_DEVICES", *_HIP_VARIABLES)

    def has_driver(self) -> bool:
        return Path(_DRIVER_FILE).exists()

    def is_default(self) -> bool:
        """The driver alone is no sign, since every laptop with Radeon graphics has it."""
        return self.has_driver() and (Path(_ROCM_FOLDER).exists() or bool(shutil.which("amd-smi")))

    def slots(self, cards: Sequence[Card]) -> list[DeviceSlot]:
        """Every card of the first one's model. Of one card's partitions, which share an address, only the first."""
        visible = next(filter(None, map(os.environ.get, _HIP_VARIABLES)), None)
        names = visible.split(",") if visible else [str(index) for index in range(len(cards))]
        slots: dict[str, DeviceSlot] = {}
        for card, name in zip(cards, names, strict=False):
            if card.name == cards[0].name and (key := f"AMD-{card.address or card.uuid}") not in slots:
                variables = dict.fromkeys(_HIP_VARIABLES, name.strip()) if len(cards) > 1 else {}
                slots[key] = DeviceSlot(key, variables, functools.partial(_monitor, card), cores_near(card.address))
        return list(slots.values())


class AmdSmiSensors:
    """A card through AMD SMI, which gives `N/A` for what it cannot read, and numbers cards otherwise than HIP."""

    def __init__(self, card: Card, smi: Any) -> None:
        self._smi = smi
        self._handle = self._call("amdsmi_get_processor_handle_from_bdf", f"{card.address}.0")
        self._counters: dict[str, int] = {}

    def read(self) -> GpuReading:
        if self._handle is None:
            return GpuReading()
        clock = (self._call("amdsmi_get_clock_info", self._handle, self._smi.AmdSmiClkType.GFX) or {}).get("clk")
        metrics = self._call("amdsmi_get_gpu_metrics_info", self._handle) or {}
        before = self._counters
        self._counters = {name: metrics[name] for name in (_POWER_CAP, *_HEAT) if isinstance(metrics.get(name), int)}
        grown = {name for name, count in self._counters.items() if count > before.get(name, count)}
        listed = self._call("amdsmi_get_gpu_process_list", self._handle)
        users = [each for each in listed or () if each["memory_usage"]["vram_mem"] >= _LEAST_BYTES]
        return GpuReading(
            clock_mhz=clock if isinstance(clock, int) else None,
            throttles=("heat",) if grown.intersection(_HEAT) else (),
            is_power_capped=_POWER_CAP in grown,
            processes=None if listed is None else {each["pid"] for each in users},
            busy={each["pid"] for each in users if each.get("cu_occupancy") != 0},
        )

    def setup(self) -> GpuSetup:
        level = None if self._handle is None else self._call("amdsmi_get_gpu_perf_level", self._handle)
        return GpuSetup(has_fixed_clock=None if level is None else not level.endswith(("_AUTO", "_UNKNOWN")))

    def _call(self, function: str, *arguments: object) -> Any:
        if hasattr(self._smi, function):
            with suppress(self._smi.AmdSmiException):
                return getattr(self._smi, function)(*arguments)
        return None


@functools.cache
def _library() -> Any:
    """The `amdsmi` package that comes with ROCm, started, or None."""
    # Without its shared library, the import prints to stdout and raises KeyError. Other versions raise other errors.
    with suppress(Exception), redirect_stdout(io.StringIO()):
        smi = importlib.import_module("amdsmi")
        smi.amdsmi_init()
        return smi
    return None


def _monitor(card: Card) -> GpuMonitor:
    return GpuMonitor(AmdSmiSensors(card, _library()))


AMD = Amd()
