"""Lengths that depend on each other, and models that declare their own unbacked sizes."""

import pytest

from tests.perf.measure.trees import assert_proved, measure, measure_trees
from tests.perf.worker.features import exports_unbacked, has_spec_decorator, has_specs

RELATED = """
from torch.fx.experimental.symbolic_shapes import ShapeEnv

def inputs(batch):
    assert ShapeEnv.create_symbol.__name__ == "create_symbol" or MAY_PATCH
    return {"x": torch.randn(batch, 4), "more": [None, {"y": torch.randn(batch + 1, 4)}]}

def model():
    def forward(x, more):
        y = more[1]["y"]
        total = (x + y[1:] if FIRST.shape[0] <= 65 and 2 <= x.shape[0] < y.shape[0] else x).sum(0)
        BETWEEN
        return total + 1
    return forward
"""
OWN_SPEC = """
from torch.fx.experimental.dynamic_spec import ShapeVar, TensorSpec, dynamic_spec

class Net(torch.nn.Linear):
    @dynamic_spec({"x": TensorSpec([ShapeVar("batch"), None])})
    def forward(self, x):
        return super().forward(x)

def model():
    return Net(4, 4)
"""


def related(first, between="", may_patch=False):
    return RELATED.replace("FIRST", first).replace("BETWEEN", between).replace("MAY_PATCH", str(may_patch))


def test_unbacked_sizes_know_their_bounds_and_relations_and_torch_is_patched_only_where_no_spec_serves(tmp_path):
    trees = {first: related(first, may_patch=not has_specs()) for first in "xy"}
    trees |= {f"{first}_broken": related(first, "print(end='')", may_patch=True) for first in "xy"}

    samples = measure_trees(tmp_path, trees, "unbacked", dynamic={"batch": {"min": 2, "max": 64}}, backend="aot_eager")

    for name, sample in samples.items():
        assert_proved(sample)
        assert sample.notes == ()  # a probe whose `inputs` met the patch would be noted as rejected
        assert (sample.graphs, sample.graph_breaks) == ((2, 1) if "broken" in name else (1, 0))


def test_a_model_with_its_own_spec_is_never_backed(tmp_path):
    if not has_spec_decorator():
        pytest.skip("this torch has no @dynamic_spec")
    backed, oblivious, unbacked, static = measure(
        tmp_path, OWN_SPEC, "backed", "size_oblivious", "unbacked", "static", sweep={"batch": [9]}
    )

    assert (backed.status, oblivious.status) == ("skipped", "skipped")
    assert "@dynamic_spec" in backed.fault.message
    assert_proved(unbacked)
    assert (static.accurate, static.sweep[0].recompiled) == (True, True)


def test_an_unbacked_export_names_the_branch_that_it_cannot_decide(tmp_path):
    if not exports_unbacked():
        pytest.skip("this torch cannot export unbacked sizes")
    source = "def model():\n    return lambda x: x + 1 if x.shape[0] < 9 else x"
    (sample,) = measure(tmp_path, source, "unbacked", backend="aot_inductor")

    fault = sample.fault
    assert (fault.cause, fault.expression, fault.place) == ("data_dependent", "u0 < 9", "case.py:7")
