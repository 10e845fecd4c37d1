"""Runs the compiler up to its generated code and no further, and keeps sizes dynamic across graph breaks."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch

from . import marks
from .access import around, configure_for_harness, hook, private, required
from .names import Condition, SizeNames


class _CodeGenerated(BaseException):
    """Ends a compile. It is no `Exception`, so that torch does not take it for a failure."""


def turn_off_graph_caches() -> None:
    for cache in ("inductor.fx_graph_cache", "functorch.enable_autograd_cache"):
        configure_for_harness(cache, False)


class DryCompiler:
    """Makes each graph run as Dynamo traced it. With `generates_code`, the backend sees the graph first."""

    def __init__(self, names: SizeNames, unbacked: bool, on_error: Callable[[BaseException], None]) -> None:
        self.generates_code = False
        self.code: list[str] = []
        self.graphs = 0
        self.integers: dict[str, Any] = {}  # by a pattern of Dynamo's name, the integer arguments that are sizes
        self.carried: dict[int, list[str]] = {}  # by id, a graph's results that have dynamic sizes, with their names
        self._names, self._unbacked, self._on_error = names, unbacked, on_error
        self._locals: dict[str, Any] = {}
        turn_off_graph_caches()
        hook("torch._dynamo.output_graph", "OutputGraph.call_user_compiler", self._on_graph)
        hook("torch._dynamo.variables.builder", "VariableBuilder._wrap", self._on_value)
        around(private("torch._inductor.graph", "GraphLowering"), "compile_to_module", self._on_lowered)

    def forget(self) -> None:
        self.graphs = 0
        for record in (self.code, self.carried, self._locals):
            record.clear()

    def _on_lowered(self, _original: Any, lowering: Any) -> None:
        wrapper, _ = lowering.codegen_with_cpp_wrapper() if lowering.cpp_wrapper else lowering.codegen()
        self.code.append(getattr(wrapper, "value", ""))
        raise _CodeGenerated

    def _on_graph(self, original: Any, output: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        results = [node.meta.get("example_value") for node in module.graph.output_node().args[0]]
        lengths = [self._lengths_of(each) for each in results]
        for name, variable in output.root_tx.symbolic_locals.items():
            if type(variable).__name__ == "LazyVariableTracker":  # reading it would add a guard
                variable = variable.unwrap()
            if (named := self._named(vars(variable).get("sym_num"))) is not None:
                self._locals[f"L['{name}']"] = named
        traced = torch.fx.GraphModule(module, module.graph.__deepcopy__()).forward  # the backend edits its graph
        if self.generates_code:
            try:
                original(output, module, *args, **kwargs)
            except _CodeGenerated:
                pass
            except required("torch._dynamo.exc", "RestartAnalysis"):
                raise
            except Exception as error:
                self._on_error(error)
        self.graphs += 1

        def run(*inputs: Any) -> Any:
            made = traced(*inputs)
            for tensor, named in zip(made, lengths, strict=True):
                self._carry(tensor, named)
            return made

        return run

    def _lengths_of(self, result: Any) -> dict[int, Any]:
        shape = result.shape if isinstance(result, torch.Tensor) and not result.is_nested else ()
        return {dim: named for dim, length in enumerate(shape) if (named := self._named(length)) is not None}

    def _named(self, length: Any) -> Any:
        is_symbolic = isinstance(length, torch.SymInt)
        return self._names.expression(length.node.shape_env, length.node.expr) if is_symbolic else None

    def _carry(self, tensor: Any, lengths: Mapping[int, Any]) -> None:
        """Marks a graph's result, so that the next graph asks the questions that it would ask with no break."""
        for dim, expression in lengths.items():
            condition = Condition(expression, self._names)
            self._names.name_tensor(tensor, dim, expression)
            self.carried.setdefault(id(tensor), []).extend(condition.sizes)
            if self._unbacked:
                marks.mark_unbacked(tensor, dim, *self._names.mark_of(condition))
            else:
                marks.mark_backed(tensor, dim)

    def _on_value(self, original: Any, builder: Any, value: Any) -> Any:
        if type(value) is not int:
            return original(builder, value)
        source = builder.name
        carried = self._locals.get(source)
        if carried is not None and Condition(carried, self._names).at(self._names.traced) == value:
            kinds = required("torch.fx.experimental.symbolic_shapes", "DimDynamic")
            made = builder.wrap_symint(value, dynamism=kinds.UNBACKED if self._unbacked else kinds.DYNAMIC)
            self._names.name_symbol(made.sym_num, carried)
            torch._check(made.sym_num >= self._names.mark_of(Condition(carried, self._names))[1])
            return made
        made = original(builder, value)
        for pattern, expression in self.integers.items():
            if re.match(pattern, source):
                self._names.name_symbol(getattr(made, "sym_num", None), expression)
        return made
