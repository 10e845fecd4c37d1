"""The conditions on sizes under which a compiled graph is used."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..faults import Place, innermost, places_in_comment
from .access import hooked, required


@dataclass(frozen=True)
class Guard:
    """`text` is Python, over symbols such as `s77`. `hints` are the values that they were traced with."""

    text: str
    hints: dict[str, int]
    holds: Callable[[Mapping[str, int]], bool]
    place: Place | None
    is_from_model: bool  # False for a guard that the compiler added

    @property
    def constants(self) -> list[int]:
        return [int(each) for each in re.findall(r"(?<![\w.])\d+(?![\w.])", self.text)]


def guards_of(shape_env: Any) -> list[Guard]:
    """The guards on backed sizes, which a call at other sizes could fail."""
    printer = required("torch.utils._sympy.printers", "PythonPrinter")()
    functions = required("torch.fx.experimental.symbolic_shapes", "SYMPY_INTERP")
    found: dict[str, Guard] = {}
    with hooked("ShapeEnv.guards"):
        hint_of = getattr(shape_env, "guarding_hint_or_throw", None) or shape_env.size_hint
        for guard in shape_env.guards:
            expression = shape_env.replace(guard.expr)
            symbols = expression.free_symbols
            if not symbols or not all(each.is_integer and not shape_env.is_unbacked_symint(each) for each in symbols):
                continue
            text, user_loc, torch_loc = printer.doprint(expression), guard.sloc.maybe_user_loc, guard.sloc.framework_loc
            hints = {str(each): int(hint_of(each)) for each in symbols}
            place = innermost(places_in_comment(user_loc) if user_loc else _place_of_frame(torch_loc))
            found.setdefault(text, Guard(text, hints, _evaluator(text, functions), place, bool(user_loc)))
    return list(found.values())


def _place_of_frame(frame: Any) -> list[Place]:
    return [(frame.filename, frame.lineno)] if hasattr(frame, "filename") else []


def _evaluator(text: str, functions: dict[str, Any]) -> Callable[[Mapping[str, int]], bool]:
    code, names = compile(text, "<guard>", "eval"), dict(functions)

    def holds(values: Mapping[str, int]) -> bool:
        try:
            return bool(eval(code, names, values))
        except (ArithmeticError, NameError, ValueError):  # such a size is no evidence against the guard
            return True

    return holds
