"""Rewrites the compiler's expressions, such as `Ne(u0, 1)`, in the case's own names: `batch != 1`."""

import functools
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch

from .access import around, private, required

_BUILDER = "torch._dynamo.variables.builder"


class Condition:
    """An expression over the case's dynamic sizes. It is a truth value, or a number where the model needs one."""

    def __init__(self, expression: Any, names: "SizeNames") -> None:
        self._symbols = [str(each) for each in expression.free_symbols]
        self._expression, self._names = expression, names
        self.is_number = bool(expression.is_number or getattr(expression, "is_real", False))
        self.text = _printed(_solved(expression))
        self.sizes = sorted({size for symbol in self._symbols for size in names.sizes_of(symbol)})
        numbers = (abs(int(each)) for each in expression.atoms() if getattr(each, "is_Integer", False))
        self.constants = sorted(set(numbers))
        self._aliases = {symbol: f"v{at}" for at, symbol in enumerate(self._symbols)}
        plain = expression.xreplace({each: _symbol(self._aliases[str(each)]) for each in expression.free_symbols})
        self._code = compile(_printer().doprint(plain), "<condition>", "eval")

    @property
    def opposite(self) -> str:
        """The text of its negation."""
        return _printed(_solved(self._expression.negated)) if self._expression.is_Relational else f"not ({self.text})"

    def at(self, sizes: Mapping[str, int]) -> Any:
        """Its value at these sizes, or None where it has none, as after a division by zero."""
        values = {alias: self._names.length(symbol, sizes) for symbol, alias in self._aliases.items()}
        try:
            return eval(self._code, _functions(), values)
        except (ArithmeticError, NameError, TypeError, ValueError):
            return None


class SizeNames:
    """Remembers which of the compiler's symbols stands for which dynamic size."""

    def __init__(self) -> None:
        self._tensors: dict[int, tuple[torch.Tensor, dict[int, Any]]] = {}
        self._uneven: dict[str, tuple[int, dict[str, int]]] = {}
        self.traced: Mapping[str, int] = {}
        self.marks: dict[str, tuple[str, int, int | None]] = {}  # by its text, an input length's symbol and bounds
        self.entered: list[int] = []  # the id of each named tensor that became a graph's input
        around(private(_BUILDER), "wrap_to_fake_tensor_and_record", self._on_tensor)

    def of_length(self, label: str, sizes: tuple[str, ...], line: tuple[int, int] | None, length: int) -> Any:
        """The expression for a length: `2*past + 1` if it is linear in one size, and else its `label`."""
        if line:
            return line[0] * _symbol(sizes[0]) + line[1]
        self._uneven[label] = length, {name: self.traced.get(name, 1) for name in sizes}
        return _symbol(label)

    def mark_of(self, length: Condition) -> tuple[str, int, int | None]:
        """The symbol's name and the bounds with which to mark a length as unbacked."""
        return self.marks.get(length.text, (length.text, 1, None))

    def name_tensor(self, tensor: torch.Tensor, dim: int, expression: Any) -> None:
        self._tensors.setdefault(id(tensor), (tensor, {}))[1][dim] = expression

    def name_symbol(self, length: Any, expression: Any) -> None:
        if isinstance(length, torch.SymInt):
            for symbol in (length.node._expr, length.node.expr):
                if symbol.is_Symbol:
                    _table(length.node.shape_env).setdefault(symbol, expression)

    def release_tensors(self) -> None:
        self._tensors.clear()
        self.entered.clear()

    def expression(self, shape_env: Any, expression: Any) -> Any:
        """The expression in the case's names. None if it has no symbol, or one that is no dynamic size."""
        table, symbols = _table(shape_env), getattr(expression, "free_symbols", None)
        return expression.xreplace(table) if symbols and symbols <= table.keys() else None

    def condition(self, shape_env: Any, expression: Any) -> Condition | None:
        cache = vars(shape_env).setdefault("_drperf_conditions", {})
        if expression not in cache:
            named = self.expression(shape_env, expression)
            cache[expression] = None if named is None else Condition(named, self)
        return cache[expression]  # type: ignore[no-any-return]

    def text(self, shape_env: Any, expression: Any) -> str:
        """The expression as text. A number that was read out of a tensor is called `value`."""
        return re.sub(r"\b(?:u|zuf)\d+\b", "value", _printed(expression.xreplace(_table(shape_env))))

    def sizes_of(self, symbol: str) -> list[str]:
        return list(self._uneven[symbol][1]) if symbol in self._uneven else [symbol]

    def length(self, symbol: str, sizes: Mapping[str, int]) -> int:
        """A symbol's value. A length that is not linear in its sizes is taken to be proportional to them."""
        if symbol not in self._uneven:
            return sizes[symbol]
        length, seen_at = self._uneven[symbol]
        return round(length * math.prod(sizes[name] / max(value, 1) for name, value in seen_at.items()))

    def _on_tensor(self, original: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        fake = original(tensor, *args, **kwargs)
        if id(tensor) in self._tensors:
            self.entered.append(id(tensor))
            with suppress(AttributeError, IndexError):  # then expressions keep torch's own symbols
                for dim, expression in self._tensors[id(tensor)][1].items():
                    self.name_symbol(fake.shape[dim], expression)
        return fake


def _table(shape_env: Any) -> dict[Any, Any]:
    return vars(shape_env).setdefault("_drperf_names", {})  # type: ignore[no-any-return]


def _symbol(name: str) -> Any:
    return required("sympy", "Symbol")(name, integer=True)


def _solved(expression: Any) -> Any:
    """`batch == 1` for `128*batch == 128`. Anything but such a comparison stays as it is."""
    if expression.is_Relational and expression.rhs.is_Integer:
        factor, size = expression.lhs.as_coeff_Mul()
        if size.is_Symbol and factor.is_Integer and factor > 1 and expression.rhs % factor == 0:
            return type(expression)(size, expression.rhs // factor)
    return expression


def _printed(expression: Any) -> str:
    try:
        return str(_printer().doprint(expression))
    except (AssertionError, NotImplementedError, TypeError):  # torch's printer knows only some functions
        return str(expression)


@functools.cache
def _printer() -> Any:
    return required("torch.utils._sympy.printers", "PythonPrinter")()


@functools.cache
def _functions() -> dict[str, Any]:
    return dict(required("torch.fx.experimental.symbolic_shapes", "SYMPY_INTERP"))
