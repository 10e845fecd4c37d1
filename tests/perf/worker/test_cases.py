"""Ordinary cases that break a simple harness."""

import pytest

from tests.perf.measure.trees import assert_proved, measure, measure_trees, write_tree


def test_a_llama_decode_step_with_a_dynamic_cache(tmp_path):
    pytest.importorskip("transformers")
    source = """
    from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM

    def config():
        return LlamaConfig(
            vocab_size=64, hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
        )

    def model():
        return LlamaForCausalLM(config())

    def inputs(batch, past):
        cache = DynamicCache(config=config())
        cache.update(torch.randn(batch, 2, past, 16), torch.randn(batch, 2, past, 16), 0)
        return {
            "input_ids": torch.randint(64, (batch, 1)),
            "attention_mask": torch.ones(batch, past + 1, dtype=torch.long),
            "past_key_values": cache,
        }
    """
    sizes = {"sizes": {"batch": 2, "past": 7}, "dynamic": {"batch": {}, "past": {}}}
    for sample in measure(tmp_path, source, "backed", "unbacked", backend="inductor", **sizes):
        assert_proved(sample)
        shapes = {output.path: output.shape for output in sample.outputs}
        assert shapes["inputs['past_key_values'].layers[0].keys"] == (2, 2, 8, 16)


def test_derived_lengths_at_batch_1_inside_the_users_own_package_named_perf(tmp_path):
    write_tree(tmp_path / "tree", "GAIN = 3", "perf/case.py")
    source = """
    from perf.case import GAIN
    from .case import GAIN as SAME

    def model():
        return lambda beams, keys, mask: beams.view(-1, 16).sum(1) * GAIN + (keys * SAME + mask[:, 1:]).sum(1)

    def inputs(batch, past):
        return torch.randn(batch * 4, 4), torch.randn(batch, past), torch.randn(batch, past + 1)
    """
    sizes = {"sizes": {"batch": 1, "past": 4}, "dynamic": {"batch": {}, "past": {"max": 64, "check": [48]}}}
    for sample in measure(tmp_path, source, "backed", "unbacked", file="perf/bench.py", backend="inductor", **sizes):
        assert_proved(sample)
        assert sample.inputs == "float32[4, 4], float32[1, 4], float32[1, 5]"
        assert sample.imported["model"] == "perf/bench.py"
    assert {file.name for file in tmp_path.rglob("*")} == {"tree", "perf", "case.py", "bench.py"}


def test_state_is_restored_and_checked_and_sizes_that_eager_rejects_are_dropped(tmp_path):
    source = """
    import dataclasses

    @dataclasses.dataclass(frozen=True)
    class Cache:
        seen: torch.Tensor
        phases: torch.Tensor
        slots: torch.Tensor

    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))
            self.register_buffer("positions", torch.randn(8, 4))
            self.steps = 0

        def forward(self, x, cache):
            assert not self.training and not torch.is_grad_enabled() and self.steps == 0
            torch._assert_async(self.calls + cache.seen[0] == 0)
            self.steps += 1
            self.calls += 1
            cache.seen.add_(WRITTEN)
            return x + self.positions[torch.arange(x.shape[0])]

    def model():
        return Counter()

    def inputs(batch, width):
        return torch.randn(batch, width), Cache(torch.zeros(2), torch.ones(1, dtype=torch.cfloat), torch.arange(3))
    """
    trees = {
        "right": source.replace("WRITTEN", "1"),
        "wrong": source.replace("WRITTEN", "2 if torch.compiler.is_compiling() else 1"),
    }
    samples = measure_trees(tmp_path, trees, "backed", dtype="float64", args={"width": 4})

    assert_proved(samples["right"])
    assert samples["right"].inputs == "float64[6, 4], float64[2], complex64[1], int64[3]"
    assert [output.path for output in samples["right"].outputs] == ["output", "inputs[1].seen", "model.calls"]
    assert samples["wrong"].accuracy_fault.message.startswith("inputs[1].seen differs from eager")


def test_training_checks_gradients(tmp_path):
    source = """
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.slope = SLOPE
            return x * 2

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.slope

    def model():
        layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout(0.5)).eval()
        return lambda x: Double.apply(layers(x)).softmax(-1)
    """
    trees = {
        "right": source.replace("SLOPE", "2"),
        "wrong": source.replace("SLOPE", "3 if torch.compiler.is_compiling() else 2"),
    }
    samples = measure_trees(tmp_path, trees, "unbacked", phase="training", backend="aot_eager")

    assert_proved(samples["right"])
    assert samples["wrong"].accuracy_fault.message.startswith("model.layers.0.weight.grad differs from eager")


def test_an_entry_is_timed_while_its_target_is_compiled_and_a_reference_judges_it(tmp_path):
    source = """
    calls = []

    class Pipeline(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = torch.nn.Linear(4, 4)

        def generate(self, x):
            calls.append(1)
            assert len(calls) == 1 and not torch.compiler.is_compiling() and x.dtype == torch.float16
            assert torch._dynamo.config.recompile_limit == 5
            return self.encoder(x.float().repeat(2, 1))

    def model():
        return Pipeline()

    def inputs(batch, device, dtype):
        return {"x": torch.randn(batch, 4, device=device).half()}

    def reset(model):
        calls.clear()

    def reference(model, x):
        return model.encoder(x.float().repeat(2, 1)) + 1
    """
    (sample,) = measure(
        tmp_path,
        source,
        "unbacked",
        entry="generate",
        compile={"target": "encoder"},
        reset="case.py:reset",
        torch_config={"dynamo.recompile_limit": 5},
        accuracy={"reference": "case.py:reference"},
    )

    assert (sample.fault, sample.shapes, sample.graphs) == (None, "verified", 1)
    assert sample.accuracy_fault.message.startswith("output differs from the reference")


def test_a_callable_that_compiles_itself_is_timed_unproved_and_accuracy_can_be_skipped(tmp_path):
    source = """
    def model():
        return torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")
    """
    (checked,) = measure(tmp_path, source, "unbacked", compile=False)
    (skipped,) = measure(tmp_path, source, "static", accuracy={"skip": "it is approximate"})

    assert (checked.status, checked.shapes, checked.graphs, checked.accurate) == ("ok", None, 1, False)
    assert (skipped.status, skipped.shapes, skipped.accurate) == ("ok", None, None)
    assert skipped.notes == ("Outputs were not checked: it is approximate",)


@pytest.mark.cuda
def test_on_a_gpu(tmp_path):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    source = """
    def model():
        return torch.nn.Sequential(torch.nn.Linear(4, 4096), torch.nn.GELU())
    """
    for sample in measure(tmp_path, source, "backed", "unbacked", device="cuda", backend="inductor"):
        assert_proved(sample)
        assert sample.memory_mb > 0
        assert sample.program.index_bits in (32, 64)


def test_a_name_that_no_function_takes_is_noted_and_a_misspelt_one_is_refused(tmp_path):
    source = "def model(width=4):\n    return torch.nn.Linear(4, width)"

    (noted,) = measure(tmp_path, source, "eager", args={"depth": 2})
    (refused,) = measure(tmp_path, source, "eager", args={"widht": 2})

    assert noted.status == "ok" and "`depth`" in noted.notes[0]
    assert (refused.fault.cause, refused.fault.key) == ("bad_case", "args")
    assert "Did you mean `width`?" in refused.fault.message
