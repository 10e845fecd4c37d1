"""Captures all that Dynamo makes of a case: graphs, guards and bytecode. It can leave the backend out."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import CodeType
from typing import Any

import torch

from .access import around, hook, private, required

# What the compiler knows of each symbolic size. It picks tilings and threads by these.
_SIZE_TABLES = ("backed_var_to_val", "var_to_val", "var_to_hint_override", "var_to_range")
_BUILT_IN = ("torch", "_operator", "operator", "builtins", "math")


class Capture:
    """`needs_backend` is asked with each graph's backend, and whether it calls foreign code.

    If it says no, the graph runs as it was traced.
    """

    def __init__(self) -> None:
        self.needs_backend: Callable[[Any, bool], bool] = lambda *_: True
        self.around_compile: Callable[[], AbstractContextManager[Any]] = nullcontext
        self.on_traced: Callable[[CodeType], None] = lambda _: None
        self.on_inputs: Callable[[tuple[Any, ...]], None] | None = None
        self.graphs: list[list[Any]] = []
        self.guards: list[str] = []
        self.traced: list[tuple[CodeType, dict[str, Any]]] = []
        self.rewritten: dict[int, CodeType] = {}
        self.instructions = 0
        self.has_run_functions = False
        self._namespaces = {name.partition("::")[0] for name in torch._C._dispatch_get_all_op_names()}
        for module in ("functions", "nn_module"):
            around(private(f"torch._dynamo.variables.{module}"), "invoke_and_store_as_constant", self._on_constant)
        hook("torch._dynamo.output_graph", "OutputGraph.call_user_compiler", self._on_graph)
        hook("torch._dynamo.convert_frame", "_compile", self._on_frame)
        hook("torch._dynamo.guards", "CheckFunctionManager.__init__", self._on_guards)
        hook("torch._dynamo.symbolic_convert", "InstructionTranslatorBase.run", self._on_function)
        hook("torch._dynamo.symbolic_convert", "InstructionTranslatorBase.step", self._on_step)
        required("torch._dynamo.convert_frame", "register_bytecode_hook")(self._on_bytecode)

    def forget(self) -> None:
        self.instructions = 0
        for record in (self.graphs, self.guards, self.traced):
            record.clear()

    def _on_frame(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        with self.around_compile():
            return original(*args, **kwargs)

    def _on_graph(self, original: Any, output: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        tables = (vars(output.shape_env).get(name, {}) for name in _SIZE_TABLES)
        self.graphs.append([_serialised(module), [sorted(map(str, table.items())) for table in tables]])
        graphs = (each.graph for each in module.modules() if isinstance(each, torch.fx.GraphModule))
        called = (node.target for graph in graphs for node in graph.nodes if node.op == "call_function")
        is_needed = self.needs_backend(output.compiler_fn, any(map(self._is_foreign, called)))
        compiled = original(output, module, *args, **kwargs) if is_needed else _forward_of(module)

        def run(*inputs: Any) -> Any:
            if self.on_inputs:
                self.on_inputs(inputs)
            return compiled(*inputs)

        return run

    def _is_foreign(self, target: Any) -> bool:
        """Whether the graph does not say what this does: a custom operator, a Triton kernel or an untraced function."""
        if isinstance(target, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
            return str(target).partition(".")[0] not in self._namespaces
        home = getattr(target, "__module__", None) or getattr(getattr(target, "__objclass__", None), "__module__", "")
        return home.partition(".")[0] not in _BUILT_IN or "triton" in str(getattr(target, "__name__", ""))

    def _on_constant(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        self.has_run_functions = True
        return original(*args, **kwargs)

    def _on_guards(self, original: Any, manager: Any, *args: Any, **kwargs: Any) -> None:
        original(manager, *args, **kwargs)
        lines = (line.partition("  # ")[0].rstrip() for line in str(manager.guard_manager).splitlines())
        self.guards += (line for line in lines if re.search(r"\+- ", line))

    def _on_function(self, original: Any, translator: Any) -> Any:
        self.traced.append((translator.f_code, translator.f_globals))
        self.on_traced(translator.f_code)
        return original(translator)

    def _on_step(self, original: Any, *args: Any) -> Any:
        self.instructions += 1
        return original(*args)

    def _on_bytecode(self, _old: CodeType, new: CodeType) -> None:
        self.rewritten[id(new)] = new


def never_compile(code: CodeType) -> None:
    """Keeps Dynamo out of a function that Python may call at any moment, and out of all that it calls."""
    action = required("torch._dynamo.types", "FrameAction").SKIP
    strategy = required("torch._dynamo.types", "FrameExecStrategy")(action, action)
    required("torch._dynamo.eval_frame", "set_code_exec_strategy")(code, strategy)


def _forward_of(module: Any) -> Any:
    required("torch.fx._lazy_graph_module", "_LazyGraphModule").force_recompile(module)
    return module.forward


def _serialised(module: Any) -> list[Any]:
    """A graph as plain values. Nodes are numbered, since Dynamo names them after the model's variables."""
    numbers = {node: f"%{at}" for at, node in enumerate(module.graph.nodes)}
    found = []
    for node in numbers:
        target = None if node.op == "placeholder" else node.target
        if node.op in ("get_attr", "call_module"):
            target = torch.fx.graph_module._get_attr(module, node.target)
            target = _serialised(target) if isinstance(target, torch.fx.GraphModule) else target
        arguments = torch.fx.node.map_aggregate(
            (node.args, node.kwargs), lambda each: numbers[each] if isinstance(each, torch.fx.Node) else _shown(each)
        )
        example = torch.fx.node.map_aggregate(node.meta.get("example_value"), _shown)
        extras = {key: str(node.meta[key]) for key in ("custom", "recompute", "tensor_dict") if key in node.meta}
        found.append((node.op, target, arguments, example if node.op != "get_attr" else None, extras))
    return [*found, module.meta.get("_checkpoint_context_fn")]


def _shown(value: Any) -> Any:
    if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return str(value)
    if isinstance(value, torch.Tensor) and required("torch._subclasses.fake_tensor", "is_fake")(value):
        strides = value.stride() if value.layout == torch.strided and not value.is_nested else None
        return f"{type(value).__name__} {value.dtype} {value.shape} {strides} {value.requires_grad}"
    return value
