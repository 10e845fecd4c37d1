"""What counts as a disturbed GPU, with a scripted NVML and AMD SMI."""

import pynvml
import pytest

from drperf.perf.measure.amd import AMD, AmdSmiSensors
from drperf.perf.measure.device_kind import Card
from drperf.perf.measure.gpu import GpuMonitor, GpuSetup
from drperf.perf.measure.nvidia import NVIDIA, NvmlSensors
from tests.perf.measure.cards import H100, POWER_CAP, THERMAL, AmdSmi, Nvml

COMPANY = "another process was using the GPU"
WORKERS = [1, 2]


def test_the_names_asked_of_nvml_are_its_own():
    names = [name for name in vars(Nvml) if not name.startswith("_")]

    assert all(hasattr(pynvml, name) for name in names)
    assert all(getattr(pynvml, name) == getattr(Nvml, name) for name in names if name.startswith("NVML_"))
    assert pynvml.nvmlClocksEventReasonHwThermalSlowdown == THERMAL
    assert pynvml.nvmlClocksEventReasonSwPowerCap == POWER_CAP


@pytest.mark.parametrize(
    ("before", "during", "disturbance"),
    [
        pytest.param([], {"processes": WORKERS}, None, id="alone"),
        pytest.param([], {"processes": [*WORKERS, 9], "busy": []}, COMPANY, id="a newcomer"),
        pytest.param([9], {"processes": [*WORKERS, 9], "busy": WORKERS}, None, id="an idle desktop"),
        pytest.param([9], {"processes": [*WORKERS, 9], "busy": []}, None, id="no sample of any work"),
        pytest.param([9], {"processes": [*WORKERS, 9], "busy": [1, 9]}, COMPANY, id="a busy neighbour"),
        pytest.param([9], {"processes": [*WORKERS, 9]}, COMPANY, id="a neighbour whose work cannot be read"),
        pytest.param([9], {"processes": [9], "clients": WORKERS, "busy": [9]}, None, id="an MPS server"),
        pytest.param([], {"processes": [*WORKERS, 9], "clients": WORKERS}, None, id="one listed with its clients"),
        pytest.param([9], {"processes": [9], "clients": [*WORKERS, 8], "busy": []}, COMPANY, id="another MPS client"),
    ],
)
def test_who_counts_as_company_on_nvidia(before, during, disturbance):
    nvml = Nvml(processes=before)
    monitor = GpuMonitor(NvmlSensors(H100, nvml))
    vars(nvml.state).update(during)
    monitor.poll(len(WORKERS))

    assert monitor.disturbance == disturbance


@pytest.mark.parametrize(("known_as", "disturbance"), [("MIG-7", COMPANY), ("GPU-7", None)])
def test_a_mig_instance_has_its_cards_clock_and_only_its_own_processes(known_as, disturbance):
    sensors = NvmlSensors(Card("NVIDIA H100 MIG 1g.10gb", "7"), Nvml(uuids=[known_as], processes=[1, 2, 3]))
    monitor = GpuMonitor(sensors)
    monitor.poll(len(WORKERS))

    assert (monitor.record["clock"], monitor.disturbance) == ("1980 to 1980 MHz", disturbance)
    assert sensors.setup() == GpuSetup(is_persistent=True, is_exclusive=False, is_partitioned=True)


@pytest.mark.parametrize("kind", [NVIDIA, AMD], ids=lambda kind: kind.vendor)
def test_a_card_that_its_library_does_not_know_gives_no_readings(kind, capsys):
    monitor = kind.slots([Card("No such card", "none", "ffff:ff:1f")])[0].monitor()
    monitor.poll(0)

    assert (monitor.record, monitor.sensors.setup().is_persistent, capsys.readouterr().out) == ({}, None, "")


def test_an_amd_card_is_throttled_when_a_counter_grows_while_it_is_timed():
    smi = AmdSmi("0000:c6:00.0")
    monitor = GpuMonitor(AmdSmiSensors(Card("MI300X", "", "0000:c6:00"), smi))
    smi.metrics["socket_thm_residency_acc"] += 1
    monitor.start_timing()
    smi.metrics["ppt_residency_acc"] += 1
    monitor.poll(0)
    assert (monitor.disturbance, monitor.record) == (None, {"clock": "2100 to 2100 MHz", "disturbed": "the power cap"})

    smi.metrics["socket_thm_residency_acc"] += 1
    smi.clock = "N/A"
    monitor.poll(0)
    assert monitor.record == {"clock": "2100 to 2100 MHz", "disturbed": "the GPU was throttled by heat"}
    assert monitor.sensors.setup().has_fixed_clock is False


@pytest.mark.parametrize(
    ("neighbour", "disturbance"), [((0, 60), None), ((900, 0), None), ((900, 60), COMPANY), ((900, "N/A"), COMPANY)]
)
def test_on_amd_company_holds_memory_on_the_card_and_is_not_known_to_be_idle(neighbour, disturbance):
    smi = AmdSmi("0000:c6:00.0")
    smi.processes = {9: neighbour}
    monitor = GpuMonitor(AmdSmiSensors(Card("MI300X", "", "0000:c6:00"), smi))
    smi.processes |= dict.fromkeys(WORKERS, (900, 0))
    monitor.poll(len(WORKERS))

    assert monitor.disturbance == disturbance
