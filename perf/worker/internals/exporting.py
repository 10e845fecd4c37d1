"""Flattening arguments for `torch.export`, and AOTInductor."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .access import required

_flatten, _unflatten = (required("torch.utils._pytree", name) for name in ("tree_flatten", "tree_unflatten"))


def flatten(value: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The pytree leaves of a value, and a function that rebuilds the value around other leaves."""
    leaves, structure = _flatten(value)
    return leaves, lambda others: _unflatten(others, structure)


def has_unbacked(length: Any) -> bool:
    return bool(required("torch.fx.experimental.symbolic_shapes", "free_unbacked_symbols")(length))


def ahead_of_time(exported: Any, options: dict[str, Any], file: Path) -> Any:
    required("torch._inductor", "aoti_compile_and_package")(exported, package_path=str(file), inductor_configs=options)
    return required("torch._inductor", "aoti_load_package")(str(file))


def options_of_mode(mode: str | None) -> dict[str, Any]:
    return dict(required("torch._inductor", "list_mode_options")(mode)) if mode else {}
