import subprocess
import sys

import pytest
import yaml

from perf.errors import InputError
from perf.suites.catalog import suite_entries


def test_the_catalog_imports_no_torch():
    script = "import sys, perf.suites.catalog, perf.measure.bench; assert 'torch' not in sys.modules"

    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_unknown_suite_lists_the_known_ones():
    with pytest.raises(InputError, match="huggingface"):
        suite_entries("hugginface", "cpu")


def test_gpu_batch_sizes_are_those_of_pytorchs_benchmark(shared_data):
    lines = (shared_data / "pytorch/huggingface_models_list.txt").read_text().splitlines()
    listed = dict(line.split(",") for line in lines)
    divisors = yaml.safe_load((shared_data / "pytorch/huggingface.yaml").read_text())["batch_size"]["divisors"]

    for entry in suite_entries("huggingface", "cuda"):
        assert entry["sizes"]["batch"] == int(listed[entry["name"]]) // divisors[entry["name"]]


@pytest.mark.parametrize("entry", suite_entries("huggingface", "cpu"), ids=lambda entry: entry["name"])
def test_each_model_builds_offline_and_layers_sets_its_depth(entry):
    torch = pytest.importorskip("torch")
    pytest.importorskip("transformers")
    from perf.suites import huggingface

    args, sizes = entry["args"], entry["sizes"]
    with torch.device("meta"):
        model = huggingface.model(**args, layers=3)
    inputs = huggingface.inputs(args["architecture"], args["config"], sizes["batch"], sizes["seq"])

    assert {getattr(model.config, key) for key in args["depth_keys"]} == {3}
    assert all(key in type(model.config)().to_dict() for key in args["depth_keys"])
    assert inputs["input_ids"].shape == (sizes["batch"], sizes["seq"])
    assert inputs["input_ids"].max() < model.config.vocab_size
