import subprocess
import sys

import pytest
import yaml

from drperf.perf.config import Policy, Selection, select_cases
from drperf.perf.suites.huggingface_models import SKIPPED_UPSTREAM


def cases(device, **selection):
    return select_cases(Policy(), Selection(suites=["huggingface"], **selection), device)


def all_cases():
    return [*cases("cuda"), *cases("cuda", only=SKIPPED_UPSTREAM)]


def test_the_catalog_imports_no_torch():
    script = (
        "import sys, drperf.perf.suites.catalog, drperf.perf.measure.round_runner; assert 'torch' not in sys.modules"
    )

    subprocess.run([sys.executable, "-c", script], check=True)


def test_it_has_every_non_generative_model_of_pytorchs_benchmark_at_its_batch_size(shared_data):
    lines = (shared_data / "pytorch/huggingface_models_list.txt").read_text().splitlines()
    listed = dict(line.split(",") for line in lines if "/" not in line)
    divisors = yaml.safe_load((shared_data / "pytorch/huggingface.yaml").read_text())["batch_size"]["divisors"]

    assert {case.name: case.sizes["batch"] for case in all_cases()} == {
        name: int(batch) // divisors.get(name, 1) for name, batch in listed.items()
    }


def test_a_gpu_leaves_out_what_upstream_skips(shared_data):
    skipped = yaml.safe_load((shared_data / "pytorch/huggingface.yaml").read_text())["skip"]["all"]
    everything = {case.name for case in cases("cpu")}

    assert everything - {case.name for case in cases("cuda")} == everything & set(skipped)


def test_a_gpu_runs_a_skipped_model_that_is_named():
    assert {case.name for case in cases("cuda", only=["GPTJ*"])} == {"GPTJForCausalLM", "GPTJForQuestionAnswering"}


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_each_model_builds_offline_and_layers_sets_its_depth(case):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    from drperf.perf.suites import huggingface

    shallow, deep = (huggingface.model(**case.args, layers=layers, device="meta") for layers in (1, 3))
    inputs = huggingface.inputs(case.args["architecture"], case.args["config"], 2, case.sizes["seq"])
    default = type(deep.config)()

    assert {getattr(deep.config, key) for key in case.args["depth_keys"]} == {3}
    assert all(key in default.to_dict() for key in case.args["depth_keys"])
    assert case.name == "DistillGPT2" or getattr(default, case.args["depth_keys"][-1]) == case.sizes["layers"]
    assert case.name.startswith("Albert") or deep.num_parameters() > shallow.num_parameters()  # it shares its layers
    assert inputs["input_ids"].max() < deep.config.vocab_size
