"""Detects a model's own calls of `torch.compile`, and turns them off for the eager reference."""

import functools
import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from ..faults import Place, innermost, places
from .access import around, private

_uncompiled_depth = 0
# What each `torch.compile(dynamic=False)` of the case's returned, and where it was called.
_static: list[tuple[Any, Place | None]] = []


@contextmanager
def uncompiled() -> Iterator[None]:
    """A context in which the case's own `torch.compile` calls have no effect."""
    global _uncompiled_depth
    if "torch._dynamo" not in sys.modules:  # then nothing is compiled, and importing it would take seconds
        yield
        return
    _spare_control_flow()
    _uncompiled_depth += 1
    try:
        with torch.compiler.set_stance("force_eager"):
            yield
    finally:
        _uncompiled_depth -= 1


@functools.cache
def _spare_control_flow() -> None:
    """Exempts `torch.cond` and the like from `uncompiled`. They need Dynamo to be differentiated, even in eager."""

    @contextmanager
    def with_dynamo(original: Any) -> Iterator[None]:
        stance: AbstractContextManager[Any] = torch.compiler.set_stance() if _uncompiled_depth else nullcontext()
        with stance, original():
            yield

    around(private("torch._higher_order_ops.utils"), "_set_compilation_env", with_dynamo)


@contextmanager
def compile_calls_noted(calls: list[dict[str, Any]]) -> Iterator[None]:
    """Appends to `calls` the options of each `torch.compile` call, except those by torch's own operators."""
    original = torch.compile

    @functools.wraps(original)
    def noting(model: Any = None, **options: Any) -> Any:
        if "_higher_order_ops" not in sys._getframe(1).f_code.co_filename and model is not None:
            calls.append(options)
        made = original(model, **options)
        if model is not None and options.get("dynamic") is False:
            _static.append((made, innermost(places(traceback.extract_stack()))))
        return made

    torch.compile = noting
    try:
        yield
    finally:
        if torch.compile is noting:
            torch.compile = original


def is_compiled(model: Any) -> bool:
    """Whether the whole model is compiled already: wrapped, decorated or by `.compile()`."""
    if getattr(model, "_compiled_call_impl", None) is not None:
        return True
    function = model.forward if isinstance(model, torch.nn.Module) else model
    return hasattr(function, "get_compiler_config") and not getattr(function, "_torchdynamo_disable", False)


def static_compiles(model: Any) -> list[Place | None]:
    """The source lines where the whole model was compiled with `dynamic=False`."""
    function = model.forward if isinstance(model, torch.nn.Module) else model
    forms = (model, getattr(model, "_compiled_call_impl", None), function, getattr(function, "__func__", None))
    return [place for made, place in _static if any(made is form for form in forms)]


def unwrapped(model: Any) -> Any:
    """The module inside `torch.compile(module)`, or else the model itself."""
    return model._modules.get("_orig_mod", model) if isinstance(model, torch.nn.Module) else model


def drop_own_compile(model: Any) -> None:
    """Undoes `module.compile()`. It is the one form that would win over a `torch.compile` around it."""
    if getattr(model, "_compiled_call_impl", None) is not None:
        model._compiled_call_impl = None
