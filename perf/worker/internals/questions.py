"""Listens to the compiler's questions about sizes, and answers those that would stop it from the example's values.

A program that was compiled with such answers is right only at sizes that would give the same ones.
"""

import linecache
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ..faults import Place, innermost, relative
from .access import around, hook, private, required
from .names import Condition, SizeNames
from .sites import AskingSite, asker, asking_site, is_caught

_SHAPES = "torch.fx.experimental.symbolic_shapes"
_TESTS_FOR_UNBACKED = re.compile(r"^(?!.*assert).*\b(if|elif|not|and|or|any|len|bool)\b.*unbacked_symbols\(")


@dataclass(frozen=True)
class SizeQuestion:
    """`kind` is `undecided` (an error), `guard`, `assert`, or `default`: torch took a path that needs no value."""

    kind: str
    text: str
    condition: Condition | None
    answer: Any
    site: AskingSite
    decision: str = ""  # for `default`: the name by which it can be flipped


class SizeQuestions:
    def __init__(self, names: SizeNames, listener: Callable[[SizeQuestion], None] = lambda _: None) -> None:
        self.sizes: Mapping[str, int] = {}  # the values that answers come from
        self.flipped: Collection[str] = ()  # decisions that get the answer of backed mode
        self._names, self._listener = names, listener
        self._error = required(_SHAPES, "GuardOnDataDependentSymNode")
        self._sympify = required("sympy", "sympify")
        self._is_evaluating = self._hears_torchs_defaults = False
        required("torch._dynamo.variables.builder", "wrap_to_fake_tensor_and_record")
        hook(_SHAPES, "ShapeEnv.evaluate_expr", self._on_evaluate)
        hook(_SHAPES, "ShapeEnv.guard_or_defer_runtime_assert", self._on_assert)
        around(required(_SHAPES, "ShapeEnv"), "guarding_hint_or_throw", self._on_hint)

    def hear_torchs_defaults(self) -> None:
        """Also listens where torch, and not the model, takes a general path. There are thousands of such questions."""
        if self._hears_torchs_defaults:
            return
        self._hears_torchs_defaults = True
        around(private("torch._inductor.sizevars"), "statically_known_true", self._on_statically_known)
        around(private("torch.fx.experimental.sym_node", "SymNode"), "has_hint", self._on_has_hint)
        for name, module in list(sys.modules.items()):
            for function in ("free_unbacked_symbols", "has_free_unbacked_symbols"):
                if name.startswith("torch._inductor") and function in vars(module):
                    around(module, function, self._on_unbacked_symbols)

    def _on_evaluate(self, original: Any, shape_env: Any, expression: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_evaluating or not getattr(expression, "free_symbols", None):
            return original(shape_env, expression, *args, **kwargs)
        guards, self._is_evaluating = len(shape_env.guards), True
        try:
            result = original(shape_env, expression, *args, **kwargs)
        except self._error:
            if (answer := self._undecided(shape_env, expression)) is None:
                raise
            return self._sympify(answer)
        finally:
            self._is_evaluating = False
        if len(shape_env.guards) > guards and (condition := self._names.condition(shape_env, expression)):
            self._tell("guard", condition, condition.at(self.sizes))
        # torch gives a default back as it came, and what it has worked out as a sympy value.
        elif type(result) is bool and (condition := self._names.condition(shape_env, expression)):
            return self._defaulted(condition, result)
        return result

    def _on_hint(self, original: Any, shape_env: Any, expression: Any) -> Any:
        try:
            return original(shape_env, expression)
        except self._error:
            if self._is_evaluating or (answer := self._undecided(shape_env, expression)) is None:
                raise
            return answer

    def _undecided(self, shape_env: Any, expression: Any) -> Any:
        """The answer to a question that raised a data-dependent error. None lets the error stand."""
        condition = self._names.condition(shape_env, expression)
        answer = condition and condition.at(self.sizes)
        if is_caught():
            return answer if condition and self._is_flipped(condition.text, condition, asker()) else None
        text = self._names.text(shape_env, expression)
        self._listener(SizeQuestion("undecided", text, condition, answer, asking_site()))
        return answer

    def _on_assert(self, original: Any, shape_env: Any, expression: Any, *args: Any, **kwargs: Any) -> Any:
        is_unbacked = any(map(shape_env.is_unbacked_symint, getattr(expression, "free_symbols", ())))
        condition = self._names.condition(shape_env, expression) if is_unbacked else None
        if not (condition and condition.sizes):
            return original(shape_env, expression, *args, **kwargs)
        neighbours = ({**self.sizes, name: self.sizes[name] + step} for name in condition.sizes for step in (-1, 1))
        is_equation = expression.is_Equality and len(condition.sizes) == 1 and "%" not in condition.text
        if is_equation and not any(map(condition.at, neighbours)):  # torch would replace the size, and ask no more
            self._tell("assert", condition, True)
            return True
        asserts = shape_env.num_deferred_runtime_asserts
        result = original(shape_env, expression, *args, **kwargs)
        if shape_env.num_deferred_runtime_asserts > asserts:
            self._tell("assert", condition, True)
        return result

    def _defaulted(self, condition: Condition, default: bool) -> bool:
        """The answer to a `guard_or_false` or `guard_or_true` that torch could not decide."""
        place, differs = asker(), condition.at(self.sizes) == (not default)
        if place and place[0].endswith("_dynamo/variables/torch.py"):  # Dynamo asks on the model's behalf
            site = asking_site()
            decision = _name(innermost(site.stack))
            self._listener(SizeQuestion("default", condition.text, condition, default, site, decision))
            return not default if differs and decision in self.flipped else default
        return not default if differs and self._is_flipped(condition.text, condition, place, default) else default

    def _on_statically_known(self, original: Any, shape_env: Any, expression: Any, *args: Any, **kwargs: Any) -> bool:
        if known := original(shape_env, expression, *args, **kwargs):
            return bool(known)
        condition = self._names.condition(shape_env, expression) if hasattr(expression, "free_symbols") else None
        # Backed mode knows one thing more: that no size is 0 or 1.
        others = (dict.fromkeys(self.sizes, value) for value in (2, 3, 64, 2**20))
        holds = condition and condition.at(self.sizes) and all(map(condition.at, others))
        return bool(condition and holds and self._is_flipped(condition.text, condition, asker(), False))

    def _on_has_hint(self, original: Any, node: Any) -> bool:
        if has_hint := original(node):
            return bool(has_hint)
        if sys._getframe(2).f_code.co_name != "has_guarding_hint":
            return False
        condition = self._names.condition(node.shape_env, node.expr)
        return bool(condition and self._is_flipped(f"has_guarding_hint({condition.text})", None, asker(), False))

    def _on_unbacked_symbols(self, original: Any, value: Any) -> Any:
        found, caller = original(value), sys._getframe(2)
        place = caller.f_code.co_filename, caller.f_lineno
        if found and _TESTS_FOR_UNBACKED.search(linecache.getline(*place)):
            return type(found)() if self._is_flipped("a size is unbacked", None, place, True) else found
        return found

    def _is_flipped(self, text: str, condition: Condition | None, place: Place | None, default: Any = None) -> bool:
        """Tells of a decision in torch that backed mode would take the other way. Returns whether to do so too."""
        if not self._hears_torchs_defaults or place is None:
            return False
        self._listener(SizeQuestion("default", text, condition, default, asking_site(), _name(place)))
        return _name(place) in self.flipped

    def _tell(self, kind: str, condition: Condition, answer: Any) -> None:
        self._listener(SizeQuestion(kind, condition.text, condition, answer, asking_site()))


def _name(place: Place | None) -> str:
    return f"{relative(place[0])}:{place[1]}" if place else ""
