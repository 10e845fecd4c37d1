import pytest

from drperf.perf.errors import InputError
from tests.perf.measure.trees import assert_proved
from tests.perf.suites.selecting import select, take


def test_the_matrix_keeps_its_implementations_and_takes_the_users_function_as_one_more():
    config = "backend: aot_eager\ncases: [{suite: matrix, only: t5-small, backend: 'mine.py:quantized'}]"
    cases = select(config, sizes={"batch": 1})

    assert {name: (case.backend, case.dtype, case.running_modes) for name, case in cases.items()} == {
        "t5-small[eager]": ("eager", "float32", ("eager",)),
        "t5-small[dynamo]": ("eager", "float32", ("backed",)),
        "t5-small[inductor]": ("inductor", "float32", ("backed",)),
        "t5-small[cudagraphs]": ("inductor", "float32", ()),
        "t5-small[max-autotune]": ("inductor", "float32", ("backed",)),
        "t5-small[aot_inductor]": ("aot_inductor", "float32", ("backed",)),
        "t5-small[onnx-fp32]": ("onnxruntime", "float32", ("backed",)),
        "t5-small[onnx-fp16]": ("onnxruntime", "float16", ("backed",)),
        "t5-small[quantized]": ("mine.py:quantized", "float32", ("backed",)),
    }
    assert cases["t5-small[cudagraphs]"].skipped == {"backed": "CUDA graphs need a GPU"}
    assert cases["t5-small[eager]"].sweep == {"batch": (1,), "seq": (16, 32, 33, 128, 256, 384, 512)}
    assert select(config, "cuda")["t5-small[cudagraphs]"].running_modes == ("backed",)


def test_a_phase_that_an_exporter_cannot_give_is_skipped_with_the_reason():
    (inference,) = select(suites=["vision"], only=["ViT"], backend="aot_inductor").values()
    (training,) = select(suites=["vision"], only=["ViT"], backend="aot_inductor", phase="training").values()

    assert inference.running_modes == ("backed", "unbacked")
    assert set(training.skipped.values()) == {"AOTInductor is for inference only"}


def test_a_users_own_case_with_a_slash_is_not_taken_for_a_hub_model():
    config = "cases: [{name: nets/small, model: 'm.py:m', inputs: 'm.py:i', sizes: {batch: [2, 4]}}]"

    assert list(select(config, only=["nets/small"])) == ["nets/small[batch=2]", "nets/small[batch=4]"]
    assert select(config, only=["acme/bert"])["acme/bert"].args == {"name": "acme/bert"}
    with pytest.raises(InputError, match="both a file and a class"):
        select(only=["path:model.py"])


def test_upstreams_form_of_a_model_runs_as_it_is(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "class Mine(torch.nn.Module):\n"
        "    def forward(self, x, table):\n"
        "        return x @ table\n"
        "    def get_example_inputs(self):\n"
        "        return torch.randn(3, 5), torch.randn(5, 2)\n"
    )
    chosen = {"only": [f"path:{tmp_path}/mine.py,class:Mine"], "backend": "eager"}
    own, resized = take(tmp_path, *select(**chosen).values(), *select(**chosen, sizes={"batch": 7}).values())

    assert_proved(own)
    assert (own.inputs, resized.inputs) == ("float32[3, 5], float32[5, 2]", "float32[7, 5], float32[5, 2]")


def test_a_model_in_a_folder_runs_with_its_own_weights(tmp_path):
    transformers = pytest.importorskip("transformers")
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=9, num_labels=1, **small))
    model.classifier.weight.data.zero_()
    model.classifier.bias.data.fill_(42)
    model.save_pretrained(tmp_path / "models/tiny")

    (sample,) = take(tmp_path, *select(only=["models/tiny"], backend="eager").values())

    assert_proved(sample)
    assert set(sample.outputs[0].values) == {42}


def test_a_pretrained_decoder_with_a_config_of_its_own_keeps_no_cache(tmp_path):
    transformers = pytest.importorskip("transformers")
    from drperf.perf.suites import pretrained

    small = transformers.T5Config(vocab_size=9, d_model=8, d_kv=8, d_ff=8, num_layers=1, num_heads=1)
    transformers.T5Model(small).save_pretrained(tmp_path)

    output = pretrained.model(str(tmp_path))(**pretrained.inputs(str(tmp_path), batch=2, seq=3))

    assert output.past_key_values is None


def test_the_vision_models_build_without_torchvision():
    torch = pytest.importorskip("torch")
    pytest.importorskip("transformers")
    from drperf.perf.suites import vision

    for case in select(suites=["vision"]).values():
        with torch.device("meta"):
            assert vision.model(**case.args, device="meta")(**vision.inputs(2)).logits.shape == (2, 1000)


def test_the_small_programs_are_dynamic_and_have_the_costs_that_their_suites_judge(tmp_path):
    cases = select(suites=["overhead", "compile_time"], backend="aot_eager", overrides={"args": {"steps": 3}})

    for case, sample in zip(cases.values(), take(tmp_path, *cases.values()), strict=True):
        assert_proved(sample)
        if case.suite == "overhead":
            assert sample.call_overhead_us > 0
        else:
            assert sample.compile_cost.unit in ("CPU s", "G instructions")
            assert sample.compile_work == sum(sample.compile_cost.phases.values()) > 0
