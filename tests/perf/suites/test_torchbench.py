import sys
import unittest
from pathlib import Path

import pytest

from drperf.perf.errors import InputError
from tests.perf.measure.trees import assert_proved
from tests.perf.suites.selecting import select, take

torch = pytest.importorskip("torch")
from drperf.perf.suites import torchbench  # noqa: E402

# What the suite relies on in TorchBench, with its habits: it replaces the seeding, and reads files of the checkout.
MODEL = """
import pathlib
import torch

class Model:
    def __init__(self, test, device, batch_size=None, extra_args=[]):
        if device != "cpu":
            raise NotImplementedError("it needs a CPU")
        torch.manual_seed = lambda *_: torch.default_generator.manual_seed(1337)
        width = int(pathlib.Path(f"data/{self.name}").read_text())
        self.model = torch.nn.GRUCell(width, 3) if test == "eval" else torch.nn.Identity()
        self.example_inputs = (torch.randn(2 * (batch_size or 7), width),)

    def get_module(self):
        return self.model, self.example_inputs
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A stand-in for a clone of TorchBench."""
    files = {
        "torchbenchmark/__init__.py": "",
        "torchbenchmark/models/dcgan/__init__.py": MODEL,
        "torchbenchmark/models/dlrm/__init__.py": "import a_package_of_its_own",
        "torchbenchmark/canary_models/mine/__init__.py": MODEL,
        "data/dcgan": "5",
        "data/mine": "4",
    }
    for name, text in files.items():
        (tmp_path / "benchmark" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "benchmark" / name).write_text(text)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield str(tmp_path / "benchmark")
    for name in [name for name in sys.modules if name.startswith("torchbenchmark")]:
        del sys.modules[name]


def test_a_model_is_proved_on_the_inputs_that_its_own_class_makes_for_each_batch(checkout, tmp_path):
    (tmp_path / "tree").mkdir()
    config = f"cases: [{{suite: torchbench, only: canary_models/mine, args: {{checkout: '{checkout}'}}}}]"

    (sample,) = take(tmp_path / "tree", *select(config, backend="eager", sizes={"batch": 3}).values())

    assert_proved(sample)
    assert sample.inputs == "float32[6, 4]"


def test_training_asks_torchbench_for_its_training_model():
    for phase, test in (("inference", "eval"), ("training", "train")):
        (case,) = select(f"cases: [{{suite: torchbench, only: dcgan, phase: {phase}}}]").values()
        assert case.args == {"folder": "models/dcgan", "test": test}


def test_building_leaves_the_working_directory_and_the_seeding_as_they_were(checkout):
    before = Path.cwd(), torch.manual_seed

    assert isinstance(torchbench.model("models/dcgan", "train", "cpu", checkout), torch.nn.Identity)
    assert (Path.cwd(), torch.manual_seed) == before


def test_a_checkout_on_the_import_path_needs_no_setting(checkout):
    with pytest.raises(FileNotFoundError, match=r"Clone pytorch/benchmark, and give -c args\.checkout=PATH"):
        torchbench.model("models/dcgan", "eval", "cpu")
    sys.path.append(checkout)

    first, second = (torchbench.inputs("models/dcgan", "eval", "cpu")[0] for _ in range(2))

    assert first.shape == (14, 5) and torch.equal(first, second) and first.data_ptr() != second.data_ptr()


@pytest.mark.parametrize(
    ("folder", "device", "error", "message"),
    [
        ("models/dcgan", "cuda", unittest.SkipTest, "does not run models/dcgan here: it needs a CPU"),
        ("models/yolov3", "cpu", unittest.SkipTest, "has no torchbenchmark/models/yolov3"),
        ("models/dlrm", "cpu", ModuleNotFoundError, "'a_package_of_its_own'. Run `python install.py dlrm`"),
    ],
)
def test_a_model_that_cannot_run_says_why(checkout, folder, device, error, message):
    with pytest.raises(error, match=message):
        torchbench.model(folder, "eval", device, checkout)


def test_a_folder_that_is_no_checkout_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"has no torchbenchmark/\. Set `args\.checkout`"):
        torchbench.model("models/dcgan", "eval", "cpu", str(tmp_path))


def test_a_model_gets_its_own_batch_size_on_a_gpu_and_one_that_is_fixed_is_static():
    on_gpu, on_cpu = (select(device=device, suites=["torchbench"]) for device in ("cuda", "cpu"))

    assert (on_gpu["dcgan"].sizes, on_cpu["dcgan"].sizes) == ({"batch": 256}, {"batch": 2})
    assert (on_cpu["drq"].sizes, on_cpu["drq"].modes) == ({}, ("static",))
    with pytest.raises(InputError, match="Did you mean `resnet18`"):
        select(suites=["torchbench"], only=["resnet18x"])
