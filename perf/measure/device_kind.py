"""The interface that the measuring code knows a device by. `nvidia.py` and `amd.py` implement it for GPUs."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from drperf.perf.measure.gpu import GpuMonitor
from drperf.perf.model.case import Device


@dataclass(frozen=True)
class DeviceSlot:
    """A device that takes one round at a time.

    `variables` restrict a worker to that GPU. `cores` are those on its NUMA node, where the machine has several.
    """

    name: str
    variables: Mapping[str, str] = field(default_factory=dict)
    monitor: Callable[[], GpuMonitor] | None = None
    cores: Sequence[int] = ()


@dataclass(frozen=True)
class Card:
    """A GPU as torch lists it. `address` is its PCI domain, bus and device, such as `0000:c6:00`."""

    name: str
    uuid: str
    address: str | None = None


class DeviceKind:
    """What differs between kinds of device. The defaults are those of the CPU."""

    name: Device = "cpu"  # as torch calls it
    vendor: str | None = None
    can_fork = sys.platform == "linux"  # macOS's system libraries are not fork-safe
    compiles_in_parallel = True
    must_retune = False  # whether a confirming round drops the choices that the autotuner cached
    shares_one_core = True  # whether single-threaded workers take their turns on the same core

    def slots(self, cards: Sequence[Card]) -> list[DeviceSlot]:
        """The places where rounds can be taken at the same time."""
        return [DeviceSlot(self.name)]

    @property
    def record(self) -> dict[str, str]:
        """What a round records of its device."""
        return {"device": self.name} | ({"vendor": self.vendor} if self.vendor else {})


class GpuKind(DeviceKind):
    """A maker's GPUs. ROCm builds of torch call theirs `cuda` too."""

    name: Device = "cuda"
    can_fork = False  # importing Inductor or a user's library can start the runtime, which does not survive a fork
    compiles_in_parallel = False  # one worker's autotuning would disturb another's
    must_retune = True
    shares_one_core = False

    runtime: str  # the maker's platform, which torch must be built for
    library: str  # what the monitor reads the GPU through
    container_needs: str  # the options that give a container the GPUs
    visibility_variables: tuple[str, ...]

    def has_driver(self) -> bool:
        """Whether the driver is installed, even a broken one."""
        raise NotImplementedError

    def is_default(self) -> bool:
        """Whether this machine is plainly meant to compute on these GPUs."""
        return self.has_driver()


CPU = DeviceKind()
