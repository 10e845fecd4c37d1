"""Finds tensors wherever a case keeps them: in containers, dataclasses, attributes and closures."""

import enum
import functools
import logging
import types
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import torch

_OPAQUE = (type, types.ModuleType, logging.Logger, enum.Enum, str, bytes, int, float, torch.Tensor)
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_MAX_DEPTH = 40


def walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Everything reachable, each with a path such as `['cache'].layers[0].keys`. Containers are entered once."""
    entered: dict[int, Any] = {}

    def visit(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        yield path, value
        if value is None or isinstance(value, _OPAQUE) or id(value) in entered or depth > _MAX_DEPTH:
            return
        entered[id(value)] = value
        for step, child in _children(value):
            yield from visit(path + step, child, depth + 1)

    return visit(path, value, 0)


def tensors_in(value: Any, path: str = "") -> dict[str, torch.Tensor]:
    return {where: each for where, each in walk(value, path) if isinstance(each, torch.Tensor)}


def attributes(value: Any) -> dict[str, Any]:
    """An object's own attributes, slots included. Empty for torch's internals, functions and scalars."""
    origin = type(value).__module__ or ""
    is_machinery = origin.startswith("torch.") and not origin.startswith("torch.nn.")
    if isinstance(value, (*_OPAQUE, types.FunctionType)) or (is_machinery and not isinstance(value, torch.nn.Module)):
        return {}
    found = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        if "__slots__" in vars(kind):
            slots = [name for name, each in vars(kind).items() if isinstance(each, types.MemberDescriptorType)]
            found.update({name: getattr(value, name) for name in slots if hasattr(value, name)})
    return found


def _children(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        keys = [repr(key) if isinstance(key, (str, int, tuple)) else f"#{at}" for at, key in enumerate(value)]
        return [(f"[{key}]", child) for key, child in zip(keys, value.values(), strict=True)]
    if isinstance(value, (list, tuple, deque)):
        return [(f"[{at}]", child) for at, child in enumerate(value)]
    if isinstance(value, types.MethodType):
        return [("", value.__self__)]
    if isinstance(value, functools.partial):
        return [("", value.func), (".args", value.args), (".keywords", value.keywords)]
    if isinstance(value, types.FunctionType):
        return [(f".{name}", child) for name, child in _captured(value).items()]
    found = attributes(value)
    if isinstance(value, torch.nn.Module):
        for table in _MODULE_TABLES:
            found.update(found.pop(table, {}).items())
    # A compiled module's tensors keep the paths that they have without it.
    return [
        ("" if name == "_orig_mod" else f".{name}", child) for name, child in sorted(found.items(), key=_is_wrapper)
    ]


def _is_wrapper(attribute: tuple[str, Any]) -> bool:
    """Sorts a compiled module's `forward` last, since the first path to reach a tensor names it."""
    return attribute[0] in ("forward", "_forward", "_compiled_call_impl")


def _captured(function: types.FunctionType) -> dict[str, Any]:
    """What a function closes over, and the tensors and modules among its globals."""
    if function.__globals__.get("__name__", "").startswith("torch."):
        return {"wrapped": getattr(function, "__wrapped__", None)}
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    found = {name: each for name, each in named.items() if isinstance(each, (torch.Tensor, torch.nn.Module))}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    return found


def move(value: Any, device: str | None, dtype: torch.dtype | None) -> None:
    """Moves and casts in place, so that tied weights and frozen containers survive. Casts only real floats."""
    for _, each in walk(value):
        if isinstance(each, torch.nn.Module) and device not in (None, "cpu"):
            each.to(device)
        elif isinstance(each, torch.Tensor):
            is_real = each.is_floating_point() and each.element_size() > 1
            moved = each.detach().to(device=device or each.device, dtype=(is_real and dtype) or each.dtype)
            if (moved.device, moved.dtype) != (each.device, each.dtype):
                each.data = moved
    for _, each in walk(value) if device == "cuda" else ():
        if isinstance(each, torch.nn.RNNBase):
            each.flatten_parameters()  # or, after a cast, cuDNN would copy the weights together in every call


def describe_shapes(value: Any) -> str:
    """Shapes and dtypes: `float32[8, 32], int64[8]`."""
    return ", ".join(
        f"{str(each.dtype).removeprefix('torch.')}{list(each.shape)}" for each in tensors_in(value).values()
    )


def bytes_held(value: Any) -> int:
    distinct = {id(each): each for each in tensors_in(value).values()}
    return sum(each.numel() * each.element_size() for each in distinct.values())
