"""Finds out what this torch does with shape specs, which declare a function's unbacked sizes and how they relate."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from .access import private, required
from .nesting import unwrapped

MODULE = "torch.fx.experimental.dynamic_spec"
_KEYWORDS = ("dynamic_shapes", "shapes_spec")
# Read before the case's code can wrap `torch.compile`.
_COMPILE_TAKES = inspect.signature(torch.compile).parameters


def compile_keyword() -> str | None:
    """The argument by which `torch.compile` takes a spec, or None if it takes none."""
    return next((name for name in _KEYWORDS if name in _COMPILE_TAKES), None)


def export_takes_spec() -> bool:
    return private("torch.export._trace", "ShapesSpec") is not None


def refusing_breaks(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a graph break inside the function raise. Unlike `fullgraph`, that does not change what is traced."""

    def run(*args: Any, **kwargs: Any) -> Any:
        with required("torch._dynamo", "error_on_graph_break")(True):
            return function(*args, **kwargs)

    return run


def has_own_spec(model: Any) -> bool:
    """Whether the function, or the module's `forward`, is decorated with `@dynamic_spec`."""
    attribute = private(MODULE, "_DYNAMIC_SPEC_ATTR")
    forwards = (each.forward if isinstance(each, torch.nn.Module) else each for each in (model, unwrapped(model)))
    return bool(attribute) and any(getattr(each, attribute, None) is not None for each in forwards)
