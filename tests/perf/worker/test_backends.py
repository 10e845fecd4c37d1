"""Exporters, the user's own function, precisions and sweeps."""

import pytest

from tests.perf.measure.trees import assert_proved, measure, measure_trees
from tests.perf.worker.features import exports_unbacked

SMALL = """
class Net(torch.nn.Linear):
    def forward(self, x):
        return {"hidden": super().forward(x).relu(), "kind": "net"}

def model():
    return Net(4, 8)
"""


@pytest.mark.parametrize("backend", ["aot_inductor", "onnxruntime"])
def test_one_export_serves_every_shape(tmp_path, backend):
    if backend == "onnxruntime":
        pytest.importorskip("onnxruntime")
    backed, unbacked = measure(tmp_path, SMALL, "backed", "unbacked", backend=backend, sweep={"batch": [1, 33]})

    if not exports_unbacked():
        assert (unbacked.status, unbacked.inputs) == ("skipped", None)
        assert "torch.export takes no shape spec" in unbacked.fault.message
    for sample in (backed, unbacked) if exports_unbacked() else (backed,):
        assert_proved(sample)
        assert sample.outputs[0].path == "output['hidden']"
        assert [(each.sizes["batch"], each.recompiled, each.failure) for each in sample.sweep] == [
            (1, False, None),
            (33, False, None),
        ]


def test_an_export_that_pins_a_size_is_specialized(tmp_path):
    pytest.importorskip("onnxruntime")
    source = "def model():\n    return lambda x: x + torch.ones(6, 4)"
    (sample,) = measure(tmp_path, source, "backed", backend="onnxruntime")

    assert (sample.shapes, sample.shapes_fault.message[:36]) == ("specialized", "`batch` was pinned to the constant 6")


def test_an_export_whose_result_hides_tensors_in_an_object_is_skipped_with_the_reason(tmp_path):
    source = """
class Cache:
    def __init__(self, keys):
        self.keys = keys

def model():
    return lambda x: (x.sin(), Cache(x.cos()))
"""
    (sample,) = measure(tmp_path, source, "backed", backend="aot_inductor")

    assert sample.status == "skipped"
    assert "returns tensors inside a `Cache`" in sample.fault.message


def test_at_batch_1_backed_mode_still_probes_its_other_sizes(tmp_path):
    source = """
def model():
    return lambda x: x.sin() if x.shape[1] < 12 else x.cos()

def inputs(batch, seq):
    return (torch.randn(batch, seq),)
"""
    settings = {"sizes": {"batch": 1, "seq": 8}, "dynamic": {"batch": {}, "seq": {}}}
    (sample,) = measure(tmp_path, source, "backed", **settings)

    assert sample.shapes == "partial"
    assert not any("Eager accepts no other" in note for note in sample.notes)


def test_a_sweep_says_where_it_compiled_again_and_a_failing_shape_costs_only_itself(tmp_path):
    source = "def model():\n    return lambda x: x + torch.ones(40, 4)[: x.shape[0]]"
    settings = {"sweep": {"batch": [1, 8, 50]}, "dynamic": {"batch": {"max": 40}}}
    backed, static = measure(tmp_path, source, "backed", "static", **settings)

    assert [each.recompiled for each in backed.sweep] == [True, False, False]
    assert [each.recompiled for each in static.sweep] == [True, True, False]
    assert [len(each.wall_ms) >= 3 for each in backed.sweep] == [True, True, False]
    assert backed.status == "ok" and backed.sweep[2].failure


def test_a_sweep_restores_the_arguments_that_a_call_changes(tmp_path):
    source = """
    def inputs(batch):
        return torch.randn(batch, 4), []

    def model():
        def step(x, cache):
            assert not cache
            cache.append(x)
            return x + 1
        return step
    """
    (sample,) = measure(tmp_path, source, "eager", sweep={"batch": [3]})

    assert [each.failure for each in sample.sweep] == [None]


def test_the_users_own_function_is_timed_and_checked_and_proved_where_it_compiles(tmp_path):
    trees = {
        "traced": SMALL + "def convert(model, inputs):\n    model(*inputs)\n    return lambda x: model(x)",
        "wrong": SMALL + "def convert(model):\n    return lambda x: model(x + 1)",
        "compiled": SMALL + "def convert(model):\n    return torch.compile(model, backend='eager')",
    }
    backed = measure_trees(tmp_path, trees, "backed", backend="case.py:convert")
    unbacked = measure_trees(tmp_path, trees, "unbacked", backend="case.py:convert")

    assert {tree: (each.shapes, each.accurate) for tree, each in backed.items()} == {
        "traced": (None, True),
        "wrong": (None, False),
        "compiled": ("verified", True),
    }
    assert (unbacked["traced"].status, unbacked["compiled"].shapes) == ("skipped", "verified")


@pytest.mark.parametrize("precision", [{"dtype": "bfloat16"}, {"autocast": "bfloat16"}])
def test_float64_tells_rounding_from_an_error_that_the_dtypes_tolerance_would_pass(tmp_path, precision):
    source = """
    class Net(torch.nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return {} if torch.compiler.is_compiling() else y

    def model():
        return Net(4, 64)
    """
    trees = {"rounded": source.format("y * 3 / 3"), "off": source.format("y * 1.03")}
    samples = measure_trees(tmp_path, trees, "backed", **precision)

    assert_proved(samples["rounded"])
    assert samples["rounded"].outputs[0].rtol == 0.05
    assert samples["off"].accurate is False
    assert "against float64" in samples["off"].accuracy_fault.message


def test_size_oblivious_mode_serves_size_1_and_auto_mode_may_compile_again(tmp_path):
    source = "def model():\n    return lambda x: x.sin()"
    oblivious, auto = measure(tmp_path, source, "size_oblivious", "auto", sweep={"batch": [8, 9, 1]})

    assert_proved(oblivious)
    assert [each.recompiled for each in oblivious.sweep] == [False, False, False]
    assert (auto.status, auto.shapes, auto.shapes_fault, auto.accurate) == ("ok", None, None, True)
    assert [each.recompiled for each in auto.sweep] == [True, False, True]


def test_call_overhead_is_the_time_outside_the_graphs_and_compile_phases_are_apart(tmp_path):
    source = """
    import time

    @torch.library.custom_op("case::slow", mutates_args=())
    def slow(x: torch.Tensor) -> torch.Tensor:
        time.sleep(0.03)
        return x.clone()

    slow.register_fake(torch.empty_like)

    def model():
        return lambda x: slow(x)
    """
    (sample,) = measure(tmp_path, source, "static", backend="inductor", metrics=["call_overhead"])

    # No clock's noise can undo the sleep, which is all inside the graph.
    assert 0 < sample.call_overhead_us / 1000 <= max(map(max, sample.turns_ms)) - 30
    assert sample.compile_cost.unit == "s"
    assert [phase for phase, cost in sample.compile_cost.phases.items() if cost > 0] == [
        "Dynamo",
        "AOTAutograd",
        "Inductor",
    ]
