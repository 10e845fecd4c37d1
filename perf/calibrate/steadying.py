"""Finds what unsettles a machine's timings, from Linux's own files and the GPU's sensors. It changes nothing."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from drperf.perf.calibrate.calibration import Advice
from drperf.perf.calibrate.gpu_checks import ran_one_by_one
from drperf.perf.measure.affinity import cores_in
from drperf.perf.measure.device_kind import DeviceSlot
from drperf.perf.model.evidence import Round

_BUSY_SHARE, _STOLEN_SHARE, _CLOCK_SPREAD = 0.1, 0.01, 0.02
_LOOK_S = 0.5


@dataclass(frozen=True)
class Load:
    """What the machine did before the first worker started: the busy share of our cores, and the busiest programs."""

    busy: float
    programs: tuple[str, ...] = ()


def current_load(cores: Sequence[int]) -> Load:
    """Watches the machine for half a second."""
    for _ in psutil.process_iter(["cpu_percent"]):  # the first reading only starts each process's count
        pass
    by_core = psutil.cpu_percent(_LOOK_S, percpu=True)
    ours = [by_core[core] for core in cores if core < len(by_core)] or by_core
    others = (each.info for each in psutil.process_iter(["pid", "name", "cpu_percent"]))
    used = [(each["cpu_percent"] or 0, each["name"]) for each in others if each["pid"] != psutil.Process().pid]
    names = (name for percent, name in sorted(used, key=lambda pair: -pair[0]) if name and percent >= 100 * _BUSY_SHARE)
    return Load(sum(ours) / len(ours) / 100, tuple(dict.fromkeys(names))[:3])


class Host:
    """The CPU's side of the machine, which a GPU's launches depend on too. It counts from when it is made."""

    def __init__(self, cores: Sequence[int], load: Load, root: Path = Path("/")) -> None:
        self._cores, self._load, self._root = set(cores), load, root
        self._ticks_at_start, self._throttled_at_start = self._ticks(), self._throttled()

    def advice(self, slots: Sequence[DeviceSlot]) -> Iterator[Advice]:
        """What was found, the likeliest cause of noise first."""
        if self._load.busy >= _BUSY_SHARE:
            yield Advice(code="load", values={"busy": self._load.busy, "programs": ", ".join(self._load.programs)})
        stolen, ticks = (now - before for now, before in zip(self._ticks(), self._ticks_at_start, strict=True))
        if ticks and stolen / ticks >= _STOLEN_SHARE:
            yield Advice(code="steal", values={"share": stolen / ticks})
        if self._throttled() > self._throttled_at_start:
            yield Advice(code="quota")
        if "Discharging" in self._read_all("sys/class/power_supply/BAT*/status"):
            yield Advice(code="battery")
        cpu = "sys/devices/system/cpu"
        governors = {self._read(f"{cpu}/cpu{core}/cpufreq/scaling_governor") for core in self._cores}
        if scaling := sorted(governors - {"", "performance"}):
            yield Advice(code="governor", values={"governor": " and ".join(scaling)})
        for file, on, off in (("intel_pstate/no_turbo", "0", "1"), ("cpufreq/boost", "1", "0")):
            if self._read(f"{cpu}/{file}") == on:
                yield Advice(code="turbo", values={"file": f"/{cpu}/{file}", "off": off})
                break
        if self._read(f"{cpu}/smt/active") == "1":
            yield Advice(code="smt")
        fast, slow = (self._read(f"sys/devices/{kind}/cpus") for kind in ("cpu_core", "cpu_atom"))
        if self._has_any(fast) and self._has_any(slow):
            yield Advice(code="hybrid", values={"cores": fast})
        nodes = sum(map(self._has_any, self._read_all("sys/devices/system/node/node*/cpulist")))
        if nodes > 1 and not all(slot.cores for slot in slots):
            yield Advice(code="numa", values={"nodes": nodes})

    def _has_any(self, listed: str) -> bool:
        with suppress(ValueError):
            return not self._cores.isdisjoint(cores_in(listed))
        return False

    def _ticks(self) -> tuple[int, int]:
        """The time that a hypervisor gave to other guests, and all time, since boot."""
        found = re.match(r"cpu((?: +\d+){8})", self._read("proc/stat"))
        ticks = list(map(int, found[1].split())) if found else [0]
        return ticks[-1], sum(ticks)

    def _throttled(self) -> int:
        found = re.search(r"^nr_throttled (\d+)", self._read("sys/fs/cgroup/cpu.stat"), re.MULTILINE)
        return int(found[1]) if found else 0

    def _read_all(self, pattern: str) -> list[str]:
        return [self._read(file) for file in self._root.glob(pattern)]

    def _read(self, file: str | Path) -> str:
        try:
            return (self._root / file).read_text(errors="replace").strip()
        except OSError:
            return ""


def gpu_advice(slots: Sequence[DeviceSlot], rounds: Sequence[Round], vendor: str) -> Iterator[Advice]:
    """What the cards' set-up and the rounds' own readings show."""
    setups = [slot.monitor().sensors.setup() for slot in slots if slot.monitor]
    for cause in dict.fromkeys(filter(None, (taken.environment.get("disturbed") for taken in rounds))):
        count = sum(taken.environment.get("disturbed") == cause for taken in rounds)
        code = "power_cap" if cause == "the power cap" else "gpu_disturbed"
        yield Advice(code=code, values={"cause": cause, "rounds": count})
    clocks = [int(mhz) for taken in rounds for mhz in re.findall(r"\d+", taken.environment.get("clock", ""))]
    if clocks and max(clocks) > (1 + _CLOCK_SPREAD) * min(clocks):
        yield Advice(code="gpu_clock", values={"low": min(clocks), "high": max(clocks), "vendor": vendor})
    elif any(setup.has_fixed_clock is False for setup in setups):
        yield Advice(code="gpu_level")
    if any(setup.is_exclusive for setup in setups) and ran_one_by_one(rounds):  # under MPS it admits them all
        yield Advice(code="exclusive")
    if any(setup.is_partitioned for setup in setups):
        yield Advice(code="partitioned")
    if any(setup.is_persistent is False for setup in setups):
        yield Advice(code="persistence")
