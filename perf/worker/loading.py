"""Finds the functions that a case names, in the tree or among the built-in suites, and calls them."""

import difflib
import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from . import tree, work
from .faults import WORKER, Failure, bad_case, blamed_on, fault

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def file_of(reference: str) -> Path:
    where = reference.rpartition(":")[0]
    return WORKER.parent / "suites" / f"{where[1:]}.py" if where.startswith("@") else tree.root / where


def load(reference: str, key: str) -> Callable[..., Any]:
    """The function named `path/to/file.py:function` or `@suite:function`."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise bad_case(key, f"{reference!r} names no function. Write it as path/to/file.py:function.")
    file = file_of(reference)
    if not file.is_file():
        raise Failure(fault("missing", f"There is no file {where}. Paths start at the repository's root.", key=key))
    with blamed_on("infrastructure" if where.startswith("@") else "load", key), work.counted():
        found: Any = _import(file)
    for part in name.split("."):
        if not hasattr(found, part):
            raise Failure(fault("missing", f"{where} defines no `{name}`.", key=key, file=where))
        found = getattr(found, part)
    if not callable(found):
        raise bad_case(key, f"{reference} is a {type(found).__name__}. Name a function.")
    return found  # type: ignore[no-any-return]


def _import(file: Path) -> ModuleType:
    """Imports a file, by its dotted name if possible, so that relative imports work and nothing loads twice."""
    if file.is_relative_to(tree.root):
        if not (file.parent / "__init__.py").exists() and str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        base = (
            tree.root / "src"
            if file.is_relative_to(tree.root / "src") and not (tree.root / "src/__init__.py").exists()
            else tree.root
        )
        parts = file.relative_to(base).with_suffix("").parts
        if file.suffix == ".py" and not any("." in part for part in parts) and _leads_to(parts[0], base):
            return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = "_drperf_case_" + "".join(c if c.isalnum() else "_" for c in "_".join(file.parts[-3:]))
    if name not in sys.modules:
        loader = importlib.machinery.SourceFileLoader(name, str(file))
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _leads_to(top: str, base: Path) -> bool:
    spec = importlib.util.find_spec(top)
    if spec is None:
        return False
    return spec.origin == str(base / f"{top}.py") or str(base / top) in (spec.submodule_search_locations or ())


def require_own_modules() -> None:
    if file := tree.foreign_file():
        message = (
            f"{file} was imported from the working tree, so all trees would run the same code. "
            "Put its package's folder on PYTHONPATH, or use `environment.strategy: build`."
        )
        raise Failure(fault("infrastructure", message, key="environment", file=file))


def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The function's parameters that can be passed by name."""
    try:
        return {name: each for name, each in inspect.signature(function).parameters.items() if each.kind in _NAMED}
    except ValueError:
        return {}


def not_taken(given: Collection[str], functions: Iterable[Callable[..., Any]], key: Callable[[str], str]) -> list[str]:
    """The names that no function takes. Raises for a likely misspelling, which would let a default be measured."""
    named = {name for function in functions for name in parameters(function)}
    unused = [name for name in given if name not in named]
    for name in unused:
        if nearest := difflib.get_close_matches(name, named - {*given, "device", "dtype"}, n=1, cutoff=0.8):
            raise bad_case(key(name), f"No function of the case takes `{name}`. Did you mean `{nearest[0]}`?")
    return unused


def call_with(function: Callable[..., Any], offered: Mapping[str, Any], key: str) -> Any:
    """Calls the function with those of the offered values that its signature names."""
    named = parameters(function)
    for name, parameter in named.items():
        if name not in offered and parameter.default is parameter.empty:
            raise bad_case(key, f"`{key}` takes `{name}`, which the case lacks. Add it to `sizes` or `args`.")
    with blamed_on("load", key), work.counted():
        return function(**{name: value for name, value in offered.items() if name in named})
