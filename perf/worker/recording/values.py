"""Hashes a value with all that it leads to, alike in every process and checkout."""

import ctypes
import dis
import enum
import functools
import gc
import hashlib
import logging
import os
import re
import sys
import types
import weakref
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from .paths import in_tree, is_users, masked

_PLAIN = (type(None), bool, int, float, complex, range, slice, type(...), re.Pattern, os.PathLike, enum.Enum)
_TORCH_PLAIN = (torch.dtype, torch.device, torch.layout, torch.memory_format)
_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.MemberDescriptorType)
_NAMED = (*_DESCRIPTORS, types.GetSetDescriptorType, types.ClassMethodDescriptorType)
_LOOKS_UP_BY_TEXT = {"getattr", "globals", "vars", "eval", "exec", "__dict__", "attrgetter", "methodcaller"}
_IMPORTS_BY_TEXT = {"import_module", "__import__", "run_path", "run_module", "spec_from_file_location"}
# Dynamo's names for what it puts among a module's globals have a process's own numbers in them.
_GENERATED = re.compile(r"_[0-9a-f]{8}(?:_[0-9a-f]{4}){3}_[0-9a-f]{12}|\d{9,}|(?<=_at_)\d+(?:_\d+)?|0x[0-9a-f]{6,}")
# A key of Inductor's caches, which hashes all of torch's sources. In a path, two of its letters name the folder.
CACHE_KEY = re.compile(r"(?:\b[a-z2-7]{2}/)?\b[a-z2-7]{51,52}\b")
_MOST_VALUES = 2_000_000
_HEAP_TYPE = 1 << 9


class Opaque(Exception):
    """A value cannot be hashed, so nothing that depends on it can be proved the same."""


def stable(text: str) -> str:
    """The text without addresses, serial numbers and this worker's folders."""
    return _GENERATED.sub("#", masked(text))


@dataclass
class _Table:
    """The attributes of a module or class, and the names of those that have been hashed."""

    values: Mapping[str, Any]
    is_ours: bool
    read: set[str] = field(default_factory=set)


