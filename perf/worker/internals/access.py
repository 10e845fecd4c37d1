"""Finds, wraps and configures torch's private parts."""

import importlib
from collections.abc import Callable
from typing import Any

import torch

from ..faults import bad_case

_CONFIGS = {
    "dynamo": "torch._dynamo.config",
    "inductor": "torch._inductor.config",
    "functorch": "torch._functorch.config",
    "fx": "torch.fx.experimental._config",
    "compiler": "torch.compiler.config",
}


def private(module: str, name: str = "") -> Any:
    try:
        found = importlib.import_module(module)
    except ImportError:
        return None
    return getattr(found, name, None) if name else found


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Route calls of `owner.name` through `wrapper(original, ...)`, if there is such a function."""
    original = getattr(owner, name, None)
    if original is not None:
        setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def configure(key: str, value: Any) -> None:
    """Apply one entry of `torch_config`, such as `inductor.cpp.simdlen`."""
    prefix, *path = key.split(".")
    if prefix not in _CONFIGS or not path:
        raise bad_case("torch_config", f"`{key}` must start with one of: {', '.join(f'{p}.' for p in _CONFIGS)}")
    owner = private(_CONFIGS[prefix])
    try:
        for part in path[:-1]:
            owner = getattr(owner, part)
        getattr(owner, path[-1])
        setattr(owner, path[-1], value)
    except AttributeError:
        raise bad_case("torch_config", f"torch {torch.__version__} has no setting `{key}`. Check its name.") from None
