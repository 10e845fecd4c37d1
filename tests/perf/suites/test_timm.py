import importlib
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.perf.suites.selecting import select

# timm is kept beside the environment's packages: a torchvision that cannot be imported also breaks transformers.
TIMM = Path(sys.prefix) / "timm"
HALVED_UPSTREAM = ("beit_base", "deit_base_distilled", "mobilevit_s", "swin_base")
BUILD_ALL = """
import json, sys, unittest
from drperf.perf.suites import timm_classifiers as suite

found = {}
for name, (stack, layers) in json.load(sys.stdin).items():
    model = suite.model(name, "meta")
    pixels = (model.pretrained_cfg.get("test_input_size") or model.pretrained_cfg["input_size"])[-1]
    depths = stack and [len(each.get_submodule(stack)) for each in (model, suite.model(name, "meta", stack, layers))]
    found[name] = [pixels, depths]
try:
    suite.model("resnet19", "meta")
except unittest.SkipTest as reason:
    print(json.dumps([found, str(reason)]))
"""


def test_it_has_pytorchs_list_at_its_batch_sizes(shared_data):
    listed = dict(map(str.split, (shared_data / "pytorch/timm_models_list.txt").read_text().splitlines()))

    assert {name: case.sizes["batch"] for name, case in select(device="cuda", suites=["timm"]).items()} == {
        name: int(batch) // (2 if name.startswith(HALVED_UPSTREAM) else 1) for name, batch in listed.items()
    }


@pytest.mark.skipif(not (TIMM.is_dir() or importlib.util.find_spec("timm")), reason="timm is not installed")
def test_each_model_builds_offline_with_its_own_image_size_and_depth_on_a_gpu_and_two_layers_on_a_cpu():
    on_gpu, on_cpu = (select(device=device, suites=["timm"]) for device in ("cuda", "cpu"))
    stacks = {name: (case.args.get("stack"), case.sizes.get("layers")) for name, case in on_cpu.items()}
    import_path = os.pathsep.join(map(str, [Path(__file__).parent / "any_torchvision", TIMM]))
    variables = {**os.environ, "PYTHONPATH": import_path, "HF_HUB_OFFLINE": "1"}

    printed = subprocess.check_output(
        [sys.executable, "-c", BUILD_ALL], input=json.dumps(stacks).encode(), env=variables
    )

    found, skipped = json.loads(printed)
    assert found == {
        name: [{**case.args, **case.sizes}["pixels"], case.sizes.get("layers") and [case.sizes["layers"], 2]]
        for name, case in on_gpu.items()
    }
    assert skipped.endswith("has no resnet19")


@pytest.mark.parametrize(
    "error", ["ModuleNotFoundError('No module named timm')", "RuntimeError('no torchvision::nms')"]
)
def test_a_missing_or_broken_timm_is_named_with_what_to_install(error, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    (tmp_path / "timm.py").write_text(f"raise {error}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "timm", raising=False)

    with pytest.raises(ImportError, match=r"timm cannot be imported \([Nn]o .*\)\. Install drperf\[timm\]"):
        importlib.import_module("drperf.perf.suites.timm_classifiers")
