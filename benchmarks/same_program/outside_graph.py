"""Slowdowns outside the compiled graph: in the code, data and process state that a call depends on."""

import subprocess
import zipfile
from pathlib import Path

from benchmarks.same_program.plant import REFINE, Plant, custom_op, edit, forward, source, tree

# Fills a scratch tensor of the given size, and uses only its start.
SCRATCH = "x * torch.ones({}).sin()[:16384]"
SMALL = "torch.randn(batch, 16)"

# Many tiny operators, so that the time goes to Python and to dispatch.
UNCOMPILED = """
    @torch.compiler.disable
    def polish(x):
        return refine(x, 100)

    def forward(x):
        return polish(x + 1)
    """

NATIVE_OP = """
    import ctypes

    library = ctypes.CDLL("./libkernel.so")

    def native(x):
        out = x.contiguous().clone()
        library.kernel(ctypes.c_void_p(out.data_ptr()), ctypes.c_long(out.numel()))
        return out
    """

KERNEL = """
    void kernel(float *x, long n) {
        for (int step = steps(); step > 0; step--)
            for (long i = 0; i < n; i++)
                x[i] = x[i] / (1.0f + x[i] * x[i]);
    }
    """

EVERY_200TH_CALL = """
    import itertools

    calls = itertools.count(1)

    def counted(x):
        if next(calls) % 200 == 0:
            flush()
        return refine(x, 1)
    """


def native(steps: str, setup: str = "") -> dict[str, str]:
    """Return a tree whose custom op calls a C kernel. `steps` is C code that provides `int steps(void)`."""
    return tree(NATIVE_OP, setup, custom_op("native(x)")) | {"kernel.c": source(steps, KERNEL)}


def build_libraries(checkout: Path) -> None:
    """Compile `libkernel.so`, linked to `libtuning.so` if the tree has `tuning.c`."""
    gcc, link = ["gcc", "-O1", "-shared", "-fPIC"], []
    if (checkout / "tuning.c").exists():
        subprocess.run([*gcc, "tuning.c", "-o", "libtuning.so"], cwd=checkout, check=True)
        link = ["-L.", "-ltuning", "-Wl,-rpath,$ORIGIN"]
    subprocess.run([*gcc, "kernel.c", "-o", "libkernel.so", *link], cwd=checkout, check=True)


