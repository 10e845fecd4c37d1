"""The built-in suites as config entries. Imports no torch.

Precedence, lowest first: a definition's `defaults`, the config's top level, the definition, the entry, flags, `fixed`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from drperf.perf.errors import InputError
from drperf.perf.model.case import Case, Device, names_case
from drperf.perf.suites import generation_models, timm_models, torchbench_models
from drperf.perf.suites.huggingface_models import MODELS, SKIPPED_UPSTREAM

Definition = dict[str, Any]


@dataclass(frozen=True)
class SuiteOptions:
    """What a suite's cases depend on. `has_batch` says whether the user set a batch size."""

    device: Device
    names: Sequence[str] = ()
    has_batch: bool = False
    backend: str | None = None
    picked: Sequence[str] = ()
    """Every name or pattern that picks cases, from the config or the command line."""


def is_external_model(name: str) -> bool:
    """Whether the name is a hub model, a folder or PyTorch's `path:FILE,class:NAME`, and not a built-in model."""
    return "/" in name or name.startswith(("path:", "class:"))


def _case(name: str, file: str, model: str = "model", inputs: str = "inputs", **fields: Any) -> Definition:
    return {"name": name, "model": f"@{file}:{model}", "inputs": f"@{file}:{inputs}", **fields}


def _huggingface(options: SuiteOptions) -> list[Definition]:
    def is_left_out(name: str) -> bool:
        is_named = any(names_case(each, name) for each in options.picked)
        return options.device == "cuda" and name in SKIPPED_UPSTREAM and not is_named

    listed = [
        _case(n, "huggingface", **model.settings(options.device)) for n, model in MODELS.items() if not is_left_out(n)
    ]
    return listed + [_external_model(name, options) for name in dict.fromkeys(options.names) if is_external_model(name)]


def _external_model(name: str, options: SuiteOptions) -> Definition:
    batch = 16 if options.device == "cuda" else 2
    if not name.startswith(("path:", "class:")):
        return _case(name, "pretrained", args={"name": name}, sizes={"batch": batch, "seq": 128})
    parts = dict(part.partition(":")[::2] for part in re.split(r",(?=path:|class:)", name))
    if not (parts.get("path") and parts.get("class")):
        raise InputError(f"`{name}` needs both a file and a class. Write it like path:/models/mine.py,class:Mine.")
    # The example's own batch size is known only to the worker.
    size = "batch" if options.has_batch else "copies"
    args = {"file": parts["path"], "kind": parts["class"]}
    # It is the user's own program, so its dtypes stay as they are.
    return _case(name, "upstream", args=args, sizes={size: 1}, defaults={"dtype": None}, fixed={"dynamic": [size]})


# Model families, with their batch sizes on GPUs.
_VISION = {"ResNet": 64, "ViT": 64, "ConvNext": 64, "Swin": 64, "MobileNetV2": 128, "RegNet": 64}


def _vision(options: SuiteOptions) -> list[Definition]:
    on_gpu = options.device == "cuda"
    return [
        _case(name, "vision", args={"family": name}, sizes={"batch": batch if on_gpu else 2})
        for name, batch in _VISION.items()
    ]


def _generation(options: SuiteOptions) -> list[Definition]:
    return [
        _case(f"{name}[{step}]", "generation", fixed={"phase": "inference"}, **model.settings(step, options.device))
        for name, model in generation_models.MODELS.items()
        for step in generation_models.STEPS
    ]


def _timm(options: SuiteOptions) -> list[Definition]:
    return [
        _case(name, "timm_classifiers", **model.settings(name, options.device))
        for name, model in timm_models.MODELS.items()
    ]


_TORCHBENCH_FOLDER = re.compile(r"(canary_)?models(/\w+)+")


def _torchbench(options: SuiteOptions) -> list[Definition]:
    """The listed models, and any other that is named by its folder, such as `canary_models/NAME`."""

    def case(name: str, folder: str, batch: int | None) -> Definition:
        sizes = {} if batch is None else {"batch": batch if options.device == "cuda" else min(batch, 2)}
        args = {"folder": folder, "test": "eval"}
        return _case(name, "torchbench", args=args, training_args={"test": "train"}, sizes=sizes)

    listed = [case(name, f"models/{name}", batch) for name, batch in torchbench_models.BATCH_SIZES.items()]
    return listed + [
        case(name, name, 16) for name in dict.fromkeys(options.names) if _TORCHBENCH_FOLDER.fullmatch(name)
    ]


