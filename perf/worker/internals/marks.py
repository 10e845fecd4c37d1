"""Tells torch which lengths and integers are dynamic."""

import inspect
import re
from typing import Any

import torch

from .access import around, private


def mark_backed(tensor: torch.Tensor, dim: int) -> None:
    """The weak mark, so that a pinned size is found by the proof and the cell can still be timed."""
    private("torch._dynamo").maybe_mark_dynamic(tensor, dim)


def mark_unbacked(tensor: torch.Tensor, dim: int, symbol: str, lowest: int, highest: int | None) -> None:
    mark = private("torch._dynamo.decorators", "mark_unbacked")
    wanted = {"hint_override": tensor.shape[dim], "shape_id": symbol, "min": lowest, "max": highest}
    known = inspect.signature(mark).parameters
    mark(tensor, dim, **{name: value for name, value in wanted.items() if name in known})


def relate_unbacked(lines: dict[str, tuple[str, int, int]]) -> None:
    """Tell torch that `past + 1` is one more than `past`. Each symbol has its size, slope and offset.

    Backed symbols learn this from their example values. Unbacked ones would leave every comparison undecided.
    """

    def relate(original: Any, shape_env: Any, length: Any, symbol: str) -> None:
        original(shape_env, length, symbol)
        known = vars(shape_env).setdefault("_drperf_lengths", {})
        if symbol in known or symbol not in lines:
            return
        size, slope, offset = lines[symbol]
        for other, other_length in known.items():
            other_size, other_slope, other_offset = lines[other]
            if other_size == size:
                torch._check((length - offset) * other_slope == (other_length - other_offset) * slope)
                break
        known[symbol] = length

    if len({size for size, _, _ in lines.values()}) < len(lines):
        around(private("torch.fx.experimental.symbolic_shapes", "ShapeEnv"), "_add_shape_id_eq_check", relate)


def mark_integers(patterns: list[str], unbacked: bool) -> None:
    """Integers carry no marks, so they are picked by the names that Dynamo gives them."""
    config, name = private("torch.compiler.config"), "unbacked_sources" if unbacked else "dynamic_sources"
    if patterns and hasattr(config, name):
        setattr(config, name, ",".join(filter(None, [getattr(config, name), *patterns])))


def source_pattern(path: str, positional: list[str]) -> str:
    """Matches Dynamo's name for `args[1].n` or `kwargs['n']`, whether it traces the function or a wrapper."""
    match = re.match(r"(args|kwargs)\[([^]]+)\](.*)", path)
    assert match
    group, key, rest = match.groups()
    names = [f"L['{group}'][{key}]"]
    if group == "kwargs":
        names.append(f"L[{key}]")
    elif int(key) < len(positional):
        names.append(f"L['{positional[int(key)]}']")
    return "(" + "|".join(re.sub(r"\\ |[,:]", ".", re.escape(name + rest)) for name in names) + ")$"
