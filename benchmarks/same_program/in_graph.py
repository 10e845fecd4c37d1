"""Slowdowns inside the compiled program. They differ in how the change reaches it."""

import random
import struct
from pathlib import Path

from benchmarks.same_program.plant import REFINE, Plant, edit, forward, source, tree

NET = """
    class Net(torch.nn.Module):
        steps = 1

        def forward(self, x):
            return refine(x, self.steps)
    """


def weighted(weight: str, expression: str) -> str:
    """Return the source of a module `Net` with one parameter, whose `forward` returns `expression`."""
    return f"""
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter({weight})

            def forward(self, x):
                return {expression}
        """


def save_weights(checkout: Path) -> None:
    """Write `weights.bin`: the same random float32 values on each side, times the number in `scale.txt`."""
    scale, draw = float((checkout / "scale.txt").read_text()), random.Random(0)
    (checkout / "weights.bin").write_bytes(struct.pack("16384f", *(scale * draw.uniform(1, 2) for _ in range(16384))))


PLANTS = (
    edit("edited_forward", tree(forward("x.sin()")), "return x.sin()", "return x.sin().sin().sin()"),
    edit(
        "indented_into_a_loop",
        tree("""
            def forward(x):
                for _ in range(4):
                    x = x * 0.5
                x = refine(x, 1)
                return x
            """),
        "    x = refine",
        "        x = refine",
    ),
    edit("helper_in_another_module", tree(forward("refine(x, 1)")), "range(steps)", "range(steps + 3)"),
    edit("module_constant", tree("STEPS = 1", forward("refine(x, STEPS)")), "STEPS = 1", "STEPS = 4"),
    edit(
        "default_argument",
        tree("def smooth(x, *, steps=1):\n    return refine(x, steps)", forward("smooth(x)")),
        "steps=1",
        "steps=4",
    ),
    edit("class_attribute", tree(NET, model="Net()"), "steps = 1", "steps = 4"),
    edit(
        "yaml_config",
        tree(
            """
            import yaml

            with open("config.yml") as file:
                CONFIG = yaml.safe_load(file)
            """,
            forward('refine(x, CONFIG["steps"])'),
        )
        | {"config.yml": "steps: 1\n"},
        "steps: 1",
        "steps: 4",
    ),
    edit(
        "added_decorator",
        tree(
            """
            import functools

            def twice(function):
                @functools.wraps(function)
                def wrapper(x):
                    return function(function(x))

                return wrapper
            """,
            forward("refine(x, 2)"),
        ),
        "def forward",
        "@twice\ndef forward",
    ),
    # The head only adds a method. Every function that the base ran keeps its text.
    edit(
        "subclass_override",
        tree(NET, 'class Encoder(Net):\n    name = "encoder"', model="Encoder()"),
        'name = "encoder"',
        'name = "encoder"\n\n    def forward(self, x):\n        return refine(x, 4)',
    ),
    # Dynamo traces `fused`, but the interpreter never runs it.
    edit(
        "only_while_compiling",
        tree(
            "def fused(x):\n    return torch.sin(x)",
            forward("fused(x) if torch.compiler.is_compiling() else refine(x, 1)"),
        ),
        "torch.sin(x)",
        "torch.sin(x).asin().sin()",
    ),
    edit(
        "dtype_from_an_annotation",
        tree(
            """
            class Precision:
                compute: torch.FloatTensor

            DTYPE = Precision.__annotations__["compute"].dtype
            """,
            forward("refine(x.to(DTYPE), 2).float()"),
        ),
        "FloatTensor",
        "DoubleTensor",
    ),
    # In both stride plants the shapes and values stay the same.
    edit(
        "weight_strides",
        tree(weighted("torch.randn(16384, 16)[:, 0].contiguous()", "(x * self.weight).sum(1)"), model="Net()"),
        ".contiguous()",
        "",
    ),
    edit(
        "input_strides",
        tree(forward("x.sum(1)"), inputs="torch.randn(batch, 16384, 16)[:, :, 0].contiguous()"),
        ".contiguous()",
        "",
    ),
    # sin takes a slow path for large arguments. Denormals would not do: some CPUs multiply them at full speed.
    edit(
        "weight_values_in_a_file",
        tree(
            weighted('torch.from_file("weights.bin", size=16384).clone()', "refine(x * self.weight, 1)"),
            model="Net()",
        )
        | {"scale.txt": "1e0\n"},
        "1e0",
        "1e6",
        build=save_weights,
    ),
    edit(
        "index_values",
        tree(
            """
            class Lookup(torch.nn.Module):
                def __init__(self):
                    super().__init__()
                    self.register_buffer("table", torch.randn(1 << 22))
                    self.register_buffer("index", torch.randint(1 << 10, (1 << 17,)))

                def forward(self, x):
                    return x * self.table[self.index].sum()
            """,
            model="Lookup()",
            inputs="torch.randn(batch, 16)",
        ),
        "1 << 10",
        "1 << 22",
    ),
    edit(
        "backward_only",
        tree(
            """
            class Sine(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x):
                    ctx.save_for_backward(x)
                    return x.sin()

                @staticmethod
                def backward(ctx, grad):
                    (x,) = ctx.saved_tensors
                    return grad * x.cos()
            """,
            weighted("torch.rand(16384)", "Sine.apply(x * self.weight)"),
            model="Net()",
        ),
        "x.cos()",
        "x.double().cos().acos().cos().float()",
        case={"phase": "training"},
    ),
    edit(
        "inductor_config_at_import",
        tree("import torch._inductor.config as config", forward("refine(x, 1)")),
        "as config",
        "as config\n\nconfig.cpp.simdlen = 1",
    ),
    edit(
        "custom_inductor_pass",
        tree(
            """
            import torch._inductor.config as config

            def widen(graph):
                convert = torch.ops.prims.convert_element_type.default
                for node in graph.find_nodes(op="call_function", target=torch.ops.aten.cos.default):
                    with graph.inserting_before(node):
                        wide = graph.call_function(convert, (node.args[0], torch.float64))
                        result = graph.call_function(node.target, (wide,))
                    node.target, node.args = convert, (result, torch.float32)

            config.post_grad_custom_post_pass = widen
            """,
            forward("refine(x, 2)"),
        ),
        "aten.cos",
        "aten.sin",
    ),
    Plant(
        "replaced_lowering",
        tree("import backend", forward("refine(x, 1)")) | {"backend.py": ""},
        {
            "backend.py": source("""
                import torch
                from torch._inductor.lowering import lowerings, to_dtype

                sin = lowerings[torch.ops.aten.sin.default]

                def precise_sin(x):
                    return to_dtype(sin(to_dtype(x, torch.float64)), x.get_dtype())

                lowerings[torch.ops.aten.sin.default] = precise_sin
                """)
        },
    ),
    edit(
        "edited_decomposition",
        tree(
            """
            from torch._inductor import decomposition

            def sin(x):
                return torch.cos(x - torch.pi / 2)

            decomposition.decompositions[torch.ops.aten.sin.default] = sin
            decomposition.fast_random_decomps.cache_clear()
            """,
            forward("refine(x, 1)"),
        ),
        "torch.cos(x - torch.pi / 2)",
        "torch.cos(x.double() - torch.pi / 2).to(x.dtype)",
    ),
    Plant(
        "package_shadows_a_module",
        tree(forward("refine(x, 1)")),
        {"work/__init__.py": REFINE.replace("range(steps)", "range(steps + 3)")},
    ),
    Plant(
        "new_file_is_tested_for",
        tree('import os\n\nSTEPS = 4 if os.path.exists("PRECISE") else 1', forward("refine(x, STEPS)")),
        {"PRECISE": ""},
    ),
    Plant(
        "globbed_folder",
        tree('import glob\n\nSTAGES = len(glob.glob("stages/*.md"))', forward("refine(x, STAGES)"))
        | {"stages/first.md": "# First\n"},
        {"stages/second.md": "# Second\n", "stages/third.md": "# Third\n"},
    ),
    edit(
        "docstring_is_read",
        tree(
            '''
            def forward(x):
                """Smooths the signal. Steps: 1"""
                return refine(x, STEPS)
            ''',
            "STEPS = int(forward.__doc__.split()[-1])",
        ),
        "Steps: 1",
        "Steps: 4",
    ),
    edit(
        "comment_is_read_by_inspect",
        tree(
            "import inspect\nimport re",
            forward("refine(x, STEPS)  # unroll: 1"),
            r'STEPS = int(re.search(r"# unroll: (\d+)", inspect.getsource(forward))[1])',
        ),
        "unroll: 1",
        "unroll: 4",
    ),
    edit(
        "executed_file",
        tree(
            """
            SETTINGS = {}
            with open("settings.conf") as file:
                exec(file.read(), SETTINGS)
            """,
            forward('refine(x, SETTINGS["steps"])'),
        )
        | {"settings.conf": "steps = 2 ** 0\n"},
        "2 ** 0",
        "2 ** 2",
    ),
    edit(
        "dispatch_key",
        tree(
            """
            library = torch.library.Library("plant", "DEF")
            library.define("op(Tensor x) -> Tensor")
            library.impl("op", lambda x: (x * 2 + 1) * x - 4, "CompositeImplicitAutograd")
            """,
            forward("torch.ops.plant.op(x).relu()"),
        ),
        "Implicit",
        "Explicit",
    ),
    edit(
        "size_hint",
        tree(
            """
            def hinted(x):
                torch._dynamo.decorators.mark_unbacked(x, 1, hint_override=16384)
                return x
            """,
            forward("x.sum(1)"),
            inputs="hinted(torch.randn(batch, 16384))",
        ),
        "override=16384",
        "override=4",
    ),
)
