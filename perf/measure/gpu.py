"""Monitors a GPU's clocks and its other users during a round, whoever made it."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class GpuReading:
    """A GPU's state between two turns. What the maker's library cannot tell is None.

    `throttles` are the causes of a low clock, in words. The power cap is apart, since that is how a busy card runs.
    `busy` are the processes that are known to compute, and `servers` counts those that only work for the others.
    """

    clock_mhz: int | None = None
    throttles: tuple[str, ...] = ()
    is_power_capped: bool = False
    processes: Set[int] | None = None
    busy: Set[int] | None = None
    servers: int = 0


@dataclass(frozen=True)
class GpuSetup:
    """How a GPU is set up, as far as that bears on timing. What the maker's library cannot tell is None."""

    is_persistent: bool | None = None
    is_exclusive: bool | None = None
    is_partitioned: bool | None = None
    has_fixed_clock: bool | None = None


class GpuSensors(Protocol):
    """One GPU, as its maker's library shows it."""

    def read(self) -> GpuReading:
        """The state now. Throttles and busy processes may be those since the last reading."""

    def setup(self) -> GpuSetup: ...


class GpuMonitor:
    """Monitors a GPU during one round. It is made before the round's workers start, to see who else is there."""

    def __init__(self, sensors: GpuSensors) -> None:
        self.sensors = sensors
        self._earlier = sensors.read().processes or frozenset()
        self._clocks: list[int] = []
        self._throttles: dict[str, None] = {}
        self._is_power_capped = self._has_company = False

    def start_timing(self) -> None:
        """Forgets what happened while the workers compiled, or waited for the GPU."""
        self.sensors.read()

    def poll(self, workers: int) -> None:
        """Takes a reading between turns. `workers` is how many of the GPU's processes are ours."""
        now = self.sensors.read()
        self._clocks += [now.clock_mhz] if now.clock_mhz else []
        self._throttles |= dict.fromkeys(now.throttles)
        self._is_power_capped |= now.is_power_capped
        # A desktop or a notebook that only holds memory disturbs nothing, and no retake would be rid of it.
        idle = frozenset() if now.busy is None else self._earlier - now.busy
        # Counted and not named, since a container sees the host's process IDs.
        self._has_company |= len((now.processes or frozenset()) - idle) > workers + now.servers

    @property
    def disturbance(self) -> str | None:
        if self._throttles:
            return f"the GPU was throttled by {' and '.join(self._throttles)}"
        return "another process was using the GPU" if self._has_company else None

    @property
    def record(self) -> dict[str, str]:
        found = {"clock": f"{min(self._clocks)} to {max(self._clocks)} MHz"} if self._clocks else {}
        capped = "the power cap" if self._is_power_capped else None
        return found | ({"disturbed": cause} if (cause := self.disturbance or capped) else {})
