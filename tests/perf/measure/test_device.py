import sys

import pytest

from drperf.perf.errors import InputError
from drperf.perf.measure import device

OLD_DRIVER = """
import types, warnings
version = types.SimpleNamespace(cuda="13.0")
warn = lambda: bool(warnings.warn("The driver is too old."))
cuda = types.SimpleNamespace(device_count=lambda: 1, is_available=warn)
"""


def test_a_machine_with_a_driver_that_torch_cannot_use_measures_its_cpu_only_when_asked(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text(OLD_DRIVER)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(device, "_DRIVER_FILES", (str(tmp_path),))

    assert device.find_device("cpu", str(python)) == "cpu"
    for requested in (None, "cuda"):
        with pytest.raises(InputError, match=r"sees no GPU: The driver is too old\. To measure the CPU, give --device"):
            device.find_device(requested, str(python))
