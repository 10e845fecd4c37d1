"""Finds, wraps and configures torch's private parts."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from ..faults import Failure, bad_case, fault

CONFIGS = {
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


def required(module: str, name: str) -> Any:
    """Looks up a private API that a verdict depends on, and raises if it is missing. `name` may be dotted."""
    found = private(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is None:
        raise broken_hook(f"{module}.{name}", "is missing")
    return found


def broken_hook(name: str, problem: str) -> Failure:
    """The failure for a hook that this torch breaks. It ends as no result, since the tree is not at fault."""
    message = f"Dr. Perf's hook into torch {torch.__version__} is broken: `{name}` {problem}. Upgrade Dr. Perf."
    return Failure(fault("infrastructure", message))


@contextmanager
def hooked(name: str) -> Iterator[None]:
    """A context for reading torch's private APIs, in which any error becomes `broken_hook`."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        raise broken_hook(name, f"cannot be read ({type(error).__name__}: {error})") from error


def hook(module: str, name: str, wrapper: Callable[..., Any]) -> None:
    """Like `around`, but raises if the function or method is missing."""
    required(module, name)
    owner, _, attribute = name.rpartition(".")
    around(required(module, owner) if owner else private(module), attribute, wrapper)


def hide_hooks() -> None:
    """Makes torch skip our wrappers' frames when it attributes a guard to a source line."""
    skipped = required("torch.fx.experimental.symbolic_shapes", "uninteresting_files")()
    skipped.update(str(file) for file in Path(__file__).parent.glob("*.py"))


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Routes calls of `owner.name` through `wrapper(original, ...)`, if there is such a function."""
    original = getattr(owner, name, None)
    if original is not None:
        setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def compiler_settings() -> dict[str, Any]:
    """The settings of those of the compiler's configs that are imported, by their names in `torch_config`."""
    found = {}
    for prefix, module in CONFIGS.items():
        with suppress(Exception):  # not imported, or holding something that cannot be copied
            settings = sys.modules[module].get_config_copy()
            found.update({f"{prefix}.{name}": each for name, each in settings.items() if name[0] != "_"})
    found.pop("inductor.compile_threads", None)  # torch fills it in on first use
    return found


def configure_for_harness(key: str, value: Any) -> None:
    """Like `configure`, for a setting that Dr. Perf itself depends on."""
    try:
        configure(key, value)
    except Failure:
        raise broken_hook(key, "is missing") from None


def configure(key: str, value: Any) -> None:
    """Applies one entry of `torch_config`, such as `inductor.cpp.simdlen`."""
    prefix, *path = key.split(".")
    if prefix not in CONFIGS or not path:
        raise bad_case("torch_config", f"`{key}` must start with one of: {', '.join(f'{p}.' for p in CONFIGS)}")
    owner = private(CONFIGS[prefix])
    try:
        for part in path[:-1]:
            owner = getattr(owner, part)
        getattr(owner, path[-1])
        setattr(owner, path[-1], value)
    except AttributeError:
        raise bad_case("torch_config", f"torch {torch.__version__} has no setting `{key}`. Check its name.") from None
