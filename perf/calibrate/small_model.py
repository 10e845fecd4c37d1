"""The built-in case, which needs no repository."""

import shutil
from pathlib import Path

from drperf.perf.config import Selection, select_cases
from drperf.perf.config.schema import CaseSettings, Policy
from drperf.perf.measure.device_kind import DeviceKind, GpuKind
from drperf.perf.model.case import Case

NAME = "small-model"
_SOURCE = Path(__file__).resolve().parents[1] / "suites" / "calibration.py"
# The other settings may name a user's own sizes, arguments or files.
_SETTINGS = {"metrics", "thresholds", "torch_config", "env", "matmul_precision"}


def small_case(selection: Selection, device: DeviceKind, folder: Path) -> Case:
    """Writes the model into `folder`, and returns its case under those of the command's options that apply to it."""
    shutil.copy(_SOURCE, folder / "small.py")
    # A call should take about a millisecond.
    batch, width = (1024, 2048) if isinstance(device, GpuKind) else (64, 256)
    entry = {"name": NAME, "model": "small.py:model", "inputs": "small.py:inputs", "dynamic": ["batch"]}
    policy = Policy.model_validate({"cases": [entry | {"sizes": {"batch": batch}, "args": {"width": width}}]})
    overrides = {name: value for name, value in selection.overrides.given().items() if name in _SETTINGS}
    flags = selection.model_dump(include={"modes", "dtype", "autocast", "phase"})
    backend = None if ":" in (selection.backend or "") else selection.backend
    own = Selection(**flags, backend=backend, overrides=CaseSettings.model_validate(overrides))
    return select_cases(policy, own, device.name, "the small model")[0]
