"""Tells whether a case's code has altered the compiler's backend, and reads torch's native switches."""

import re
import sys
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import torch

# All that comes after Dynamo. Configs are left out, since they are read as settings.
_BACKEND = re.compile(
    r"torch\.(_inductor|_functorch|_decomp|_refs|_prims|_prims_common|_meta_registrations|_dynamo\.backends|fx\.passes)"
    r"(?!.*config$)(\.|$)"
)
_DEPTH = 3
_PLAIN = (str, int, float, bool, type(None))


class BackendSnapshot:
    """The identity of everything in the backend's modules, classes and registries."""

    def __init__(self) -> None:
        self._modules = {name: _contents(vars(module), _DEPTH, set()) for name, module in _backend().items()}

    def alteration(self) -> str | None:
        """The name of a module that has changed since, or that was imported since and could have."""
        for name, module in _backend().items():
            if name not in self._modules:
                if name.startswith("torch._inductor"):
                    return name
            elif _contents(vars(module), _DEPTH, set()) != self._modules[name]:
                return name
        return None


def _backend() -> dict[str, ModuleType]:
    return {name: module for name, module in list(sys.modules.items()) if module and _BACKEND.match(name)}


def _contents(table: Any, depth: int, seen: set[int]) -> list[Any]:
    found: list[Any] = []
    for value in list(table.values() if hasattr(table, "keys") else table):
        kind = type(value)
        if kind in _PLAIN or kind is FunctionType:
            found.append(value)
        elif not isinstance(value, ModuleType):
            found.append(id(value))
            if depth and id(value) not in seen:
                seen.add(id(value))
                if isinstance(value, (dict, list, set)):
                    found.append(_contents(value, depth - 1, seen))
                elif _BACKEND.match(str(value.__module__ if isinstance(value, type) else kind.__module__)):
                    found.append(_contents(getattr(value, "__dict__", {}), depth - 1, seen))
    return found


def native_switches() -> dict[str, str]:
    """The value of each switch that has both a getter and a setter in `torch._C`, and the modes that are active."""
    found = {}
    for name in dir(torch._C):
        if name.startswith(("_get_", "_jit_get_")) and hasattr(torch._C, name.replace("get_", "set_", 1)):
            with suppress(Exception):  # it takes arguments, or needs a device
                found[name] = re.sub(r" at 0x\w+", "", repr(getattr(torch._C, name)()))
    for name in ("_len_torch_dispatch_stack", "_len_torch_function_stack", "_dispatch_tls_local_exclude_set"):
        found[name] = repr(getattr(torch._C, name)())
    for device in ("cpu", "cuda"):
        found[f"autocast {device}"] = f"{torch.is_autocast_enabled(device)} {torch.get_autocast_dtype(device)}"
    found["others"] = f"{torch.is_autocast_cache_enabled()} {torch._C._autograd._profiler_enabled()}"
    return found