_MATRIX_MODELS = ("google-bert/bert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2", "google-t5/t5-small")
_MATRIX_SHAPES = {"batch": [1, 8, 32], "seq": [16, 32, 33, 128, 256, 384, 512]}
_IMPLEMENTATIONS: dict[str, Definition] = {
    "eager": {"backend": "eager", "modes": ["eager"]},
    "dynamo": {"backend": "eager"},
    "inductor": {"backend": "inductor"},
    "cudagraphs": {"backend": "inductor", "compile": {"mode": "reduce-overhead"}},
    "max-autotune": {"backend": "inductor", "compile": {"mode": "max-autotune-no-cudagraphs"}},
    "aot_inductor": {"backend": "aot_inductor"},
    "onnx-fp32": {"backend": "onnxruntime", "dtype": "float32"},
    "onnx-fp16": {"backend": "onnxruntime", "dtype": "float16"},
}


def _matrix(options: SuiteOptions) -> list[Definition]:
    """Each model under each implementation, including a backend that the user names."""
    implementations = dict(_IMPLEMENTATIONS)
    if options.backend and all(options.backend != each["backend"] for each in implementations.values()):
        implementations[options.backend.rpartition(":")[2]] = {"backend": options.backend}
    return [
        _case(
            f"{model.rpartition('/')[2]}[{name}]",
            "pretrained",
            args={"name": model, "head": False},
            modes=["backed"],
            group=model,
            fixed=fixed,
            impossible="CUDA graphs need a GPU" if name == "cudagraphs" and options.device != "cuda" else None,
            sizes={"batch": 8, "seq": 32},
            sweep=_MATRIX_SHAPES,
            dynamic={"batch": {}, "seq": {"max": 512}},
        )
        for model in _MATRIX_MODELS
        for name, fixed in implementations.items()
    ]


def _overhead(_: SuiteOptions) -> list[Definition]:
    shared: Definition = {"inputs": "vector", "sizes": {"batch": 4}, "metrics": ["call_overhead"]}
    traced: Definition = {"backend": "eager", "modes": ["backed"], "compile": {"dynamic": True}}
    return [
        _case("trivial", "programs", "add_loop", args={"steps": 1}, **shared),
        _case("many_additions", "programs", "many_locals", args={"steps": 20_000}, **shared, **traced),
        _case("many_layers", "programs", "list_of_linears", args={"steps": 200}, **shared),
    ]


def _compile_time(_: SuiteOptions) -> list[Definition]:
    shared: Definition = {
        "inputs": "vector",
        "sizes": {"batch": 4},
        "metrics": ["compile_time"],
        "compile_clock": "work",
    }
    steps = {"add_loop": 300, "mm_loop": 100, "list_of_linears": 30, "symint_sum": 100, "sum_floordiv": 30}
    return [_case(name, "programs", name, args={"steps": count}, **shared) for name, count in steps.items()]


SUITES: dict[str, Callable[[SuiteOptions], list[Definition]]] = {
    "huggingface": _huggingface,
    "vision": _vision,
    "generation": _generation,
    "timm": _timm,
    "torchbench": _torchbench,
    "matrix": _matrix,
    "overhead": _overhead,
    "compile_time": _compile_time,
}


def definitions_of(suite: str, options: SuiteOptions) -> list[Definition]:
    """A suite's cases, with the defaults of PyTorch's own benchmark: float32, and TF32 matmuls on CUDA."""
    upstream = {"dtype": "float32", "matmul_precision": "high" if options.device == "cuda" else None}
    return [{**each, "defaults": upstream | each.get("defaults", {})} for each in SUITES[suite](options)]


def modules_of(case: Case) -> tuple[str, ...]:
    """The slow imports that a built-in case is known to need."""
    needs_transformers = case.model.startswith(("@huggingface:", "@vision:", "@pretrained:", "@generation:"))
    return ("transformers.modeling_utils", "transformers.generation.utils") if needs_transformers else ()