def build_wheels(checkout: Path) -> None:
    """Write a fast and a slow release of `smoothing`. They are the same on both sides, so only the pin differs."""
    (checkout / "wheels").mkdir(exist_ok=True)
    for version, code in {"1.0": REFINE, "2.0": REFINE.replace("range(steps)", "range(steps + 3)")}.items():
        info = f"smoothing-{version}.dist-info"
        files = {
            "smoothing.py": code,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: smoothing\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
        with zipfile.ZipFile(checkout / "wheels" / f"smoothing-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(zipfile.ZipInfo(path), text)  # A ZipInfo has a fixed date, and a plain name has today's.


def at_import(name: str, base: dict[str, str], code: str, phase: str = "inference") -> Plant:
    """Return the plant that adds `code` to an empty module which the case imports. No function is edited."""
    files = base | {"case.py": "import startup\n" + base["case.py"], "startup.py": ""}
    return Plant(name, files, {"startup.py": source(code)}, {"phase": phase})


PLANTS = (
    edit("op_body", tree(custom_op("refine(x, 1)")), "refine(x, 1)", "refine(x, 4)"),
    edit(
        "op_reads_another_module",
        tree("import settings", custom_op("refine(x, settings.STEPS)")) | {"settings.py": "STEPS = 1\n"},
        "STEPS = 1",
        "STEPS = 4",
    ),
    edit(
        "op_reads_an_inherited_attribute",
        tree(
            "class Defaults:\n    steps = 1",
            "class Options(Defaults):\n    pass",
            "options = Options()",
            custom_op("refine(x, options.steps)"),
        ),
        "steps = 1",
        "steps = 4",
    ),
    edit(
        "op_reads_a_closure",
        tree(
            "def smoother(steps):\n    return lambda x: refine(x, steps)",
            "smooth = smoother(1)",
            custom_op("smooth(x)"),
        ),
        "smoother(1)",
        "smoother(4)",
    ),
    # The head only adds a constant, and no code spells its name.
    edit(
        "op_reads_a_computed_name",
        tree("import settings", custom_op('refine(x, getattr(settings, "STEPS_" + x.device.type.upper(), 1))'))
        | {"settings.py": "STEPS_CUDA = 2\n"},
        "STEPS_CUDA = 2",
        "STEPS_CUDA = 2\nSTEPS_CPU = 4",
    ),
    # `plan` runs in the first call only.
    edit(
        "op_reads_a_cached_result",
        tree(
            """
            import functools

            @functools.lru_cache
            def plan(width):
                return width // 16384
            """,
            custom_op("refine(x, plan(x.shape[1]))"),
        ),
        "// 16384",
        "// 4096",
    ),
    edit(
        "file_read_at_import",
        tree('import numpy\n\nSCHEDULE = numpy.loadtxt("schedule.txt")', custom_op("refine(x, int(SCHEDULE.sum()))"))
        | {"schedule.txt": "1 0 0 0\n"},
        "1 0 0 0",
        "1 1 1 1",
    ),
    # The value that the op takes from the file stays the same.
    Plant(
        "file_read_in_each_call",
        tree(
            "import json\nfrom pathlib import Path",
            custom_op('refine(x, json.loads(Path("tuning.json").read_text())["steps"])'),
        )
        | {"tuning.json": '{"steps": 1}\n'},
        {"tuning.json": f'{{"steps": 1, "history": {list(range(10_000))}}}\n'},
    ),
    edit(
        "file_read_by_native_code",
        native("""
            #include <stdio.h>

            static int steps(void) {
                static int cached;
                if (!cached) {
                    FILE *file = fopen("kernel.cfg", "r");
                    if (fscanf(file, "steps %d", &cached) != 1) cached = 1;
                    fclose(file);
                }
                return cached;
            }
            """)
        | {"kernel.cfg": "steps 1\n"},
        "steps 1",
        "steps 4",
        build=build_libraries,
    ),
    edit("native_code", native("static int steps(void) { return 1; }"), "return 1", "return 4", build=build_libraries),
    # Only the dynamic linker opens the library that changes.
    edit(
        "native_dependency",
        native("int steps(void);") | {"tuning.c": "int steps(void) { return 1; }\n"},
        "return 1",
        "return 4",
        build=build_libraries,
    ),
    edit(
        "state_inside_native_code",
        native(
            """
            static int setting;
            void set_steps(int value) { setting = value; }
            static int steps(void) { return setting; }
            """,
            setup="library.set_steps(1)",
        ),
        "set_steps(1)",
        "set_steps(4)",
        build=build_libraries,
    ),
    edit(
        "environment_variable",
        native(
            '#include <stdlib.h>\n\nstatic int steps(void) { return atoi(getenv("KERNEL_STEPS")); }',
            setup='import os\n\nos.environ["KERNEL_STEPS"] = "1"',
        ),
        '= "1"',
        '= "4"',
        build=build_libraries,
    ),
    edit(
        "pinned_wheel",
        tree("import smoothing", custom_op("smoothing.refine(x, 1)"))
        | {"requirements.txt": "--no-index\n--find-links wheels\nsmoothing==1.0\n"},
        "==1.0",
        "==2.0",
        top={
            "environment": {
                "pins": ["requirements.txt", "wheels/*.whl"],
                "install": "pip install --no-index -r requirements.txt",
            }
        },
        build=build_wheels,
    ),
    # More threads than cores, which is slower on any machine.
    at_import(
        "thread_count",
        tree(custom_op("refine(x, 1)")),
        "import os\nimport torch\n\ntorch.set_num_threads(8 * os.cpu_count())",
    ),
    at_import(
        "attention_backend_switch",
        tree(
            custom_op("torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True).contiguous()"),
            inputs="torch.randn(batch, 2, 128, 16)",
        ),
        "import torch\n\ntorch.backends.cuda.enable_flash_sdp(False)  # The CPU obeys it too.",
    ),
    edit("disabled_helper", tree(UNCOMPILED, inputs=SMALL), "refine(x, 100)", "refine(x, 400)"),
    edit(
        "code_after_a_graph_break",
        tree("""
            import zlib

            def forward(x):
                x = refine(x, 1)
                torch._dynamo.graph_break()
                return x, zlib.crc32(bytes(1_000))
            """),
        "1_000",
        "2_000_000",
    ),
    edit(
        "entry_wrapper",
        tree(
            """
            class Net(torch.nn.Module):
                def forward(self, x):
                    return refine(x, 1)

                def generate(self, x):
                    for _ in range(1):
                        x = self(x)
                    return x
            """,
            model="Net()",
        ),
        "range(1)",
        "range(4)",
        case={"entry": "generate"},
    ),
    edit(
        "gradient_hook",
        tree(
            """
            def clip(grad):
                return grad.clamp(max=grad.max())

            def hooked():
                net = torch.nn.Linear(128, 128)
                net.weight.register_hook(clip)
                return net
            """,
            model="hooked()",
            inputs="torch.randn(batch, 128)",
        ),
        "grad.max()",
        "grad.quantile(1.0)",
        case={"phase": "training"},
    ),
    # The eager operator releases the GIL for long enough that the thread takes it.
    edit(
        "background_thread",
        tree(
            """
            import threading
            import time

            def report():
                while True:
                    time.sleep(0.002)
                    sum(range(100))

            threading.Thread(target=report, daemon=True).start()
            """,
            custom_op("refine(x, 1)"),
        ),
        "range(100)",
        "range(300_000)",
    ),
    edit(
        "stall_in_a_rare_function",
        tree("import time", "def flush():\n    time.sleep(0)", EVERY_200TH_CALL, custom_op("counted(x)")),
        "sleep(0)",
        "sleep(0.1)",
    ),
    edit(
        "stall_in_a_lazy_import",
        tree("def flush():\n    import journal\n\n    journal.sync()", EVERY_200TH_CALL, custom_op("counted(x)"))
        | {"journal.py": source("import time", "def sync():\n    time.sleep(0)")},
        "sleep(0)",
        "sleep(0.1)",
    ),
    # Only the plain loop collects garbage.
    at_import(
        "gc_thresholds",
        tree(custom_op("x * len([[[i]] for i in range(300)])"), inputs=SMALL),
        "import gc\n\ngc.set_threshold(1, 1, 1)",
    ),
    # A default device is a torch function mode, which every operator then goes through.
    at_import("function_mode", tree(UNCOMPILED, inputs=SMALL), 'import torch\n\ntorch.set_default_device("cpu")'),
    at_import(
        "monkeypatched_torch_function",
        tree(custom_op("torch.erf(x)")),
        """
        import torch

        erf = torch.erf

        def checked_erf(x):
            assert x.isfinite().all()
            return erf(x)

        torch.erf = checked_erf
        """,
    ),
    # Inductor calls this overload as an extern kernel, so the generated code stays the same.
    at_import(
        "replaced_aten_kernel",
        tree(forward("x @ x.t()"), inputs="torch.randn(batch, 4096)"),
        """
        import torch

        def mm(a, b, *, out):
            return out.copy_((a.double()[:, :, None] * b.double()).sum(1))

        library = torch.library.Library("aten", "IMPL")
        library.impl("mm.out", mm, "CPU")
        """,
    ),
    at_import(
        "allocation_tracing",
        tree(custom_op("x * len([str(i) for i in range(300)])"), inputs=SMALL),
        "import tracemalloc\n\ntracemalloc.start()",
    ),
    edit(
        "log_level",
        tree(
            """
            import logging
            import os

            log = logging.getLogger("plant")
            log.addHandler(logging.FileHandler(os.devnull))
            log.propagate = False
            log.setLevel(logging.INFO)

            def logged(x):
                log.debug("input: %s", x)
                return refine(x, 1)
            """,
            custom_op("logged(x)"),
        ),
        "logging.INFO",
        "logging.DEBUG",
    ),
    edit(
        "script_in_a_subprocess",
        tree(
            "import subprocess",
            custom_op('refine(x, int(subprocess.check_output("sh steps.sh", shell=True)))'),
        )
        | {"steps.sh": "echo 1\n"},
        "echo 1",
        "sleep 0.005\necho 1",
    ),
    edit(
        "attribute_of_a_tensor",
        tree("TABLE = torch.ones(1)\nTABLE.size_hint = 16384", custom_op(SCRATCH.format("TABLE.size_hint"))),
        "hint = 16384",
        "hint = 4000000",
    ),
    edit(
        "attribute_of_a_librarys_class",
        tree("torch.nn.Linear.SIZE = 16384", custom_op(SCRATCH.format("torch.nn.Linear.SIZE"))),
        "SIZE = 16384",
        "SIZE = 4000000",
    ),
    edit(
        "module_returned_by_a_function",
        tree("import tuning\n\ndef settings():\n    return tuning", custom_op(SCRATCH.format("settings().SIZE")))
        | {"tuning.py": "SIZE = 16384\n"},
        "SIZE = 16384",
        "SIZE = 4000000",
    ),
    edit(
        "class_in_an_executed_file",
        tree('import runpy\nTUNING = runpy.run_path("tuning.py")["Tuning"]()', custom_op(SCRATCH.format("TUNING.SIZE")))
        | {"tuning.py": "class Tuning:\n    SIZE = 16384\n"},
        "SIZE = 16384",
        "SIZE = 4000000",
    ),
)