class ValueHasher:
    """The tree's functions and classes are hashed by their code and all that it names. Others are hashed by name.

    A `strict` hasher raises `Opaque` for an object whose state Python cannot see; any other hashes just its type.
    """

    def __init__(self, strict: bool = False, tensor_values: bool = True, depth: int = 200) -> None:
        self.has_users_code = False
        self._strict, self._tensor_values, self._most_depth = strict, tensor_values, depth
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}
        self._count = 0
        self._names: dict[str, None] = {}
        self._tables: dict[int, _Table] = {}

    def hexdigest(self) -> str:
        self._read_tables()
        return self._hash.hexdigest()[:16]

    def text(self, *parts: object) -> None:
        self._hash.update(ascii(parts).encode())

    def add(self, value: Any, depth: int = 0, names: Collection[str] = ()) -> None:
        """`names` are the attributes that are wanted of a module, which are those that the code at hand names."""
        kind = type(value)
        self._count += 1
        if self._count > _MOST_VALUES:
            raise Opaque("too much state")
        if kind is str:
            self.text(masked(value))
        elif kind is bytes or kind is bytearray:
            self.text(hashlib.sha256(value).digest())
        elif isinstance(value, (*_PLAIN, *_TORCH_PLAIN)):
            self.text(masked(f"{value:x}" if kind is int else repr(value)))
            if isinstance(value, enum.Enum) and depth < self._most_depth:
                self.add(value.value, depth + 1)
        elif depth > self._most_depth:
            self._unknown(value)
        elif isinstance(value, types.ModuleType):
            self._module(value, depth + 1, names)
        elif id(value) in self._seen and kind is not tuple:
            self.text("again", self._seen[id(value)][0])
        else:
            if kind is not tuple:  # equal ones may or may not be one object
                self._seen[id(value)] = len(self._seen), value
            self._compound(value, depth + 1, names)

    def code(self, code: types.CodeType) -> None:
        """Hashes bytecode without its line numbers, docstring and the names of its locals."""
        self.text(stable(code.co_name), code.co_argcount, code.co_kwonlyargcount, code.co_flags)
        self.text(getattr(code, "co_exceptiontable", None))
        for each in dis.get_instructions(code):
            if each.opcode in dis.hasconst:
                constant = code.co_consts[each.arg or 0]
                self.text(each.opname)
                self.code(constant) if isinstance(constant, types.CodeType) else self.add(constant)
            elif each.opname != "NOP":
                self.text(each.opname, stable(each.argval) if each.opcode in dis.hasname else each.arg)

    def scope(self, code: types.CodeType, namespace: Mapping[str, Any], depth: int = 0) -> None:
        """Hashes code with the globals that it names."""
        self.code(code)
        names = names_in(code)
        self._names.update(dict.fromkeys(names))
        if self._strict:
            self._imports(code, namespace, depth, names)
        for name in list(namespace) if {"globals", "eval", "exec"} & set(names) else names:
            if name in namespace and not name.startswith(("__builtins", "__compiled_fn", "__spec", "__loader")):
                self.text(stable(name))
                self.add(namespace[name], depth, names)
            elif name in vars(sys.modules["builtins"]):
                self.add(vars(sys.modules["builtins"])[name], depth, names)

    def _read_tables(self) -> None:
        """Hashes, of each module and library class that was reached, the attributes that any hashed code names.

        One function can pass a module to another, so the code that reaches it need not be the code that reads it.
        """
        while unread := [
            (table, name)
            for table in self._tables.values()
            for name in (table.values if table.is_ours and _LOOKS_UP_BY_TEXT & self._names.keys() else self._names)
            if name in table.values and name not in table.read and not name.startswith("__")
        ]:
            for table, name in unread:
                table.read.add(name)
                if table.is_ours or isinstance(table.values[name], (*_PLAIN, *_TORCH_PLAIN, str, torch.Tensor)):
                    self.text(name)
                    self.add(table.values[name], names=(name,))

    def _imports(self, code: types.CodeType, namespace: Mapping[str, Any], depth: int, names: list[str]) -> None:
        if _IMPORTS_BY_TEXT.intersection(names):
            raise Opaque("an import by name")
        for inner in _with_nested(code):
            for name in (each.argval for each in dis.get_instructions(inner) if each.opname == "IMPORT_NAME"):
                package = str(namespace.get("__package__") or "")
                found = [sys.modules.get(each) for each in (name, f"{package}.{name}".rstrip("."))]
                if not any(found):
                    raise Opaque(f"an import of {name} that no call has reached")
                for module in filter(None, found):
                    if is_users(getattr(module, "__file__", None) or "") and hasattr(module, "__path__"):
                        raise Opaque(f"an import from {module.__name__} inside a function")
                    self.add(module, depth, names)

    def _compound(self, value: Any, depth: int, names: Collection[str]) -> None:
        def add_all(values: Iterable[Any]) -> None:
            for each in values:
                self.add(each, depth, names)
            self.text("end")

        if isinstance(value, torch.Tensor):
            self._tensor(value, depth)
        elif isinstance(value, type):
            self._class(value, depth)
        elif isinstance(value, types.FunctionType):
            self._function(value, depth)
        elif isinstance(value, types.CodeType):
            self.code(value)
        elif isinstance(value, types.MethodType):
            add_all((value.__func__, value.__self__))
        elif isinstance(value, (types.BuiltinFunctionType, types.MethodWrapperType)):
            self.text(getattr(value, "__module__", None), value.__qualname__)
            add_all(() if isinstance(value.__self__, types.ModuleType) else (value.__self__,))
        elif isinstance(value, _NAMED):
            self.text(value.__qualname__)
        elif isinstance(value, functools.partial):
            add_all((value.func, value.args, value.keywords))
        elif isinstance(value, (staticmethod, classmethod)):
            add_all((value.__func__,))
        elif isinstance(value, property):
            add_all((value.fget, value.fset))
        elif isinstance(value, weakref.ref):
            add_all((value(),))
        elif isinstance(value, logging.Logger):
            self.text(value.name, value.getEffectiveLevel(), len(value.handlers), len(logging.root.handlers))
        elif isinstance(value, functools._lru_cache_wrapper):
            cached = (each for each in gc.get_referents(value) if each is not vars(value))
            add_all((value.cache_info().maxsize, value.__wrapped__, *(cached if self._is_users(value) else ())))
        elif is_operator(value):
            self.text(operator_text(value))
        elif type(value).__module__ == "numpy" and hasattr(value, "tobytes") and not value.dtype.hasobject:
            add_all((str(value.dtype), value.shape, value.strides, value.tobytes()))
        elif value is not os.environ:  # the settings have it
            self._instance(value, depth, names)

    def _instance(self, value: Any, depth: int, names: Collection[str]) -> None:
        self.add(type(value), depth)
        items: Iterable[Any] = ()
        if isinstance(value, (dict, types.MappingProxyType)):
            items = [getattr(value, "default_factory", None), *(each for item in list(value.items()) for each in item)]
        elif isinstance(value, (list, tuple, deque)):
            items = [getattr(value, "maxlen", None), *value]
        elif isinstance(value, (set, frozenset)):
            items = sorted(value, key=lambda each: stable(repr(each)))
        elif isinstance(value, (str, bytes)):
            items = [repr(value)]
        elif _has_native_state(type(value)):
            self._unknown(value)
        for each in items:
            self.add(each, depth, names)
        for name, each in _attributes(value).items():
            self.text(name)
            self.add(each, depth, names)
        self.text("end")

    def _tensor(self, tensor: torch.Tensor, depth: int) -> None:
        if type(tensor) in (torch.Tensor, torch.nn.Parameter):
            self.add(vars(tensor), depth)
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        if not is_plain or tensor.is_nested or tensor.is_quantized:
            if self._tensor_values:
                raise Opaque(f"a {type(tensor).__name__} with the layout {tensor.layout}")
            return
        self.text(tensor.dtype, tensor.device.type, tuple(tensor.shape), tensor.stride(), tensor.requires_grad)
        if self._tensor_values and tensor.device.type != "meta":
            self.text(tensor.storage_offset(), tensor.data_ptr() % 16, tensor.is_conj(), tensor.is_neg())
            self.text(torch.cuda.is_initialized() and tensor.is_pinned())
            self.add((tensor._backward_hooks, tensor._post_accumulate_grad_hooks), depth)
            dense = tensor.detach().cpu().contiguous()
            self._hash.update((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()) if dense.nbytes else b"")

    def _function(self, function: types.FunctionType, depth: int) -> None:
        code = function.__code__
        self.text(stable(f"{function.__module__} {code.co_name}"))
        if is_users(code.co_filename) or is_users(function.__globals__.get("__file__") or ""):
            self.has_users_code = True
            self.scope(code, function.__globals__, depth)
            self.add((function.__defaults__, function.__kwdefaults__, vars(function)), depth)
        elif function.__globals__.get("__name__", "").startswith("torch."):
            # Its closure holds the compiler's own state. What it wraps is what runs.
            self.add(vars(function).get("__wrapped__"), depth)
            return
        for cell in function.__closure__ or ():
            self.add(gc.get_referents(cell), depth, names_in(code))

    def _class(self, kind: type, depth: int) -> None:
        self.text(stable(f"{kind.__module__} {kind.__qualname__}"))
        # A file that is executed, and not imported, leaves its classes without a module.
        has_no_module = kind.__module__ == "builtins" or kind.__module__ not in sys.modules
        if self._is_users(kind) or (has_no_module and not _has_native_state(kind) and kind is not object):
            self.has_users_code = True
            self.add(kind.__bases__, depth)
            for name, each in list(vars(kind).items()):
                if name in ("__call__", "__init__") or not name.startswith(("__", "_abc_")) or callable(each):
                    self.text(name)
                    self.add(each, depth)
        else:
            for each in kind.__mro__:
                self._tables.setdefault(id(each), _Table(vars(each), is_ours=False))

    def _module(self, module: types.ModuleType, depth: int, names: Collection[str]) -> None:
        namespace = vars(module)
        self.text(stable(module.__name__))
        is_ours = in_tree(namespace.get("__file__") or "") is not None and self._is_users(module)
        self._tables.setdefault(id(module), _Table(namespace, is_ours))
        is_whole = is_ours and (not names or not _LOOKS_UP_BY_TEXT.isdisjoint(names))
        key = hash((id(module), is_whole or tuple(names)))
        if key in self._seen:
            return
        self._seen[key] = len(self._seen), module
        for name in [each for each in namespace if not each.startswith("__")] if is_whole else names:
            if name in namespace and not (name == "modules" and module is sys):
                self.text(name)
                self.add(namespace[name], depth, names)
            elif name in namespace:
                self._unknown(namespace[name])

    def _unknown(self, value: Any) -> None:
        if self._strict:
            raise Opaque(f"an object of the type {type(value).__module__}.{type(value).__name__}")
        self.text(type(value).__name__)

    @staticmethod
    def _is_users(value: Any) -> bool:
        module = value if isinstance(value, types.ModuleType) else sys.modules.get(getattr(value, "__module__", ""))
        return is_users(getattr(module, "__dict__", {}).get("__file__") or "")


