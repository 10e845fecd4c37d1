"""Tells whether a case's code has altered the compiler's backend, and reads torch's native switches."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import torch

from .access import hook

# All that comes after Dynamo. Configs are left out, since they are read as settings.
_BACKEND = re.compile(
    r"torch\.(_inductor|_functorch|_decomp|_refs|_prims|_prims_common|_meta_registrations|_dynamo\.backends|fx\.passes)"
    r"(?!.*config$)(\.|$)"
)
_DEPTH = 3
_FUNCTIONS = (FunctionType, BuiltinFunctionType)
_REGISTERS_KERNELS = (
    ("torch.library", "Library.impl"),
    ("torch.library", "Library.fallback"),
    ("torch._ops", "OperatorBase.py_impl"),
)
_PLAIN = (str, int, float, bool, type(None))


class BackendSnapshot:
    """The identity of everything in the backend's modules and registries, and of all torch's functions.

    Generated code calls other functions and operators than the traced graph does, such as `mm.out` for `@`.
    """

    def __init__(self) -> None:
        for module, name in _REGISTERS_KERNELS:
            hook(module, name, self._on_kernel)
        self._modules = {name: _contents(vars(module), _DEPTH, set()) for name, module in _backend().items()}
        self._functions = list(_functions())
        self._overridden: str | None = None
        self._namespaces = {name.partition("::")[0] for name in torch._C._dispatch_get_all_op_names()} | {"_"}

    def alteration(self) -> str | None:
        """The name of something that has changed since, or of a module that was imported and could have changed it."""
        replaced = (name for table, name, function in self._functions if table.get(name) is not function)
        if found := self._overridden or next(replaced, None):
            return found
        for name, module in _backend().items():
            if name not in self._modules:
                if name.startswith("torch._inductor"):
                    return name
            elif _contents(vars(module), _DEPTH, set()) != self._modules[name]:
                return name
        return None

    def _on_kernel(self, original: Any, owner: Any, *args: Any, **kwargs: Any) -> Any:
        """Notes a kernel for an operator that torch has, or for an overload, unless torch itself registers it."""
        name = str(args[0]) if args and hasattr(owner, "ns") else str(owner)
        is_shared = getattr(owner, "ns", "_") in self._namespaces or "." in name
        if is_shared and not _is_asked_by_torch():
            self._overridden = name
        return original(owner, *args, **kwargs)


def _is_asked_by_torch() -> bool:
    """Whether the registration comes from one of torch's own modules, as that is imported."""
    frame: Any = sys._getframe(3)
    while frame and frame.f_globals.get("__name__", "").startswith("torch"):
        if frame.f_code.co_name == "<module>":
            return frame.f_globals["__name__"].partition(".")[0] == "torch"  # type: ignore[no-any-return]
        frame = frame.f_back
    return False


def _functions() -> Iterator[tuple[Any, str, Any]]:
    """Each function of torch's modules and classes, with the table that holds it."""
    for module_name, module in list(sys.modules.items()):
        if module and module_name.partition(".")[0] == "torch":
            classes = (each for each in vars(module).values() if type(each) is type and each.__module__ == module_name)
            for table in (vars(module), *map(vars, classes)):
                yield from ((table, name, each) for name, each in table.items() if type(each) in _FUNCTIONS)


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
    if torch.cuda.is_initialized():
        for name in ("_cuda_get_sync_debug_mode", "_cuda_tunableop_is_enabled", "_cuda_isHistoryEnabled"):
            with suppress(AttributeError):
                found[name] = repr(getattr(torch._C, name)())
        with suppress(Exception):  # only the native allocator has a snapshot
            found["allocator"] = repr(torch.cuda.memory._snapshot()["allocator_settings"])
    for device in ("cpu", "cuda"):
        found[f"autocast {device}"] = f"{torch.is_autocast_enabled(device)} {torch.get_autocast_dtype(device)}"
    found["others"] = f"{torch.is_autocast_cache_enabled()} {torch._C._autograd._profiler_enabled()}"
    return found
