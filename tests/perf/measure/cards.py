"""Stand-ins for GPUs: a scripted NVML and AMD SMI, and a kind of GPU whose workers compute on the CPU."""

from types import SimpleNamespace

from drperf.perf.measure.device_kind import Card
from drperf.perf.measure.gpu import GpuMonitor
from drperf.perf.measure.nvidia import Nvidia, NvmlSensors

THERMAL, POWER_CAP = 0x40, 0x4
NOT_SUPPORTED, NOT_FOUND = 3, 6
H100 = Card("NVIDIA H100", "0", "0000:18:00")


class OnTheCpu(Nvidia):
    name = "cpu"


class Refused(Exception):
    def __init__(self, value=NOT_SUPPORTED):
        self.value = value


class Nvml:
    """A card whose state a test sets. A list that is None is one that NVML refuses to give."""

    NVMLError, NVML_CLOCK_SM, NVML_COMPUTEMODE_DEFAULT, NVML_ERROR_NOT_FOUND = Refused, 1, 0, NOT_FOUND

    def __init__(self, **state):
        usual = {"uuids": ["GPU-0"], "reasons": 0, "processes": [], "clients": [], "busy": None, "persistence": 1}
        self.state = SimpleNamespace(**usual | {"mode": 0} | state)

    def nvmlDeviceGetHandleByUUID(self, uuid):
        if uuid not in self.state.uuids:
            raise Refused(NOT_FOUND)
        return uuid

    def nvmlDeviceGetDeviceHandleFromMigDeviceHandle(self, _handle):
        return "GPU-parent"

    def nvmlDeviceGetClockInfo(self, handle, _clock):
        if handle.startswith("MIG-"):
            raise Refused
        return 900 if self.state.reasons else 1980

    def nvmlDeviceGetCurrentClocksEventReasons(self, _handle):
        return self.state.reasons

    def nvmlDeviceGetComputeRunningProcesses(self, _handle):
        return _listed(self.state.processes)

    def nvmlDeviceGetMPSComputeRunningProcesses(self, _handle):
        return _listed(self.state.clients)

    def nvmlDeviceGetProcessUtilization(self, _handle, _since):
        if self.state.busy == []:
            raise Refused(NOT_FOUND)
        return _listed(self.state.busy)

    def nvmlDeviceGetPersistenceMode(self, _handle):
        return self.state.persistence

    def nvmlDeviceGetComputeMode(self, _handle):
        return self.state.mode


def _listed(pids):
    if pids is None:
        raise Refused
    return [SimpleNamespace(pid=pid, smUtil=50) for pid in pids]


def card(reasons=0, processes=1, **state):
    """The monitor of a card with so many processes. With none, NVML refuses to list them."""
    return GpuMonitor(NvmlSensors(H100, Nvml(reasons=reasons, processes=range(processes) or None, **state)))


class AmdSmi:
    """An AMD card at one address. `processes` are their megabytes and occupancy, by ID."""

    AmdSmiException, AmdSmiClkType = Refused, SimpleNamespace(GFX=0)

    def __init__(self, address):
        self.address, self.clock, self.level, self.processes = address, 2100, "AMDSMI_DEV_PERF_LEVEL_AUTO", {}
        self.metrics = {"ppt_residency_acc": 70, "socket_thm_residency_acc": 5, "hbm_thm_residency_acc": "N/A"}

    def amdsmi_get_processor_handle_from_bdf(self, bdf):
        if bdf != self.address:
            raise Refused
        return object()

    def amdsmi_get_clock_info(self, _handle, _clock):
        return {"clk": self.clock}

    def amdsmi_get_gpu_metrics_info(self, _handle):
        return self.metrics

    def amdsmi_get_gpu_process_list(self, _handle):
        return [
            {"pid": pid, "memory_usage": {"vram_mem": megabytes * 2**20}, "cu_occupancy": occupancy}
            for pid, (megabytes, occupancy) in self.processes.items()
        ]

    def amdsmi_get_gpu_perf_level(self, _handle):
        return self.level
