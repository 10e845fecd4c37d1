"""A model in the form that PyTorch's own benchmark takes: a class with no arguments and `get_example_inputs()`."""

import functools
import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch


def model(file: str, kind: str) -> Any:
    return _class(file, kind)()


def inputs(file: str, kind: str, batch: int | None = None, copies: int = 1) -> Any:
    """The example inputs, resized to `batch` or repeated `copies` times. The first tensor gives the batch size."""
    example = _example(file, kind)
    values = list(example.values() if isinstance(example, dict) else example)
    own = next((each.shape[0] for each in values if isinstance(each, torch.Tensor) and each.dim()), 0)
    rows = torch.arange(own * copies if batch is None else batch) % max(own, 1)

    def resized(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        copy = value.detach()[rows] if value.shape[:1] == (own,) else value.detach().clone()
        return copy.requires_grad_(value.requires_grad)

    resized_values = tuple(map(resized, values))
    return dict(zip(example, resized_values, strict=True)) if isinstance(example, dict) else resized_values


@functools.cache
def _example(file: str, kind: str) -> Any:
    example = _class(file, kind)().get_example_inputs()
    return (example,) if isinstance(example, torch.Tensor) else example


@functools.cache
def _class(file: str, kind: str) -> Any:
    path = Path(file).resolve()
    spec = importlib.util.spec_from_file_location("_drperf_model", path)
    if spec is None or spec.loader is None or not path.is_file():
        raise FileNotFoundError(f"There is no Python file {file}")
    sys.path.append(str(path.parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not hasattr(getattr(module, kind, None), "get_example_inputs"):
        raise AttributeError(f"{file} has no class {kind} with a method get_example_inputs()")
    return getattr(module, kind)
