"""Tells torch which lengths and integers are dynamic."""

import inspect
import re
from typing import Any

import torch

from .access import broken_hook, hook, required

_SHAPES = "torch.fx.experimental.symbolic_shapes"


def mark_backed(tensor: torch.Tensor, dim: int) -> None:
    """Marks with `maybe_mark_dynamic`, so that a specialized size is reported and the cell can still be timed."""
    required("torch._dynamo", "maybe_mark_dynamic")(tensor, dim)


def mark_unbacked(tensor: torch.Tensor, dim: int, symbol: str, lowest: int, highest: int | None) -> None:
    mark = required("torch._dynamo.decorators", "mark_unbacked")
    wanted = {"hint_override": tensor.shape[dim], "shape_id": symbol, "min": lowest, "max": highest}
    known = inspect.signature(mark).parameters
    if missing := {"hint_override", "shape_id"} - known.keys():
        raise broken_hook("mark_unbacked", f"takes no `{min(missing)}`")
    mark(tensor, dim, **{name: value for name, value in wanted.items() if name in known})


def constrain_unbacked(bounds: dict[str, tuple[int, int | None]], lines: dict[str, tuple[str, int, int]]) -> None:
    """Tells torch what the marks cannot: that `past + 1` is one more than `past`, and on torch 2.11 the bounds.

    It patches torch, and so is only for where a shape spec cannot be used.
    Each symbol's line is its size, slope and offset. Backed symbols learn all this from their example values.
    Unbacked ones would leave every comparison undecided.
    """
    marks_take_bounds = "min" in inspect.signature(required("torch._dynamo.decorators", "mark_unbacked")).parameters

    def create(original: Any, shape_env: Any, value: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
        made = original(shape_env, value, source, *args, **kwargs)
        symbols = getattr(kwargs.get("symbolic_context"), "shape_ids", None) or {}
        symbol = symbols.get(getattr(source, "idx", None))
        known = vars(shape_env).setdefault("_drperf_lengths", {})
        if symbol not in bounds or symbol in known or made not in getattr(shape_env, "unbacked_inputs", ()):
            return made
        length = shape_env.create_symintnode(made, hint=None)
        if not marks_take_bounds:
            lowest, highest = bounds[symbol]
            torch._check(length >= lowest)
            if highest is not None:
                torch._check(length <= highest)
        related = (other for other in known if symbol in lines and other in lines)
        if other := next((other for other in related if lines[other][0] == lines[symbol][0]), None):
            # torch substitutes only for a bare symbol, and only what is no smaller than a size: `a + 1`, not `b - 1`.
            pair = sorted([(lines[symbol][1:], length), (lines[other][1:], known[other])], key=lambda each: each[0])
            ((slope, offset), smaller), ((larger_slope, larger_offset), larger) = pair
            torch._check(larger * slope == (smaller - offset) * larger_slope + larger_offset * slope)
        known[symbol] = length
        return made

    if not marks_take_bounds or len({size for size, _, _ in lines.values()}) < len(lines):
        required(_SHAPES, "ShapeEnv.create_symintnode")
        if not hasattr(required(_SHAPES, "ShapeEnv")(), "unbacked_inputs"):
            raise broken_hook("ShapeEnv.unbacked_inputs", "is missing")
        if "shape_ids" not in inspect.signature(required(_SHAPES, "StatelessSymbolicContext")).parameters:
            raise broken_hook("StatelessSymbolicContext.shape_ids", "is missing")
        hook(_SHAPES, "ShapeEnv.create_symbol", create)


def mark_integers(patterns: list[str], unbacked: bool) -> None:
    """Marks integer arguments as dynamic, by patterns of the source names that Dynamo gives them."""
    name = "unbacked_sources" if unbacked else "dynamic_sources"
    if patterns:
        earlier = required("torch.compiler.config", name)
        setattr(torch.compiler.config, name, ",".join(filter(None, [earlier, *patterns])))


def sources_in(guard: str) -> list[str]:
    """Dynamo's names for the values in a guard, which a recompile's message prints without their `L[...]`."""
    return [f"L['{root}']{rest}" for root, rest in re.findall(r"([^\W\d]\w*)((?:\.\w+|\[[^]]+\])*)", guard)]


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
