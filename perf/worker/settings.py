"""Reads the global settings that the case really runs under, including those that its own code changes."""

import builtins
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import torch

from . import tree
from .faults import EarlyVariables
from .internals.access import compiler_settings

# Variables that torch, its compiler and its math libraries read. The device and the caches stay the harness's.
_TORCH_VARIABLES = re.compile(
    r"(?!CUDA_VISIBLE|\w+_DIR$|KMP_(DUPLICATE|INIT))"
    r"(TORCH|PYTORCH|TRITON|ATEN|OMP|GOMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|CUDA|CUBLAS|CUDNN|NVIDIA_TF32)\w+"
)
_PRIVATE_FOLDERS = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "TMPDIR")
_MAX_SETTINGS = 100


class Settings:
    def __init__(self, device: str, early: Mapping[str, str]) -> None:
        """Records the settings before the case's code runs. `early` are the variables that it restarted with."""
        self._device, self._early = device, early
        self._variables, self._compilers, self._globals = _variables(), _compilers(), _globals(device)

    def read(self) -> dict[str, str]:
        """torch's global switches, and those variables and compiler settings that the case changed."""
        compilers = {name: each for name, each in _compilers().items() if name in self._compilers}
        changed = {**self._early, **_changed(self._variables, _variables()), **_changed(self._compilers, compilers)}
        shown = {name: shown_value(changed[name]) for name in sorted(changed)[:_MAX_SETTINGS]}
        return {**_globals(self._device), **shown}

    def changed(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Those of `settings` that the case's code changed."""
        return _changed(self._globals, settings)

    @contextmanager
    def watching_imports(self) -> Iterator[None]:
        """Raises EarlyVariables at the case's first `import torch`, if it has set variables that torch reads."""
        original = builtins.__import__

        def importing(name: str, *args: Any, **kwargs: Any) -> Any:
            if name.partition(".")[0] == "torch" and builtins.__import__ is importing:
                builtins.__import__ = original
                if not self._early and (variables := _changed(self._variables, _variables())):
                    raise EarlyVariables(variables)
            return original(name, *args, **kwargs)

        builtins.__import__ = importing
        try:
            yield
        finally:
            if builtins.__import__ is importing:
                builtins.__import__ = original


def shown_value(value: object) -> str:
    """A short text for a value, the same in every process and tree."""
    if isinstance(value, (set, frozenset)):
        value = sorted(map(shown_value, value))
    text = getattr(value, "__qualname__", None) or str(value)
    return without_own_folders(re.sub(r" at 0x\w+", "", text))[:150]


def without_own_folders(text: str) -> str:
    """Removes the paths of this worker's checkout, temporary folder and caches, which differ in every worker."""
    text = text.replace(f"{tree.root}/", "").replace(str(tree.root), ".")
    for name in _PRIVATE_FOLDERS:
        if folder := os.environ.get(name):
            text = text.replace(folder, f"${name}")
    return text


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _TORCH_VARIABLES.fullmatch(name)}


def _compilers() -> dict[str, str]:
    return {name: shown_value(value) for name, value in compiler_settings().items()}


def _changed(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in now.items() if name not in before or before[name] != value}


def _globals(device: str) -> dict[str, str]:
    backends: Any = torch.backends
    readers = {
        "threads": torch.get_num_threads,
        "interop_threads": torch.get_num_interop_threads,
        "matmul_precision": lambda: matmul_precision(device),
        "default_dtype": lambda: str(torch.get_default_dtype()).removeprefix("torch."),
        "deterministic_algorithms": torch.are_deterministic_algorithms_enabled,
        "anomaly_detection": torch.is_anomaly_enabled,
        "flush_denormal": lambda: not (torch.tensor(1e-40, dtype=torch.float32, device="cpu") * 2).item(),
        "mkldnn": lambda: backends.mkldnn.enabled,
        "flash_attention": backends.cuda.flash_sdp_enabled,
        "efficient_attention": backends.cuda.mem_efficient_sdp_enabled,
    }
    if device == "cuda":
        readers |= {
            "cudnn": lambda: backends.cudnn.enabled,
            "cudnn_tf32": lambda: backends.cudnn.allow_tf32,
            "cudnn_benchmark": lambda: backends.cudnn.benchmark,
            "cudnn_deterministic": lambda: backends.cudnn.deterministic,
        }
    else:
        readers |= {
            "mkldnn_conv_precision": lambda: backends.mkldnn.conv.fp32_precision,
            "mkldnn_rnn_precision": lambda: backends.mkldnn.rnn.fp32_precision,
        }
    found = {}
    for name, read in readers.items():
        with suppress(RuntimeError, AttributeError):  # torch refuses some where a case used its newer, finer settings
            found[name] = str(read()).lower()
    return found


def matmul_precision(device: str) -> str:
    """The float32 matmul precision, or this device's if the case set it for one backend."""
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:
        backend: Any = torch.backends.cuda if device == "cuda" else torch.backends.mkldnn
        precision = str(backend.matmul.fp32_precision)
        return "highest" if precision in ("none", "ieee") else precision
