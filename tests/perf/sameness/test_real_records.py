"""Real workers record a few of the planted changes. `benchmarks.same_program` has them all."""

import pytest

from benchmarks.same_program import harmless, in_graph, outside_graph
from benchmarks.same_program.plant import edit
from benchmarks.same_program.planted import proofs_of

pytestmark = pytest.mark.slow

# Each with whether it touches the cell, and how its program differs.
EXPECTED = {
    "unused_function_edited": (False, None),
    "renamed_local": (True, None),
    "new_file_is_tested_for": (True, "graph"),
    "index_values": (True, "weights"),
    "op_reads_another_module": (True, "outside"),
    "attention_backend_switch": (True, "settings"),
    "file_read_by_native_code": (True, "native"),
    "script_in_a_subprocess": (True, "subprocess"),
    "replaced_lowering": (True, "code"),
    "size_hint": (True, "graph"),
    "dispatch_key": (True, "code"),
    "module_returned_by_a_function": (True, "outside"),
    "constant_beside_an_optimiser": (True, None),
    "optimiser_default": (True, "graph"),
}
TRAINED = {"phase": "training", "optimizer": "adam", "backend": "aot_eager"}
MAXIMISING = "STEPS = 2\ntorch.optim.Adam.__init__.__kwdefaults__['maximize'] = True"
WITH_OPTIMISER = (
    edit("constant_beside_an_optimiser", harmless.BASE, "EXPORT_OPSET = 17", "EXPORT_OPSET = 18", case=TRAINED),
    edit("optimiser_default", harmless.BASE, "STEPS = 2", MAXIMISING, case=TRAINED),
)
# Only generated code calls its kernel. Which doubt it raises depends on the contents of an empty tensor.
HIDDEN_FROM_TRACING = "replaced_aten_kernel"


def test_a_harmless_change_is_the_same_program_and_a_slowdown_is_not(tmp_path):
    plants = [
        plant
        for each in (harmless, in_graph, outside_graph)
        for plant in each.PLANTS
        if plant.name in (*EXPECTED, HIDDEN_FROM_TRACING)
    ]
    plants += WITH_OPTIMISER

    found = zip(plants, proofs_of(plants, tmp_path, ("backed",)), strict=True)

    answers = {p.name: (bool(proof.touched), proof.difference and proof.difference.code) for p, (proof,) in found}
    assert answers.pop(HIDDEN_FROM_TRACING)[1] is not None
    assert answers == EXPECTED
