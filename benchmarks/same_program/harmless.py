"""Changes that leave the program the same."""

from benchmarks.same_program.plant import Plant, custom_op, edit, source, tree

BASE = tree(
    '''
    STEPS = 2
    EXPORT_OPSET = 17


    class Net(torch.nn.Module):
        """Scales and smooths a signal."""

        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.rand(16384))

        def forward(self, x):
            scaled = x * self.weight
            return refine(scaled, STEPS)


    def describe(net):
        return type(net).__name__
    ''',
    model="Net()",
) | {
    "README.md": "# Smoothing\n",
    "decoder.py": source("from work import refine", "def decode(x):\n    return refine(x, 3)"),
}

PLANTS = (
    Plant("docs", BASE, {"README.md": "# Smoothing\n\nSee docs/usage.md.\n", "docs/usage.md": "Call `model()`.\n"}),
    # `refine` runs outside the graph here, and the comment moves its lines.
    edit(
        "comment", tree(custom_op("refine(x, 2)")), "    for _ in", "    # Each step shrinks the signal.\n    for _ in"
    ),
    edit("docstring", BASE, "Scales and smooths a signal.", "Scale a signal.\n\n    Then smooth it.\n    "),
    edit("reformatted", BASE, "refine(scaled, STEPS)", "refine(\n            scaled,\n            STEPS,\n        )"),
    edit("unused_function_edited", BASE, "type(net).__name__", "repr(net).lower()"),
    edit("unused_function_added", BASE, "def refine", "def sharpen(x):\n    return x.asin()\n\n\ndef refine"),
    Plant(
        "new_test_file",
        BASE,
        {"tests/test_work.py": source("from work import refine", "def test_no_steps():\n    assert refine(1, 0) == 1")},
    ),
    Plant("renamed_local", BASE, {"case.py": BASE["case.py"].replace("scaled", "weighted")}),
    edit(
        "helper_extracted",
        BASE,
        "x.sin()\n    return x\n",
        "step(x)\n    return x\n\n\ndef step(x):\n    return x.sin()\n",
    ),
    edit("type_annotation", BASE, "forward(self, x):", "forward(self, x: torch.Tensor) -> torch.Tensor:"),
    edit("unrelated_model", BASE, "refine(x, 3)", "refine(x, 12)"),
    edit("unused_constant", BASE, "EXPORT_OPSET = 17", "EXPORT_OPSET = 18"),
)
