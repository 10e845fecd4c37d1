"""Writes a case's marks as a shape spec, which can also say that `past + 1` is one more than `past`.

The spec is written as source text, so that the worker and `repro.py` compile with the very same one.
"""

import ast
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from .dimensions import Lengths, Mark
from .internals import specs

# The arguments, nested by attribute name and by index. A leaf is the text of its spec.
Tree = dict[tuple[str, Any], Any]
_LONGEST_LIST = 10_000


def has_related_lengths(marks: Sequence[Mark]) -> bool:
    """Whether two different lengths are linear in the same size. Marks alone cannot tell torch that."""
    sizes = Counter({mark.symbol: mark.sizes[0] for mark in marks if mark.line}.values())
    return any(count > 1 for count in sizes.values())


def source(marks: Sequence[Mark], lengths: Lengths, positional: Sequence[str]) -> str | None:
    """Statements that set `SPEC`, for a function whose parameters are named `positional`.

    None if no spec can name the lengths: the function is called more than once, or a path has an unusual key.
    """
    if any(slot.call for slot in lengths) or any(mark.slot not in lengths for mark in marks):
        return None
    symbols = {mark.symbol: mark for mark in marks}
    names = {symbol: f"size_{at}" for at, symbol in enumerate(symbols)}
    try:
        tree = _tree(marks, lengths, names)
    except (SyntaxError, ValueError):
        return None
    variables = (
        f"{names[symbol]} = ShapeVar({symbol!r}, min={mark.min}, max={mark.max}, "
        f"optimization_hint={lengths[mark.slot]})"
        for symbol, mark in symbols.items()
    )
    assumptions = ", ".join(_relations(list(symbols.values()), names))
    return "\n".join(
        [
            f"from {specs.MODULE} import DictSpec, ObjectSpec, SeqSpec, ShapesSpec, ShapeVar, TensorSpec",
            *variables,
            f"SPEC = ShapesSpec({_parameters(tree, positional)}, assumptions=[{assumptions}])",
        ]
    )


def built(text: str) -> Any:
    """The spec that `source` wrote."""
    namespace: dict[str, Any] = {}
    exec(text, namespace)
    return namespace["SPEC"]


def _relations(marks: Sequence[Mark], names: dict[str, str]) -> Iterator[str]:
    """Ties each length to the shortest one of its size, since torch substitutes `a + 1` for `b` but never `b - 1`."""
    lines = sorted((mark.sizes[0], *mark.line, names[mark.symbol]) for mark in marks if mark.line)
    for _, related in itertools.groupby(lines, key=lambda line: line[0]):
        (_, slope, offset, shortest), *others = related
        for _, other_slope, other_offset, other in others:
            yield f"{other} * {slope} == {shortest} * {other_slope} + {other_offset * slope - offset * other_slope}"


def _tree(marks: Sequence[Mark], lengths: Lengths, names: dict[str, str]) -> Tree:
    by_slot = {mark.slot: names[mark.symbol] for mark in marks}
    tree: Tree = {}
    for path, slot in {mark.slot.path: mark.slot for mark in marks}.items():
        *parents, last = _steps(ast.parse(path, mode="eval").body)
        holder = tree
        for step in parents:
            holder = holder.setdefault(step, {})
        dims = (by_slot.get(each, "None") for each in lengths if each.path == path)
        holder[last] = by_slot[slot] if slot.dim is None else f"TensorSpec([{', '.join(dims)}])"
    return tree


def _steps(path: ast.expr) -> list[tuple[str, Any]]:
    if isinstance(path, ast.Name):
        return [("attribute", path.id)]
    if isinstance(path, ast.Attribute):
        return [*_steps(path.value), ("attribute", path.attr)]
    if isinstance(path, ast.Subscript) and type(key := ast.literal_eval(path.slice)) in (str, int):
        return [*_steps(path.value), ("item", key)]
    raise ValueError("A spec has no such key")


def _parameters(tree: Tree, positional: Sequence[str]) -> str:
    """Lists each argument by its name and among `*args` or `**kwargs`, as Dynamo may trace a wrapper instead."""
    args, kwargs = (
        {key: _text(each) for (_, key), each in tree.get(("attribute", group), {}).items()}
        for group in ("args", "kwargs")
    )
    named = {positional[at]: each for at, each in args.items() if at < len(positional)}
    surplus = {at - len(positional): each for at, each in args.items() if at >= len(positional)}
    return _dict({**named, **kwargs, "*args": _list(surplus or args), "**kwargs": _dict(kwargs)})


def _text(node: Tree | str) -> str:
    if isinstance(node, str):
        return node
    children = {key: _text(each) for (_, key), each in node.items()}
    if any(kind == "attribute" for kind, _ in node):
        return f"ObjectSpec({_dict(children)})"
    is_list = all(type(key) is int and 0 <= key < _LONGEST_LIST for key in children)
    return f"SeqSpec({_list(children)})" if is_list else f"DictSpec({_dict(children)})"


def _list(items: dict[int, str]) -> str:
    return f"[{', '.join(items.get(at, 'None') for at in range(max(items, default=-1) + 1))}]"


def _dict(items: dict[Any, str]) -> str:
    return "{" + ", ".join(f"{key!r}: {each}" for key, each in items.items()) + "}"
