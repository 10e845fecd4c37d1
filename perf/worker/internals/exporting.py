"""Flattening arguments for `torch.export`, and AOTInductor."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .access import private


def flatten(value: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The leaves, and the function that puts others in their places."""
    pytree = private("torch.utils._pytree")
    leaves, structure = pytree.tree_flatten(value)
    return leaves, lambda others: pytree.tree_unflatten(others, structure)


def ahead_of_time(exported: Any, options: dict[str, Any], file: Path) -> Any:
    inductor = private("torch._inductor")
    inductor.aoti_compile_and_package(exported, package_path=str(file), inductor_configs=options)
    return inductor.aoti_load_package(str(file))


def options_of_mode(mode: str | None) -> dict[str, Any]:
    return dict(private("torch._inductor").list_mode_options(mode)) if mode else {}
