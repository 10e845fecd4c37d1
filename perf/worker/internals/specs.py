"""Finds out what this torch does with shape specs, which declare a function's unbacked sizes and how they relate."""

import inspect
from contextlib import AbstractContextManager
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


def breaks_refused() -> AbstractContextManager[Any]:
    """A context in which a graph break raises. Unlike `fullgraph`, it does not change what is traced."""
    return required("torch._dynamo", "error_on_graph_break")(True)  # type: ignore[no-any-return]


def has_own_spec(model: Any) -> bool:
    """Whether the function, or the module's `forward`, is decorated with `@dynamic_spec`."""
    attribute = private(MODULE, "_DYNAMIC_SPEC_ATTR")
    forwards = (each.forward if isinstance(each, torch.nn.Module) else each for each in (model, unwrapped(model)))
    return bool(attribute) and any(getattr(each, attribute, None) is not None for each in forwards)