def names_in(code: types.CodeType) -> list[str]:
    """The globals and attributes that the code names, with those of the functions defined in it."""
    return list(dict.fromkeys(name for each in _with_nested(code) for name in each.co_names))


def is_operator(value: Any) -> bool:
    return type(value).__module__ == "torch._ops" or type(value).__name__ == "CustomOpDef"


def operator_text(operator: Any) -> str:
    """An operator's name, with the schemas and tags that steer the compiler."""
    overloads = (
        [getattr(operator, name) for name in operator.overloads()] if "Packet" in type(operator).__name__ else []
    )
    found = (vars(each) for each in (vars(operator).get("_opoverload", operator), *overloads))
    described = [(str(each["_schema"]), str(each.get("_tags"))) for each in found if "_schema" in each]
    return f"{described or vars(operator).get('__name__') or vars(operator).get('name')}"


def _with_nested(code: types.CodeType) -> Iterable[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def _attributes(value: Any) -> dict[str, Any]:
    found = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        for name in vars(kind).get("__slots__", ()):
            if isinstance(vars(kind).get(name), types.MemberDescriptorType) and hasattr(value, name):
                found[name] = getattr(value, name)
    return found


def _has_native_state(kind: type) -> bool:
    """Whether an instance may hold more than its attributes. A class written in C has its own `__new__`."""
    native = (each for each in kind.__mro__[:-1] if each is not types.SimpleNamespace)
    return any(
        not each.__flags__ & _HEAP_TYPE
        or isinstance(vars(each).get("__new__"), types.BuiltinFunctionType)
        or "pybind11" in type(each).__name__
        for each in native
    )
