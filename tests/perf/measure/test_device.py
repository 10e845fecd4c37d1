"""Finding the device and its slots, with a stand-in for the torch of a machine that has GPUs."""

import os
import sys

import pytest

from drperf.perf.errors import InputError
from drperf.perf.measure import affinity, amd, nvidia
from drperf.perf.measure.device import default_device, find_device, kind_of, slots_of

TORCH = """
import types, warnings
version = types.SimpleNamespace(cuda={cuda!r}, hip={hip!r})
cards = [
    types.SimpleNamespace(name=name, uuid=f"u{{at}}", pci_domain_id=0, pci_bus_id=bus, pci_device_id=0)
    for at, (name, bus) in enumerate({cards!r})
]

def is_available():
    if {warning!r}:
        warnings.warn({warning!r})
    return bool(cards)

cuda = types.SimpleNamespace(
    is_available=is_available, init=lambda: None, device_count=lambda: len(cards) or 1,
    get_device_properties=cards.__getitem__,
)
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Makes a machine with some makers' software, and returns a Python whose torch sees the given cards."""

    def make(installed, cards=(), cuda=None, hip=None, warning=None):
        (tmp_path / "torch.py").write_text(TORCH.format(cuda=cuda, hip=hip, cards=cards, warning=warning))
        python = tmp_path / "python"
        python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
        python.chmod(0o755)
        for name in installed:
            (tmp_path / name).touch()
        return str(python)

    monkeypatch.setattr(nvidia, "_DRIVER_FILES", (str(tmp_path / "nvidiactl"),))
    monkeypatch.setattr(amd, "_DRIVER_FILE", str(tmp_path / "kfd"))
    monkeypatch.setattr(amd, "_ROCM_FOLDER", str(tmp_path / "rocm"))
    monkeypatch.setattr(affinity, "PCI_DEVICES", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in amd.AMD.visibility_variables:
        monkeypatch.delenv(name, raising=False)
    return make


def slots(python):
    return slots_of(kind_of("cuda", python), python)


@pytest.mark.parametrize(
    ("installed", "torch", "why"),
    [
        (["nvidiactl"], {"cuda": "13.0", "warning": "The driver is too old."}, "NVIDIA .*: The driver is too old"),
        (["nvidiactl"], {"cuda": "13.0"}, "a container needs --gpus"),
        (["nvidiactl"], {}, "it was built without CUDA"),
        (["kfd", "rocm"], {"cuda": "13.0"}, "AMD .*: it was built without ROCm"),
        (["kfd", "rocm"], {"hip": "7.0"}, "a container needs --device /dev/kfd --device /dev/dri"),
    ],
)
def test_a_machine_with_a_driver_that_torch_cannot_use_measures_its_cpu_only_when_asked(machine, installed, torch, why):
    python = machine(installed, **torch)

    assert find_device("cpu", python) == "cpu"
    for requested in (None, "cuda"):
        with pytest.raises(InputError, match=rf"{why}\. To measure the CPU, give --device"):
            find_device(requested, python)


def test_radeon_graphics_without_rocm_are_measured_only_when_asked(machine):
    python = machine(["kfd"], [("Radeon", 3)], hip="7.0")

    assert (default_device(), find_device("cuda", python)) == ("cpu", "cuda")


def test_the_build_of_torch_chooses_between_two_makers(machine):
    python = machine(["nvidiactl", "kfd"], [("MI300X", 3)], hip="7.0")

    assert kind_of("cuda", python).record == {"device": "cuda", "vendor": "AMD"}


def test_each_nvidia_card_of_the_first_model_is_a_slot_with_the_cores_next_to_it(machine, tmp_path, monkeypatch):
    python = machine(["nvidiactl"], [("H100", 0x18), ("T400", 0x20), ("H100", 0xC6)], cuda="13.0")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(2, 16)))
    for address, cores in {"0000:18:00.0": "0-3,8-11\n", "0000:c6:00.0": "0-15\n"}.items():
        (tmp_path / address).mkdir()
        (tmp_path / address / "local_cpulist").write_text(cores)

    assert [(slot.variables, slot.cores) for slot in slots(python)] == [
        ({"CUDA_VISIBLE_DEVICES": "GPU-u0"}, [2, 3, 8, 9, 10, 11]),
        ({"CUDA_VISIBLE_DEVICES": "GPU-u2"}, []),
    ]


def test_several_mig_instances_are_one_slot_that_keeps_the_users_variable(machine):
    python = machine(["nvidiactl"], [("NVIDIA H100 MIG 1g.10gb", 0x18)] * 2, cuda="13.0")

    assert [slot.variables for slot in slots(python)] == [{}]


@pytest.mark.parametrize(("visible", "expected"), [(None, ["0", "2"]), ("4,5,7", ["4", "7"])])
def test_amd_cards_are_chosen_among_the_visible_and_a_partitioned_one_is_one_slot(
    machine, monkeypatch, visible, expected
):
    python = machine(["kfd"], [("MI300X", 0x18), ("MI300X", 0x18), ("MI300X", 0xC6)], hip="7.0")
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    assert [slot.variables for slot in slots(python)] == [
        {"HIP_VISIBLE_DEVICES": index, "CUDA_VISIBLE_DEVICES": index} for index in expected
    ]
