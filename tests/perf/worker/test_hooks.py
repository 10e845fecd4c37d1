"""A torch whose private parts have changed gives no result, and never a verdict on the tree."""

import os

import pytest

from tests.perf.measure.trees import measure

HEALTHY = "def model():\n    return lambda x: x + 1"
# Each change is made in a worker just before its hooks go in, and leaves torch itself working.
CHANGES = {
    "call_user_compiler": """
        source = inspect.getsource(output_graph.OutputGraph.compile_and_call_fx_graph)
        names = {}
        exec(textwrap.dedent(source).replace("self.call_user_compiler", "self.renamed"), vars(output_graph), names)
        output_graph.OutputGraph.renamed = output_graph.OutputGraph.call_user_compiler
        output_graph.OutputGraph.compile_and_call_fx_graph = names["compile_and_call_fx_graph"]
    """,
    "tensor_to_context": "hide(torch._guards.TracingContext, 'tensor_to_context')",
    "var_to_range": "hide(symbolic_shapes.ShapeEnv, 'var_to_range')",
    "mark_unbacked": "del torch._dynamo.decorators.mark_unbacked",
}
STARTUP = """
import inspect, sys, textwrap

def hide(owner, name):
    def get(self):
        if "worker/internals" in sys._getframe(1).f_code.co_filename:
            raise AttributeError(f"no attribute {name!r}")
        return vars(self)[name]
    setattr(owner, name, property(get, lambda self, value: vars(self).__setitem__(name, value)))

if "start.py" in " ".join(sys.orig_argv[:2]):
    import torch, torch._dynamo.output_graph as output_graph, torch.fx.experimental.symbolic_shapes as symbolic_shapes
    exec(textwrap.dedent(CHANGE))
"""


@pytest.mark.parametrize("name", CHANGES)
def test_a_renamed_private_name_is_named_as_the_machines_fault(tmp_path, name):
    (tmp_path / "sitecustomize.py").write_text(STARTUP.replace("CHANGE", repr(CHANGES[name])))

    (sample,) = measure(tmp_path, HEALTHY, "backed", env={"PYTHONPATH": os.fspath(tmp_path)})

    assert sample.fault.cause == "infrastructure"
    assert name in sample.fault.message


def test_a_guard_from_inside_torch_keeps_the_line_that_torch_gives_it(tmp_path):
    source = """
    class Attend(torch.nn.MultiheadAttention):
        def forward(self, x):
            half = x[..., :16]
            return super().forward(half, half, half, need_weights=False)[0]

    def model():
        return Attend(16, 2, batch_first=True)

    def inputs(batch):
        return (torch.randn(batch, 6, 32),)
    """
    (unbacked,) = measure(tmp_path, source, "unbacked", backend="inductor")

    assert unbacked.fault.file == "torch/_inductor/ir.py"
    assert "recorder.py" not in unbacked.fault.model_dump_json()
